"""Scored payments in ledger order, for as long as a label can come. Each has a serial number.

Payments come and expire in the same order, and few are ever looked up. So they are appended to segments, and
no file is compacted. Only the open segment's ids and a few pages are held in memory.
"""

from bisect import bisect_right
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np
from msgspec import Struct

from pehra.compiled import Array
from pehra.index import ABSENT, Index
from pehra.labels.rule import KNOWN
from pehra.messages.internal import SCORED, CarriedOver
from pehra.model.basis import Basis
from pehra.storage.pages import PAGE_ROWS, Cached, Codec, Layout
from pehra.storage.segment import Extent, Segment

SEGMENTS_A_WINDOW = 16
MAX_SEGMENT_ROWS = 8192 * PAGE_ROWS
_PAGES_IN_MEMORY = 96


class CacheState(Struct, frozen=True):
    """With the files that it names, this is the whole cache at one moment."""

    extents: list[Extent]
    tail: CarriedOver
    """The payments that do not fill a page yet."""
    edits: dict[int, Array]
    """What is known of each page that a label has touched. Its file hears of it only after the snapshot."""


class Cache:
    def __init__(self, folder: Path, basis: Basis, state: CacheState | None = None) -> None:
        self._folder, self._basis, self._codec = folder, basis, Codec()
        self._layout = Layout(np.zeros(0, SCORED), basis.names)
        self._segments = [Segment(folder, e) for e in (state.extents if state else [Extent(0, self._layout)])]
        self._tail = Cached(
            np.zeros(0, SCORED), np.zeros((0, len(basis.names)), np.uint16), np.zeros(0, KNOWN)
        )
        if state:
            tail = state.tail
            self._tail = Cached(tail.rows, basis.adopt_codes(tail.features, tail.codes), tail.known)
        self._edits = dict(state.edits) if state else {}
        self._pages: dict[int, Cached] = {}
        self._index_open_segment()
        extent = self._segments[-1].extent
        if (extent.layout.dtype, extent.layout.features) != (SCORED, basis.names):
            self._seal()

    @property
    def start(self) -> int:
        return self._segments[0].extent.start

    @property
    def stop(self) -> int:
        return self._segments[-1].extent.stop + len(self._tail.payments)

    def find(self, ids: Array) -> Array:
        """The serial number of each id, or ABSENT."""
        keys = ids[:, 0].copy()
        serials = self._open_ids.find(keys)
        for segment in self._segments:
            if segment.ids:
                segment.ids.find(keys, segment.extent.start, serials)
        return serials

    def append(self, new: Cached) -> int:
        """Add the payments that are not here yet. Returns how many they were."""
        stop = self.stop
        while len(new.payments):
            extent = self._segments[-1].extent
            room = extent.start + MAX_SEGMENT_ROWS - self.stop
            self._append(new.part(0, room))
            if extent.stop - extent.start == MAX_SEGMENT_ROWS:
                self._seal()
            new = new.part(room)
        return self.stop - stop

    def _append(self, new: Cached) -> None:
        fresh = (self.find(new.payments["id"]) == ABSENT).nonzero()[0]
        keys = new.payments["id"][fresh, 0]
        if (self._open_ids.put(keys, np.arange(self.stop, self.stop + len(keys))) != ABSENT).any():
            firsts = np.sort(np.unique(keys, return_index=True)[1])  # some of them repeat each other
            fresh = fresh[firsts]
            self._open_ids.put(keys[firsts], np.arange(self.stop, self.stop + len(firsts)))
        rows = Cached.join([self._tail, new if len(fresh) == len(new.payments) else new.take(fresh)])
        whole = len(rows.payments) // PAGE_ROWS * PAGE_ROWS
        if pages := [rows.part(start, start + PAGE_ROWS) for start in range(0, whole, PAGE_ROWS)]:
            for number, page in enumerate(pages, self._segments[-1].extent.stop // PAGE_ROWS):
                self._remember(number, page)
            self._segments[-1].append(list(map(self._codec.pack, pages)))
        self._tail = rows.part(whole)

    def read(self, start: int, stop: int) -> Cached:
        first = start // PAGE_ROWS
        pages = Cached.join([self._page(number) for number in range(first, (stop - 1) // PAGE_ROWS + 1)])
        return pages.part(start - first * PAGE_ROWS, stop - first * PAGE_ROWS)

    def pick(self, serials: Array) -> Cached:
        """A copy of these payments. `serials` are in rising order."""
        return Cached.join([self._page(page).take(serials[run] % PAGE_ROWS) for page, run in _runs(serials)])

    def update(self, serials: Array, known: Array) -> None:
        """Write back what labels have changed. `serials` are in rising order."""
        for number, run in _runs(serials):
            page = self._page(number)
            page.known[serials[run] % PAGE_ROWS] = known[run]
            if page is not self._tail:
                self._edits[number] = page.known

    def age(self, now_ms: int, window_ms: int) -> None:
        """Seal the open segment if it has had its share of the window, or the clock has gone back as far."""
        extent = self._segments[-1].extent
        extent.opened_ms = extent.opened_ms or now_ms
        if abs(now_ms - extent.opened_ms) >= window_ms / SEGMENTS_A_WINDOW:
            self._seal()
        extent = self._segments[-1].extent
        extent.opened_ms = min(extent.opened_ms, now_ms)

    def expire(self, before_ms: int, now_ms: int, keep_from: int) -> bool:
        """Drop the segments that ended before this time, but no payment from serial `keep_from` on.

        If one ended after `now_ms`, either its date or the clock is wrong. It goes when the next one does.
        """
        expired = 0
        for count, extent in enumerate((segment.extent for segment in self._segments[:-1]), 1):
            if before_ms <= extent.sealed_ms <= now_ms or extent.stop > keep_from:
                break
            if extent.sealed_ms < before_ms:
                expired = count
        del self._segments[:expired]
        return expired > 0

    def state(self) -> CacheState:
        tail = CarriedOver(self._tail.payments, self._basis.names, self._tail.codes, self._tail.known)
        edits = {page: known for page, known in self._edits.items() if page * PAGE_ROWS >= self.start}
        return CacheState([segment.extent for segment in self._segments], tail, edits)

    def settle(self, *others: Path) -> None:
        """Once a snapshot holds `state()`, edit the files, and delete those that it does not name."""
        edited: dict[Segment, dict[int, Array]] = defaultdict(dict)
        for page, known in self.state().edits.items():
            edited[self._segment_of(page)][page] = known
        for segment, known_by_page in edited.items():
            segment.rewrite(known_by_page)
        self._edits = {}
        named = {path for segment in self._segments for path in (segment.pages_path, segment.ids_path)}
        for path in set(self._folder.iterdir()) - named - set(others):
            path.unlink()

    def _seal(self) -> None:
        extent = self._segments[-1].extent
        if extent.stop == extent.start:
            extent.layout = self._layout
            return
        keys, serials = self._open_ids.items()
        last_ms = int(self.read(extent.stop - PAGE_ROWS, extent.stop).payments["clock_ms"].max())
        last_ms = max(last_ms, extent.opened_ms)  # the clock may have been set back since
        self._segments[-1].seal(keys[serials < extent.stop], serials[serials < extent.stop], last_ms)
        self._segments.append(Segment(self._folder, Extent(extent.stop, self._layout, last_ms)))
        self._index_open_segment()

    def _index_open_segment(self) -> None:
        self._open_ids = Index()
        for start in range(self._segments[-1].extent.start, self.stop, PAGE_ROWS):
            keys = self._page(start // PAGE_ROWS).payments["id"][:, 0]
            self._open_ids.put(keys, np.arange(start, start + len(keys)))

    def _page(self, number: int) -> Cached:
        if number * PAGE_ROWS >= self._segments[-1].extent.stop:
            return self._tail
        if (page := self._pages.pop(number, None)) is None:
            segment = self._segment_of(number)
            known, packed = segment.read(number)
            scored = self._codec.unpack(packed, segment.extent.layout)
            codes = self._basis.adopt_codes(scored.features, scored.codes)
            page = Cached(scored.rows, codes, self._edits.get(number, known))
        self._remember(number, page)
        return page

    def _remember(self, number: int, page: Cached) -> None:
        self._pages[number] = page
        if len(self._pages) > _PAGES_IN_MEMORY:
            del self._pages[next(iter(self._pages))]

    def _segment_of(self, page: int) -> Segment:
        after = bisect_right(self._segments, page * PAGE_ROWS, key=lambda segment: segment.extent.start)
        return self._segments[after - 1]


def _runs(serials: Array) -> list[tuple[int, slice]]:
    """Each page that holds some of these rising serials, and which of them it holds."""
    pages = serials // PAGE_ROWS
    starts = [0, *((pages[1:] != pages[:-1]).nonzero()[0] + 1).tolist(), len(pages)]
    return [(int(pages[start]), slice(start, stop)) for start, stop in pairwise(starts)]
