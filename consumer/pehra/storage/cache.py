"""Scored payments in ledger order, for as long as a label can come. Each has a serial number.

Payments come and expire in the same order, so they are appended to segments, and no file is compacted. The
newest are also held in memory, and reach their segment only when a snapshot is taken or memory is full.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
from msgspec import Struct

from pehra.arrays import distinct
from pehra.compiled import Array
from pehra.index import ABSENT, Index
from pehra.labels.rule import SHARED_ID
from pehra.labels.shared_ids import find_repeats, mark_shared_ids
from pehra.messages.internal import SCORED, CarriedOver
from pehra.model.basis import Basis
from pehra.storage.pages import PAGE_ROWS, Cached, Codec, Layout
from pehra.storage.segment import Extent, Segment
from pehra.storage.write_buffer import WriteBuffer

SEGMENTS_A_WINDOW = 16
MAX_SEGMENT_ROWS = 8192 * PAGE_ROWS
BUFFER_ROWS = 2**15
_PAGES_IN_MEMORY = 64


class CacheState(Struct, frozen=True):
    """With the files that it names, this is the whole cache at one moment."""

    extents: list[Extent]
    tail: CarriedOver
    """The payments that do not fill a page yet."""
    edits: dict[int, Array]
    """What is known of each page that a label has touched. Its file is edited only after the snapshot."""


class Cache:
    def __init__(
        self, folder: Path, basis: Basis, state: CacheState | None = None, buffer_rows: int = BUFFER_ROWS
    ) -> None:
        self._folder, self._basis, self._codec = folder, basis, Codec()
        self._layout = Layout(np.zeros(0, SCORED), basis.names)
        self._segments = [Segment(folder, e) for e in (state.extents if state else [Extent(0, self._layout)])]
        extent = self._segments[-1].extent
        self._written = extent.stop
        """The payments before this serial number are in the files."""
        self._buffer = WriteBuffer(extent.stop, len(basis.names), buffer_rows)
        self._edits = dict(state.edits) if state else {}
        self._pages: dict[int, Cached] = {}
        """Those that were read from the files lately, the least recently used first."""
        if state:
            tail = state.tail
            self._buffer.append(Cached(tail.rows, basis.adopt_codes(tail.features, tail.codes), tail.known))
        self._index_open_segment()
        if (extent.layout.dtype, extent.layout.features) != (SCORED, basis.names):
            self._seal()

    @property
    def start(self) -> int:
        return self._segments[0].extent.start

    @property
    def stop(self) -> int:
        return self._buffer.stop

    def find(self, ids: Array) -> Array:
        """The serial number of the latest payment with each id, or ABSENT."""
        keys = ids[:, 0].copy()
        serials = self._open_ids.find(keys)
        for segment in reversed(self._segments):
            if segment.ids and not segment.ids.find(keys, segment.extent.start, serials):
                break
        return serials

    def append(self, new: Cached) -> int:
        """Add the payments that are not here yet. Returns how many they were."""
        stop = self.stop
        while len(new.payments):
            full_at = self._segments[-1].extent.start + MAX_SEGMENT_ROWS
            room = min(full_at - self.stop, self._buffer.room)
            self._buffer.append(self._index(new.part(0, room)))
            if self.stop == full_at:
                self._seal()
            if (keep_from := self._buffer.keep_from) > self._buffer.start:
                self._write(keep_from)
                self._buffer.drop(keep_from)
            new = new.part(room)
        return self.stop - stop

    def _index(self, new: Cached) -> Cached:
        """Give the next serial numbers to those that are not repeats, and return them."""
        namesakes = self.find(new.payments["id"])
        if np.count_nonzero(namesakes != ABSENT) or not self._number(new):
            new = self._without_repeats(new, distinct(namesakes[namesakes != ABSENT]))
            self._number(new)
        return new

    def _number(self, new: Cached) -> bool:
        """Point each id at the serial number that its payment will get. Returns whether all ids were new."""
        serials = np.arange(self.stop, self.stop + len(new.payments))
        return not np.count_nonzero(self._open_ids.put(new.payments["id"][:, 0], serials) != ABSENT)

    def _without_repeats(self, new: Cached, namesakes: Array) -> Cached:
        """Also marks the ids that are shared. `namesakes` are the serials that these ids have so far."""
        both = Cached.join([self.pick(namesakes), new]) if len(namesakes) else new
        both = both.take((~find_repeats(both.payments)).nonzero()[0])
        mark_shared_ids(both.payments, both.known)
        marked = both.known["label"][: len(namesakes)] == SHARED_ID
        self.update(namesakes[marked], both.known[: len(namesakes)][marked])
        return both.part(len(namesakes))

    def scan(self, start: int, stop: int) -> Iterator[Cached]:
        """Views of these payments, a few at a time. A page is read only when the iteration reaches it."""
        while start < stop:
            first, chunk = self._chunk_of(start)
            yield (part := chunk.part(start - first, stop - first))
            start += len(part.payments)

    def read(self, start: int, stop: int) -> Cached:
        return Cached.join(list(self.scan(start, stop)))

    def pick(self, serials: Array) -> Cached:
        """A copy of these payments. `serials` are in rising order."""
        return Cached.join([chunk.take(serials[run] - first) for first, chunk, run in self._chunks(serials)])

    def update(self, serials: Array, known: Array) -> None:
        """Write back what labels have changed. `serials` are in rising order."""
        for first, chunk, run in self._chunks(serials):
            chunk.known.put(serials[run] - first, known[run])
            if first < self._written:
                for page in set((serials[run][serials[run] < self._written] // PAGE_ROWS).tolist()):
                    self._edits[page] = chunk.known[page * PAGE_ROWS - first :][:PAGE_ROWS]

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

        A segment that ended after `now_ms` has a wrong date, or the clock is wrong. It neither expires by
        itself nor holds up later ones, and is dropped along with the next that expires.
        """
        expired = 0
        for count, (segment, following) in enumerate(pairwise(self._segments), 1):
            if before_ms <= segment.extent.sealed_ms <= now_ms or following.extent.start > keep_from:
                break
            if segment.extent.sealed_ms < before_ms:
                expired = count
        if expired:
            del self._segments[:expired]
            self._written = max(self._written, self.start)
            self._edits = {page: k for page, k in self._edits.items() if page * PAGE_ROWS >= self.start}
            self._buffer.drop(self.start)
        return expired > 0

    def flush(self) -> CacheState:
        """Write every whole page to its segment, and return the rest of the cache, for a snapshot."""
        self._write(self._whole_pages_stop)
        rest = self._buffer.since(self._written)
        tail = CarriedOver(rest.payments, self._basis.names, rest.codes, rest.known)
        return CacheState([segment.extent for segment in self._segments], tail, self._edits)

    def tidy(self, *keep: Path, sync: bool = True) -> None:
        """Once a snapshot is on disk, edit the files, and delete all but the segments and `keep`."""
        edited: dict[Segment, dict[int, Array]] = defaultdict(dict)
        for page, known in self._edits.items():
            edited[self._segment_of(page)][page] = known
        for segment, known_by_page in edited.items():
            segment.rewrite(known_by_page, sync)
        self._edits = {}
        named = {path for segment in self._segments for path in (segment.pages_path, segment.ids_path)}
        for path in set(self._folder.iterdir()) - named - set(keep):
            path.unlink()

    @property
    def _whole_pages_stop(self) -> int:
        return self.stop - self.stop % PAGE_ROWS

    def _write(self, stop: int) -> None:
        packed: dict[Segment, list[bytes]] = defaultdict(list)
        for start in range(self._written, stop, PAGE_ROWS):
            page = self.read(start, start + PAGE_ROWS)
            packed[self._segment_of(start // PAGE_ROWS)].append(self._codec.pack(page))
        for segment, pages in packed.items():
            segment.append(pages)
        self._written = max(self._written, stop)

    def _seal(self) -> None:
        """End the open segment at its last whole page. The payments after that begin the next."""
        extent, stop = self._segments[-1].extent, self._whole_pages_stop
        if stop == extent.start:
            extent.layout = self._layout
            return
        keys, serials = self._open_ids.items()
        last_ms = int(self.read(stop - PAGE_ROWS, stop).payments["clock_ms"].max())
        last_ms = max(last_ms, extent.opened_ms)  # the clock may have been set back since
        self._segments[-1].seal(keys[serials < stop], serials[serials < stop], stop, last_ms)
        self._segments.append(Segment(self._folder, Extent(stop, self._layout, last_ms)))
        self._index_open_segment()

    def _index_open_segment(self) -> None:
        self._open_ids, start = Index(), self._segments[-1].extent.start
        for part in self.scan(start, self.stop):
            self._open_ids.put(part.payments["id"][:, 0], np.arange(start, start + len(part.payments)))
            start += len(part.payments)

    def _chunks(self, serials: Array) -> Iterator[tuple[int, Cached, slice]]:
        """Each chunk that has some of these rising serials: its first serial, its rows, and which it has."""
        start = 0
        while start < len(serials):
            first, chunk = self._chunk_of(int(serials[start]))
            stop = int(serials.searchsorted(first + len(chunk.payments)))
            yield first, chunk, slice(start, stop)
            start = stop

    def _chunk_of(self, serial: int) -> tuple[int, Cached]:
        """The block of the buffer or the page of a file that has this payment, after its first serial."""
        if serial >= self._buffer.start:
            return self._buffer.block_of(serial)
        number = serial // PAGE_ROWS
        self._pages[number] = self._pages.pop(number) if number in self._pages else self._load(number)
        if len(self._pages) > _PAGES_IN_MEMORY:
            del self._pages[next(iter(self._pages))]
        return number * PAGE_ROWS, self._pages[number]

    def _load(self, page: int) -> Cached:
        segment = self._segment_of(page)
        known, packed = segment.read(page)
        scored = self._codec.unpack(packed, segment.extent.layout)
        codes = self._basis.adopt_codes(scored.features, scored.codes)
        return Cached(scored.rows, codes, self._edits.get(page, known))

    def _segment_of(self, page: int) -> Segment:
        after = bisect_right(self._segments, page * PAGE_ROWS, key=lambda segment: segment.extent.start)
        return self._segments[after - 1]
