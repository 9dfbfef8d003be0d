"""What one partition remembers of its payers, payees or devices, and how that outlives the process."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, product
from typing import Any

import numpy as np
from msgspec import Struct, structs

from pehra.arrays import shards
from pehra.compiled import Array
from pehra.features.aggregates.tracker import Windows
from pehra.features.payee import PayeeProfiles
from pehra.features.payer import PayerProfiles
from pehra.features.recent_ids import IdPage, RecentIds
from pehra.features.tracker import PAGE_ROWS, Page, Tracker
from pehra.messages.events import Payments
from pehra.messages.internal import Erase
from pehra.settings import Settings
from pehra.stages.fold import Send, Turn
from pehra.stages.hops import READ_FROM, SAVED_IN, hops
from pehra.stages.order.resends import ResendFilter
from pehra.stages.order.waiting_room import GIVE_UP, RoomState, WaitingRoom
from pehra.stages.page_records import PageRecords
from pehra.stages.paging import Pager, Round
from pehra.units import DAY_MS


class Replayed(Struct, frozen=True, tag="replayed"):
    """The history behind a warm start. Kafka may still hold its last days, which must not count again."""

    digest: bytes
    until_ms: int
    imported_ms: int

    def covers(self, payments: Array) -> Array:
        """Which payments the history had. One that came after the import is new, whatever its date."""
        covered: Array = (payments["time_ms"] < self.until_ms) & (payments["arrived_ms"] < self.imported_ms)
        return covered


HopMessage = Payments | Erase
Remembered = Page | IdPage | Replayed


class RestartPoint(Struct, frozen=True):
    """What a redo needs, besides the pages, to start at one offset."""

    room: RoomState
    ids: int = 0
    positions: dict[int, int] = {}
    """The highest that had come from each sender."""


class MemoryCheckpoint(Struct, frozen=True):
    rounds: dict[str, Round]
    moments: dict[int, RestartPoint] = {}
    """The restart point at each offset that a redo may start from. Format 2 fixed the name."""


_UNDECLARED_MS = DAY_MS
"""A table outlives its declaration by this long, so that a start with the wrong settings loses nothing."""


def trackers_for(settings: Settings, by: str) -> list[Tracker]:
    built_in = [
        tracker for tracker in (PayerProfiles(settings.timezone), PayeeProfiles()) if tracker.by == by
    ]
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
        self._room, self._partition, self._offset = WaitingRoom(by), partition, offset
        self._restart_points: dict[int, RestartPoint] = {}
        self.resends = ResendFilter()
        self._rereading = 0, ResendFilter()
        """A redo may read from before its restart point, where `resends` would drop every row."""
        self._ids = RecentIds() if by == hops(settings)[0] else None

    def __len__(self) -> int:
        """The number of keys in its largest table."""
        return max((len(tracker.table) for tracker in self.trackers.values()), default=0)

    def status(self) -> dict[str, float]:
        return {"profiles": len(self), "held_payments": len(self._room)}

    def receive(self, messages: Sequence[HopMessage]) -> Iterator[Payments]:
        """The payments whose turn has come, which may include some that came earlier.

        Observe each block before taking the next, because an erasure may lie between them.
        """
        return (payments for payments, _ in self._serve(messages, [self._offset] * len(messages)))

    def _serve(
        self, messages: Sequence[HopMessage], offsets: Sequence[int]
    ) -> Iterator[tuple[Payments, Array]]:
        for kind, run in groupby(zip(messages, offsets, strict=True), lambda pair: type(pair[0])):
            pairs: Iterable[tuple[Any, int]] = run
            if kind is Erase:
                for (erase, offset), pager in product(pairs, self._pagers.values()):
                    pager.erase(erase.address, offset)
            elif arrivals := [*self._without_resends(pairs)]:
                yield self._room.serve(*zip(*arrivals, strict=True))

    def _without_resends(self, blocks: Iterable[tuple[Payments, int]]) -> Iterator[tuple[Payments, int]]:
        """A block that was wholly resent is left out, since an empty one means GIVE_UP."""
        reread_until, earlier_resends = self._rereading
        for block, offset in blocks:
            new = (earlier_resends if offset < reread_until else self.resends).new_rows(block)
            if len(new) or not len(block):
                yield new, offset

    def replayed(self, payments: Payments) -> Array:
        """Which payments a warm start has counted already."""
        return self._replayed.covers(payments.rows) if self._replayed else np.zeros(len(payments), bool)

    def observe(self, payments: Payments) -> dict[str, Array]:
        """Add the payments to every table. Returns what each table knew at each payment."""
        self._unsaved += len(payments)
        self._mark_repeats(payments)
        return {name: tracker.observe(payments) for name, tracker in self.trackers.items()}

    def _mark_repeats(self, payments: Payments) -> None:
        """Only the first hop keeps recent ids. Repeats still travel on, since one may bring a new outcome."""
        payments.rows["repeat"] |= self.replayed(payments)
        if self._ids:
            self._ids.flag_repeats(payments.rows)

    def save(self, turn: Turn, settled_ms: int) -> list[Send]:
        """The pages that are due, tombstones for undeclared tables, and GIVE_UP if the room is stuck."""
        self._offset = turn.offset
        ids = self._ids.count if self._ids else 0
        self._restart_points[turn.offset] = RestartPoint(
            self._room.state(turn.offset), ids, self.resends.highest
        )
        sends = [*self._due_pages(turn, settled_ms), *self._expire_undeclared(turn.now_ms)]
        if self._room.out_of_patience(turn.now_ms):
            sends.append(Send(READ_FROM[self.by], GIVE_UP, self._partition))
        return sends

    def _due_pages(self, turn: Turn, settled_ms: int) -> Iterator[Send]:
        payments, self._unsaved = self._unsaved, 0
        pages = [
            page for each in self._pagers.values() for page in each.due_pages(payments, turn, settled_ms)
        ]
        for page in pages:
            yield from self._records.write(page)
        if pages and self._ids:  # A redo may start at any page, and needs the ids as they were then.
            yield from (Send(SAVED_IN[self.by], ids, self._partition, ids.key) for ids in self._ids.pages())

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

    def checkpoint(self) -> MemoryCheckpoint:
        rounds = {name: pager.round for name, pager in self._pagers.items()} | self._undeclared
        starts = [offset for each in rounds.values() for offset in (each.complete_from, each.began_at)]
        needed = {self._noted(offset) for offset in (*starts, self._offset)}
        self._restart_points = {
            offset: each for offset, each in self._restart_points.items() if offset in needed
        }
        return MemoryCheckpoint(rounds, self._restart_points)

    def _noted(self, offset: int) -> int:
        """The last offset up to this one that has a restart point, or -1."""
        return max((noted for noted in self._restart_points if noted <= offset), default=-1)

    def load(self, saved: Remembered) -> None:
        if isinstance(saved, Replayed):
            self._replayed = saved
        elif isinstance(saved, IdPage):
            assert self._ids
            self._ids.load(saved)
        elif page := self._records.read(saved):
            if page.table in self.trackers:
                self.trackers[page.table].load(page)
            else:
                self._undeclared.setdefault(page.table, Round())

    def redo_from(self, checkpoint: MemoryCheckpoint) -> int:
        for name, round_ in checkpoint.rounds.items():
            if name in self._pagers:
                self._pagers[name].round = structs.replace(round_, undeclared_ms=0)
            else:
                self._undeclared[name] = round_
        start = min((pager.round.complete_from for pager in self._pagers.values()), default=self._offset)
        self._restart_points = checkpoint.moments
        point = self._restart_points.get(self._noted(start), RestartPoint(RoomState(start, {})))
        self._room, self.resends = WaitingRoom(self.by, point.room), ResendFilter(point.positions)
        self._rereading = self._noted(start), ResendFilter()
        if self._ids:
            self._ids.rewind(point.ids)
        return point.room.reread_from

    def redo(self, messages: Sequence[HopMessage], offsets: Sequence[int]) -> None:
        for payments, served_at in self._serve(messages, offsets):
            self._mark_repeats(payments)
            for pager in self._pagers.values():
                pager.redo(payments, served_at)


def dealt_pages(memories: Iterable[Memory], partitions: int) -> Iterator[Send]:
    """The pages that new partitions would have saved, had they seen all that these memories have."""
    numbers: Counter[tuple[int, str]] = Counter()
    for memory in memories:
        for partition, page in memory.pages(partitions):
            page.rows["saved_at"] = 0
            renumbered = structs.replace(page, number=numbers[partition, page.table])
            yield from PageRecords(SAVED_IN[memory.by], partition).write(renumbered)
            numbers[partition, page.table] += 1
