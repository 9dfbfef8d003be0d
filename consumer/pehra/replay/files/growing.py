"""Columns that are filled a chunk at a time, and take as little memory as they can."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl
import zstandard
from msgspec import msgpack

from pehra.compiled import Array

_PART_TEXTS = 2048
_COLUMN_TEXTS = 2**16


class GrowingColumns:
    """A column takes no memory for as long as it is blank: all zero, or for floats, all NaN.

    Each is one buffer, which the system can enlarge in place. Chunks that were joined at the end would leave
    their memory in the heap, and so double the peak.
    """

    def __init__(self) -> None:
        self._rows = 0
        self._blanks: dict[str, Array] = {}
        self._buffers: dict[str, bytearray] = {}

    def extend(self, chunk: Mapping[str, Array]) -> None:
        for name, values in chunk.items():
            blank = self._blanks.setdefault(name, _blank_row(values))
            if name not in self._buffers and not _is_blank(values):
                self._buffers[name] = bytearray(blank.tobytes()) * self._rows
            if name in self._buffers:
                self._buffers[name] += values.tobytes()
        self._rows += max(map(len, chunk.values()), default=0)

    def __getitem__(self, name: str) -> Array:
        blank = self._blanks[name]
        if name not in self._buffers:
            return np.broadcast_to(blank, (self._rows, *blank.shape))
        return np.frombuffer(self._buffers[name], blank.dtype).reshape(-1, *blank.shape)

    def in_order(self, order: Array | None) -> dict[str, Array]:
        """Every column, with its rows rearranged in place. None leaves them as they are."""
        if order is not None:
            for column in map(self.__getitem__, self._buffers):
                column[:] = column.take(order, axis=0)
        return {name: self[name] for name in self._blanks}


def _blank_row(values: Array) -> Array:
    return np.full(values.shape[1:], np.nan if values.dtype.kind == "f" else 0, values.dtype)


def _is_blank(values: Array) -> bool:
    return bool(np.isnan(values).all() if values.dtype.kind == "f" else not values.any())


class PackedTexts:
    """Texts that are kept compressed. Ten million ids would take 400 MB or more as a column of polars."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []
        self._starts = [0]
        """The position of each part's first text, and then the number of texts."""

    def __len__(self) -> int:
        return self._starts[-1]

    def extend(self, texts: list[str]) -> None:
        for start in range(0, len(texts), _PART_TEXTS):
            part = texts[start : start + _PART_TEXTS]
            # Copied, because zstandard's result keeps the memory that the text had before it was compressed.
            self._parts.append(bytes(memoryview(zstandard.compress(msgpack.encode(part), level=1))))
            self._starts.append(len(self) + len(part))

    def between(self, start: int, stop: int) -> list[str]:
        first, texts = bisect_right(self._starts, start) - 1, []
        for part in self._parts[first : bisect_left(self._starts, stop)]:
            texts += msgpack.decode(zstandard.decompress(part))
        return texts[start - self._starts[first] : stop - self._starts[first]]

    def columns(self) -> Iterator[pl.Series]:
        """All the texts, some at a time."""
        for start in range(0, len(self), _COLUMN_TEXTS):
            yield pl.Series(self.between(start, start + _COLUMN_TEXTS), dtype=pl.String)

    def in_order(self, order: Array | None) -> "PackedTexts":
        if order is None:
            return self
        column, ordered = pl.concat(self.columns(), rechunk=True), PackedTexts()
        for start in range(0, len(order), _PART_TEXTS):
            ordered.extend(column.gather(order[start : start + _PART_TEXTS]).to_list())
        return ordered
