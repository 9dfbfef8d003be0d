"""Helpers for structured arrays."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pehra.compiled import Array


@lru_cache(maxsize=256)
def interned(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """One object for all equal types. Every call of a kernel compares any other, field by field."""
    return dtype


def row_type(fields: list[Any]) -> np.dtype[Any]:
    """The type of rows that are also decoded from messages."""
    return interned(np.dtype(fields))


def joined(blocks: Sequence[Array]) -> Array:
    """Concatenate rows of one type. `np.concatenate` compares them field by field, at 30 times the cost."""
    if len(blocks) == 1:
        return blocks[0]
    return np.frombuffer(bytearray().join([block.tobytes() for block in blocks]), blocks[0].dtype)


def distinct(values: Array) -> Array:
    """Sorted, without repeats. On a few hundred integers `np.unique` costs five times as much."""
    ordered = np.sort(values)
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])


def conformed(rows: Array, dtype: np.dtype[Any]) -> Array:
    """Stored rows in today's type. Fields are matched by name, and a new one starts at zero."""
    if rows.dtype is dtype or rows.dtype == dtype:
        return rows
    result = np.zeros(len(rows), dtype)
    for name in set(rows.dtype.names or ()) & set(dtype.names or ()):
        result[name] = conformed(rows[name], dtype[name]) if dtype[name].names else rows[name]
    return result


def shards(keys: Array, count: int, most: int) -> Iterator[tuple[int, Array]]:
    """Deal positions out by hash: each shard's number and positions, in order, `most` at a time."""
    homes = (keys % np.uint64(count)).astype(np.uint16)  # numpy sorts these in linear time
    order, first = homes.argsort(kind="stable"), 0
    for shard, size in enumerate(np.bincount(homes).tolist()):
        for start in range(first, first + size, most):
            yield shard, order[start : min(start + most, first + size)]
        first += size
