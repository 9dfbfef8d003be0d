"""Columns that are filled a chunk at a time, without ever being in memory twice."""

from collections.abc import Mapping

import numpy as np

from pehra.compiled import Array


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
