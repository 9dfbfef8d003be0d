"""What one partition remembers of its payers, payees or devices, and how that outlives the process."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
from msgspec import Struct, structs

from pehra.arrays import shards
from pehra.compiled import Array
from pehra.features.aggregates.tracker import Windows
from pehra.features.payee import Payees
from pehra.features.payer import Payers
from pehra.features.tracker import PAGE_ROWS, Page, Tracker
from pehra.messages.events import Payments
from pehra.settings import Settings
from pehra.stages.fold import Count, Send, Turn
from pehra.stages.hops import SAVED_IN
from pehra.stages.page_records import PageRecords
from pehra.stages.paging import Pager, Round
from pehra.units import DAY_MS


class Replayed(Struct, frozen=True, tag="replayed"):
    """The history behind a warm start. Kafka may still hold its last days, which must not count again."""

    digest: bytes
    until_ms: int
    imported_ms: int

    def covers(self, payments: Array) -> Array:
        """Never one that arrives after the import: whatever its date, somebody is waiting for its score."""
        covered: Array = (payments["time_ms"] < self.until_ms) & (payments["arrived_ms"] < self.imported_ms)
        return covered


Remembered = Page | Replayed

_UNDECLARED_MS = DAY_MS
"""A table outlives its declaration by this long, so that a start with the wrong settings loses nothing."""


def trackers_for(settings: Settings, by: str) -> list[Tracker]:
    built_in = [tracker for tracker in (Payers(settings.timezone), Payees()) if tracker.by == by]
    return [*built_in, *(Windows(each, settings) for each in settings.aggregates if each.by == by)]


class Memory:
    """All the tables that are keyed by one field of the payment."""

    def __init__(self, settings: Settings, by: str, partition: int = 0, offset: int = 0) -> None:
        self.by, self._records = by, PageRecords(SAVED_IN[by], partition)
        self.trackers = {tracker.name: tracker for tracker in trackers_for(settings, by)}
        self._pagers = {name: Pager(tracker, offset) for name, tracker in self.trackers.items()}
        self._undeclared: dict[str, Round] = {}
        self._replayed: Replayed | None = None
        self._unsaved = 0

    def __len__(self) -> int:
        """The number of keys in its largest table."""
        return max((len(tracker.table) for tracker in self.trackers.values()), default=0)

    def admit(self, payments: Payments, counts: Counter[Count]) -> Payments:
        """Leave out the payments that a warm start has counted already."""
        if self._replayed and (covered := self._replayed.covers(payments.rows)).any():
            counts["repeats", "warm_start"] += int(covered.sum())
            return payments.take((~covered).nonzero()[0])
        return payments

    def observe(self, payments: Payments) -> dict[str, Array]:
        """Add the payments to every table. Returns what each table knew at each payment."""
        self._unsaved += len(payments)
        return {name: tracker.observe(payments) for name, tracker in self.trackers.items()}

    def save(self, turn: Turn, settled_ms: int) -> list[Send]:
        """The pages that are due."""
        payments, self._unsaved = self._unsaved, 0
        sends = list(self._expire_undeclared(turn.now_ms))
        for pager in self._pagers.values():
            for page in pager.due_pages(payments, turn, settled_ms):
                sends += self._records.write(page)
        return sends

    def _expire_undeclared(self, now_ms: int) -> Iterator[Send]:
        for table, round_ in list(self._undeclared.items()):
            round_.undeclared_ms = round_.undeclared_ms or now_ms
            if now_ms - round_.undeclared_ms > _UNDECLARED_MS:
                del self._undeclared[table]
                yield from self._records.delete(table)

    def pages(self, partitions: int) -> Iterator[tuple[int, Page]]:
        """All that it holds, in pages with no number yet, each with its place among so many partitions."""
        for tracker in self.trackers.values():
            slots = tracker.table.occupied()
            for partition, which in shards(tracker.table.rows["key"][slots], partitions, PAGE_ROWS):
                yield partition, tracker.page(0, slots[which])

    def rounds(self) -> dict[str, Round]:
        """What belongs in the stage's checkpoint."""
        return {name: pager.round for name, pager in self._pagers.items()} | self._undeclared

    def load(self, saved: Remembered) -> None:
        if isinstance(saved, Replayed):
            self._replayed = saved
        elif page := self._records.read(saved):
            if page.table in self.trackers:
                self.trackers[page.table].load(page)
            else:
                self._undeclared.setdefault(page.table, Round())

    def redo_from(self, rounds: Mapping[str, Round]) -> int | None:
        for name, round_ in rounds.items():
            if name in self._pagers:
                self._pagers[name].round = structs.replace(round_, undeclared_ms=0)
            else:
                self._undeclared[name] = round_
        return min((pager.round.complete_from for pager in self._pagers.values()), default=None)

    def redo(self, messages: Sequence[Payments], offsets: Sequence[int]) -> None:
        payments, row_offsets = Payments.join(messages), np.repeat(offsets, list(map(len, messages)))
        if self._replayed and (covered := self._replayed.covers(payments.rows)).any():
            payments, row_offsets = payments.take((~covered).nonzero()[0]), row_offsets[~covered]
        for pager in self._pagers.values():
            pager.redo(payments, row_offsets)


def dealt(memories: Iterable[Memory], partitions: int) -> Iterator[Send]:
    """The pages that new partitions would have saved, had they seen all that these memories have."""
    numbers: Counter[tuple[int, str]] = Counter()
    for memory in memories:
        for partition, page in memory.pages(partitions):
            page.rows["saved_at"] = 0
            renumbered = structs.replace(page, number=numbers[partition, page.table])
            yield from PageRecords(SAVED_IN[memory.by], partition).write(renumbered)
            numbers[partition, page.table] += 1
