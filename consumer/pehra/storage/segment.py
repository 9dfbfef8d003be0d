"""A run of cached payments that is appended to, sealed, and at last deleted whole."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from msgspec import Struct, field

from pehra.compiled import Array
from pehra.errors import DamagedCache
from pehra.storage.id_file import IdFile
from pehra.storage.pages import KNOWN_BYTES, PAGE_ROWS, Layout, pack_known, unpack_known


class Extent(Struct):
    """What the snapshot records of a segment."""

    start: int
    """The serial number of its first payment."""
    layout: Layout
    opened_ms: int = 0
    sealed_ms: int = 0
    """The stream's time at its last payment. 0 while the segment is open."""
    page_starts: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    """Where in the file each page begins, and where the last one ends."""
    unlisted: int = 0
    """How many of its payments the file of ids leaves out, because a later payment has the same id."""

    @property
    def stop(self) -> int:
        """The serial number that follows its last written page."""
        return self.start + (len(self.page_starts) - 1) * PAGE_ROWS


class Segment:
    """It opens its pages only while it uses them, so it holds one file open at most: that of its ids."""

    def __init__(self, folder: Path, extent: Extent) -> None:
        self.extent = extent
        self.pages_path, self.ids_path = (folder / f"{extent.start:016}.{kind}" for kind in ("pages", "ids"))
        with self.pages_path.open("ab") as file:
            if file.tell() < extent.page_starts[-1]:
                raise DamagedCache(f"has lost some of {self.pages_path.name}")
            file.truncate(extent.page_starts[-1])  # what was written after the snapshot will be redone
        listed = extent.stop - extent.start - extent.unlisted
        self.ids = IdFile(self.ids_path, listed) if extent.sealed_ms else None

    def append(self, pages: list[bytes]) -> None:
        with self.pages_path.open("ab") as file:
            file.write(b"".join(pages))
        starts = self.extent.page_starts
        self.extent.page_starts = np.append(starts, starts[-1] + np.cumsum(list(map(len, pages))))

    def seal(self, keys: Array, serials: Array, stop: int, now_ms: int) -> None:
        """End the segment before serial number `stop`, though its last pages may not be written yet."""
        self.extent.unlisted = stop - self.extent.start - len(keys)
        self.ids_path.write_bytes(IdFile.encode(keys, serials - self.extent.start))
        self.ids, self.extent.sealed_ms = IdFile(self.ids_path, len(keys)), max(now_ms, 1)

    def read(self, page: int) -> tuple[Array, bytes]:
        """What is known of the payments in this page of the cache, and their compressed rows."""
        start, stop = self.extent.page_starts[page - self.extent.start // PAGE_ROWS :][:2].tolist()
        file = os.open(self.pages_path, os.O_RDONLY)
        try:
            data = os.pread(file, stop - start, start)
        finally:
            os.close(file)
        return unpack_known(data[:KNOWN_BYTES]), data[KNOWN_BYTES:]

    def rewrite(self, known_by_page: Mapping[int, Array], sync: bool) -> None:
        """Write what is now known of these pages. With `sync`, wait until the whole file is on disk."""
        with self.pages_path.open("r+b", buffering=0) as file:
            for page, known in known_by_page.items():
                start = self.extent.page_starts[page - self.extent.start // PAGE_ROWS]
                os.pwrite(file.fileno(), pack_known(known), start)
            if sync:
                os.fsync(file.fileno())
