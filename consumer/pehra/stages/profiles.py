"""One partition's payer profiles, and how they are kept in Kafka.

Writing a profile for every payment would double the scorer's output. Instead the table is saved a page at
a time, round and round, and a restore goes over the payments that came since the previous round began.
"""

from collections.abc import Iterator

from msgspec import Struct

from pehra.arrays import conformed
from pehra.compiled import Array
from pehra.features.payer import IDLE_MS, PROFILE, observe
from pehra.index import KeyedRows
from pehra.stages.fold import Turn
from pehra.units import SECOND_MS

PAGE_ROWS = 1024
_PAYMENTS_A_PAGE = 4 * PAGE_ROWS
_QUIET_MS_A_PAGE = 10 * SECOND_MS


class Page(Struct, frozen=True, tag="profiles"):
    number: int
    rows: Array


class Round(Struct):
    """How far saving has come."""

    complete_from: int = 0
    """Every page holds all the payments before this offset."""
    began_at: int = 0
    next_page: int = 0


class Profiles:
    def __init__(self) -> None:
        self.round = Round()
        self._table = KeyedRows(PROFILE)
        self._unsaved = 0
        self._saved_ms = 0

    def __len__(self) -> int:
        return len(self._table)

    def observe(self, payments: Array, hours: Array) -> tuple[Array, Array]:
        """Each payer's profile as the payment found it, and which payments were not repeats."""
        slots = self._table.slots(payments["payer"])
        self._unsaved += len(payments)
        return observe(self._table.rows, slots, payments, hours)

    def redo(self, payments: Array, hours: Array, offsets: Array) -> None:
        slots = self._table.slots(payments["payer"])
        unsaved = (offsets >= self._table.rows["saved_at"][slots]).nonzero()[0]
        observe(self._table.rows, slots[unsaved], payments.take(unsaved), hours[unsaved])

    def load(self, page: Page) -> None:
        self._table.place(page.number * PAGE_ROWS, conformed(page.rows, PROFILE))

    def pages(self) -> Iterator[Page]:
        for start in range(0, self._table.used, PAGE_ROWS):
            yield Page(start // PAGE_ROWS, self._table.rows[start : min(start + PAGE_ROWS, self._table.used)])

    def due_pages(self, turn: Turn, clock_ms: int) -> Iterator[Page]:
        """A page for every few thousand payments, and on a quiet stream one every few seconds."""
        overdue = turn.now_ms - self._saved_ms > _QUIET_MS_A_PAGE and turn.offset > self.round.complete_from
        for _ in range(max(self._unsaved // _PAYMENTS_A_PAGE, overdue)):
            self._unsaved, self._saved_ms = max(self._unsaved - _PAYMENTS_A_PAGE, 0), turn.now_ms
            yield self._next_page(turn.offset, clock_ms)

    def _next_page(self, offset: int, clock_ms: int) -> Page:
        number = self.round.next_page
        if number == 0:
            self.round.began_at = offset
        start = number * PAGE_ROWS
        rows = self._table.rows[start : min(start + PAGE_ROWS, self._table.used)]
        idle = (rows["key"] != 0) & (rows["last_ms"] < clock_ms - IDLE_MS)
        self._table.remove(start + idle.nonzero()[0])
        rows["saved_at"][rows["key"] != 0] = offset
        self.round.next_page += 1
        if start + PAGE_ROWS >= self._table.used:
            self.round = Round(complete_from=self.round.began_at)
        return Page(number, rows.copy())
