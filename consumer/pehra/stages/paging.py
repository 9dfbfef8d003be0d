"""How one tracker's table is kept in Kafka.

Writing a row for every payment would double a stage's output. Instead the table is saved a page at a time,
round and round, and a restore goes over the payments that came since the previous round began.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pehra.compiled import Array
from pehra.features.tracker import PAGE_ROWS, Page, Tracker
from pehra.index import ABSENT
from pehra.messages.events import Payments
from pehra.stages.fold import Turn
from pehra.units import SECOND_MS

_PAYMENTS_A_PAGE = 4 * PAGE_ROWS
_PAYMENTS_AN_OFFSET = 16  # fetching and decoding a record slows a restore as much as this many payments
_QUIET_MS_A_PAGE = 10 * SECOND_MS


class Round(Struct):
    """How far saving has come in one pass over all the pages."""

    complete_from: int = 0
    """Every page holds all the payments before this offset."""
    began_at: int = 0
    """The input offset at which this round saved its first page."""
    next_page: int = 0
    undeclared_ms: int = 0
    """When the settings were first found not to declare this table."""


class Pager:
    def __init__(self, tracker: Tracker, offset: int) -> None:
        self.tracker = tracker
        self.round = Round(offset)
        """A table that no checkpoint names is new, and owes nothing to the input before `offset`."""
        self._unsaved = 0
        """The work that a restore would redo, in payments. Each page that is saved pays some of it off."""
        self._offset, self._saved_ms = offset, 0
        self._erased_in: set[int] = set()
        """The pages that held an erased address, and have not been saved since."""

    def redo(self, payments: Payments, offsets: Array) -> None:
        """Add those of the payments that came after their key's row was saved."""
        table = self.tracker.table
        slots = table.find(payments.rows[self.tracker.by])
        saved_at = np.where(slots == ABSENT, 0, table.rows["saved_at"][slots])
        unsaved = (offsets >= saved_at.clip(self.round.complete_from)).nonzero()[0]
        self.tracker.observe(payments.take(unsaved))

    def erase(self, address: int, offset: int) -> None:
        """Forget the address in the rows that were saved before this input offset.

        Its own page is saved at once, or a restore could find the address both there and in a later page.
        """
        table = self.tracker.table
        slots = table.occupied()
        slots = slots[offset >= table.rows["saved_at"][slots].clip(self.round.complete_from)]
        self.tracker.forget_mentions(address, slots)
        own = slots[table.rows["key"][slots] == address]
        table.remove(own)
        self._erased_in.update((own // PAGE_ROWS).tolist())

    def due_pages(self, payments: int, turn: Turn, settled_ms: int) -> Iterator[Page]:
        """A page for every few thousand payments, and on a quiet stream one every few seconds."""
        self._unsaved += payments + _PAYMENTS_AN_OFFSET * (turn.offset - self._offset)
        self._offset = turn.offset
        while self._erased_in:
            yield self._page(self._erased_in.pop(), turn.offset)
        overdue = turn.now_ms - self._saved_ms > _QUIET_MS_A_PAGE
        while (overdue or self._unsaved >= _PAYMENTS_A_PAGE) and turn.offset > self.round.complete_from:
            page = self._next_page(turn.offset, settled_ms)
            # A page with many entries delays the next, so that saving costs the same for each payment.
            entries = 0 if page.entries is None else len(page.entries)
            self._unsaved = max(self._unsaved - _PAYMENTS_A_PAGE, 0) - entries
            self._saved_ms, overdue = turn.now_ms, False
            yield page

    def _next_page(self, offset: int, settled_ms: int) -> Page:
        number, table = self.round.next_page, self.tracker.table
        if number == 0:
            self.round.began_at = offset
        slots = self._slots(number)
        rows = table.rows[number * PAGE_ROWS :][: len(slots)]
        idle = (rows["key"] != 0) & (rows["last_ms"] < settled_ms - self.tracker.idle_ms)
        table.remove(slots[idle])
        # Empty slots are offered only now. A redo must not put a key in a slot that this round has passed,
        # or the round would end without saving it.
        table.offer(slots[rows["key"] == 0])
        self.round.next_page += 1
        if self.round.next_page * PAGE_ROWS >= table.used:
            self.round = Round(complete_from=self.round.began_at)
        return self._page(number, offset)

    def _page(self, number: int, offset: int) -> Page:
        slots, rows = self._slots(number), self.tracker.table.rows
        rows["saved_at"][slots[rows["key"][slots] != 0]] = offset
        return self.tracker.page(number, slots)

    def _slots(self, number: int) -> Array:
        return np.arange(number * PAGE_ROWS, min((number + 1) * PAGE_ROWS, self.tracker.table.used))
