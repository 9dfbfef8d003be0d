"""Scored payments in ledger order, for as long as a label can come.

Each payment has a serial number. The store's index maps ids to serials, and the rows lie in pages.
A full page is never written again: what labels say of it lies beside it, in a far smaller blob.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from msgspec import Struct

from pehra.compiled import Array
from pehra.labels.rule import KNOWN
from pehra.messages.internal import SCORED, Features
from pehra.model.basis import Basis
from pehra.storage.store import Store

PAGE_ROWS = 64
_KNOWN_BYTES = np.dtype(f"V{KNOWN.itemsize}")  # copied whole, and not field by field


class Extent(Struct):
    """The serials in the cache, and the feature lists that its pages were written with."""

    start: int = 0
    end: int = 0
    layouts: list[Features] = []


@cache
def _row_type(features: int) -> np.dtype[Any]:
    return np.dtype([("payment", SCORED), ("known", KNOWN), ("codes", "<u2", (features,))])


def _locate(serials: Array) -> tuple[list[int], Array]:
    pages, which = np.unique(serials // PAGE_ROWS, return_inverse=True)
    return pages.tolist(), which * PAGE_ROWS + serials % PAGE_ROWS


class Cache:
    def __init__(self, store: Store, extent: Extent, basis: Basis) -> None:
        self.extent = extent
        self.row_type = _row_type(len(basis.names))
        self._store, self._basis = store, basis
        if basis.names not in extent.layouts:
            extent.layouts.append(basis.names)
        self._layout = extent.layouts.index(basis.names).to_bytes(2)
        self._page_bytes = PAGE_ROWS * self.row_type.itemsize

    def append(self, rows: Array) -> None:
        first, filled = divmod(self.extent.end, PAGE_ROWS)
        self._store.point(rows["payment"]["id"], np.arange(self.extent.end, self.extent.end + len(rows)))
        self.extent.end += len(rows)
        data = (self._page(first) if filled else b"") + rows.tobytes()
        for number, start in enumerate(range(0, len(data), self._page_bytes), first):
            self._store.put(f"page/{number:012}", self._layout + data[start : start + self._page_bytes])

    def read(self, start: int, stop: int) -> Array:
        first = start // PAGE_ROWS
        rows = self._read(range(first, (stop - 1) // PAGE_ROWS + 1))
        return rows[start - first * PAGE_ROWS : stop - first * PAGE_ROWS]

    def pick(self, serials: Array) -> Array:
        pages, places = _locate(serials)
        return self._read(pages).take(places)

    @contextmanager
    def editing(self, serials: Array) -> Iterator[tuple[Array, Array]]:
        """The pages that hold these serials as one array, and each serial's place in it. Edit `known`."""
        pages, places = _locate(serials)
        rows = self._read(pages)
        yield rows, places
        known, size = rows["known"].view(_KNOWN_BYTES).tobytes(), PAGE_ROWS * KNOWN.itemsize
        for i, number in enumerate(pages):
            self._store.put(f"known/{number:012}", known[i * size : (i + 1) * size])

    def expire(self, before_ms: int, wrong_after_ms: int, most: int) -> int:
        """Drop up to `most` old payments, by whole pages. Returns the next page's time, or 0 if unread."""
        start = self.extent.start
        pages = min(self.extent.end - start, most) // PAGE_ROWS
        if not pages:
            return 0
        payments = self.read(start, start + pages * PAGE_ROWS)["payment"]
        times_ms = payments["time_ms"].reshape(pages, PAGE_ROWS)
        # Nearly the latest time of each page: wrong dates must not keep it, and all behind it, for ever.
        times_ms = np.sort(np.where(times_ms > wrong_after_ms, 0, times_ms))[:, -PAGE_ROWS // 8]
        expired = int(np.cumprod(times_ms < before_ms).sum())
        self._store.forget(payments["id"][: expired * PAGE_ROWS])
        for number in range(start // PAGE_ROWS, start // PAGE_ROWS + expired):
            self._store.put(f"page/{number:012}", None)
            self._store.put(f"known/{number:012}", None)
        self.extent.start += expired * PAGE_ROWS
        return int(times_ms[expired]) if expired < pages else 0

    def _read(self, pages: range | list[int]) -> Array:
        rows = np.frombuffer(bytearray().join(map(self._page, pages)), self.row_type)
        known = rows["known"].view(_KNOWN_BYTES)
        for start, number in zip(range(0, len(rows), PAGE_ROWS), pages, strict=True):
            if edited := self._store.get(f"known/{number:012}"):
                known[start : start + len(edited) // KNOWN.itemsize] = np.frombuffer(edited, _KNOWN_BYTES)
        return rows

    def _page(self, number: int) -> bytes:
        stored = self._store.get(f"page/{number:012}")
        assert stored is not None, "the extent and the pages are written together"
        if stored.startswith(self._layout):
            return stored[2:]
        names = self.extent.layouts[int.from_bytes(stored[:2])]
        old = np.frombuffer(stored, _row_type(len(names)), offset=2)
        rows = np.zeros(len(old), self.row_type)
        rows["payment"], rows["known"] = old["payment"], old["known"]
        rows["codes"] = self._basis.adopt_codes(names, old["codes"])
        return rows.tobytes()
