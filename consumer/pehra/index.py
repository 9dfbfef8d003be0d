"""Hash tables that take a whole batch of keys at once. Keys are 64-bit hashes, never 0."""

from typing import Any

import numpy as np

from pehra.compiled import Array, inlined, kernel
from pehra.prefetch import prefetch

ABSENT = -1
_CELL = np.dtype([("key", "<u8"), ("value", "<i8")])
_MAX_LOAD = 0.7
_SMALL_CELLS, _SMALL_MAX_LOAD = 65_536, 0.2
"""A table of under 1 MiB is kept sparse, so that most searches end at their first cell."""


class Index:
    """Keys to integers, by linear probing."""

    def __init__(self) -> None:
        self._cells = np.zeros(1024, _CELL)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def find(self, keys: Array) -> Array:
        """The value of each key, or ABSENT."""
        return _find(self._cells, np.ascontiguousarray(keys))

    def put(self, keys: Array, values: Array) -> Array:
        """Returns the value that each key had until then, or ABSENT."""
        self._reserve(len(keys))
        added, replaced = _put(self._cells, np.ascontiguousarray(keys), np.ascontiguousarray(values))
        self._size += added
        return replaced

    def add(self, keys: Array) -> tuple[Array, Array]:
        """Give each new key the value ABSENT. Returns every key's value, and the distinct new keys."""
        self._reserve(len(keys))
        values, new_keys = _add(self._cells, np.ascontiguousarray(keys))
        self._size += len(new_keys)
        return values, new_keys

    def items(self) -> tuple[Array, Array]:
        """Every key and its value, in the order of the keys."""
        cells = self._cells[self._cells["key"] != 0]
        order = cells["key"].argsort()
        return cells["key"][order], cells["value"][order]

    def remove(self, keys: Array) -> None:
        self._size -= _remove(self._cells, np.ascontiguousarray(keys))

    def _reserve(self, more: int) -> None:
        while self._size + more > _capacity(len(self._cells)):
            self._cells = _doubled(self._cells)


class KeyedRows:
    """Structured rows by their `key` field. A row keeps its slot in `rows`, and an empty slot has key 0."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.rows = np.zeros(1024, dtype)
        self.used = 0
        """No slot from here on has ever held a row."""
        self._index = Index()
        self._free: set[int] = set()

    def __len__(self) -> int:
        return len(self._index)

    def find(self, keys: Array) -> Array:
        """The slot of each key, or ABSENT."""
        return self._index.find(keys)

    def slots(self, keys: Array) -> Array:
        """The slot of each key. A new key gets a row of zeros."""
        slots, new_keys = self._index.add(keys)
        if not len(new_keys):
            return slots
        given = self._allocate(len(new_keys))
        self.rows["key"][given] = new_keys
        self._index.put(new_keys, given)
        return self._index.find(keys)

    def remove(self, slots: Array) -> None:
        """Empty the given distinct, occupied slots."""
        self._index.remove(self.rows["key"][slots])
        self.rows[slots] = 0
        self.offer(slots)

    def offer(self, slots: Array) -> None:
        """Let new keys have these empty slots."""
        self._free.update(slots.tolist())

    def place(self, start: int, rows: Array) -> None:
        """Put saved rows back in the slots that they came from, which must be unused so far."""
        self._reserve(start + len(rows))
        self.rows[start : start + len(rows)] = rows
        occupied = rows["key"] != 0
        self._index.put(rows["key"][occupied], start + occupied.nonzero()[0])

    def occupied(self) -> Array:
        return self.rows["key"][: self.used].nonzero()[0]

    def _allocate(self, count: int) -> Array:
        reused = [self._free.pop() for _ in range(min(count, len(self._free)))]
        start = self.used
        self._reserve(start + count - len(reused))
        return np.array([*reused, *range(start, self.used)], np.int64)

    def _reserve(self, used: int) -> None:
        if used > len(self.rows):
            grown = np.zeros(2 * used, self.rows.dtype)
            grown[: self.used] = self.rows[: self.used]
            self.rows = grown
        self.used = max(self.used, used)


def _capacity(cells: int) -> float:
    return cells * (_SMALL_MAX_LOAD if cells < _SMALL_CELLS else _MAX_LOAD)


@inlined
def _home(cells: Array, key: np.uint64) -> int:
    # The low bits chose the key's partition, so they are alike here.
    return int(np.int64(key >> np.uint64(20))) & (len(cells) - 1)


@inlined
def _probe(cells: Array, key: np.uint64) -> int:
    """Where the key is, or the empty cell where it would go."""
    at = _home(cells, key)
    while cells[at].key != key and cells[at].key != 0:
        at = (at + 1) & (len(cells) - 1)
    return at


@inlined
def _prefetch_homes(cells: Array, keys: Array) -> None:
    for key in keys:
        prefetch(cells, _home(cells, key))


@kernel
def _find(cells: Array, keys: Array) -> Array:
    values = np.empty(len(keys), np.int64)
    _prefetch_homes(cells, keys)
    for i in range(len(keys)):
        cell = cells[_probe(cells, keys[i])]
        values[i] = cell.value if cell.key else ABSENT
    return values


@kernel
def _put(cells: Array, keys: Array, values: Array) -> tuple[int, Array]:
    added, replaced = 0, np.empty(len(keys), np.int64)
    _prefetch_homes(cells, keys)
    for i in range(len(keys)):
        cell = cells[_probe(cells, keys[i])]
        added += cell.key == 0
        replaced[i] = cell.value if cell.key else ABSENT
        cell.key, cell.value = keys[i], values[i]
    return added, replaced


@kernel
def _add(cells: Array, keys: Array) -> tuple[Array, Array]:
    values, new_keys, added = np.empty(len(keys), np.int64), np.empty_like(keys), 0
    _prefetch_homes(cells, keys)
    for i in range(len(keys)):
        cell = cells[_probe(cells, keys[i])]
        if not cell.key:
            cell.key, cell.value, new_keys[added] = keys[i], ABSENT, keys[i]
            added += 1
        values[i] = cell.value
    return values, new_keys[:added]


@kernel
def _doubled(cells: Array) -> Array:
    grown = np.zeros(2 * len(cells), cells.dtype)
    for cell in cells:
        if cell.key:
            grown[_probe(grown, cell.key)] = cell
    return grown


@kernel
def _remove(cells: Array, keys: Array) -> int:
    removed, mask = 0, len(cells) - 1
    for key in keys:
        hole = _probe(cells, key)
        removed += cells[hole].key != 0
        at = (hole + 1) & mask
        # Close the gap, or keys that probed past it would be lost.
        while cells[hole].key and cells[at].key:
            if (at - _home(cells, cells[at].key)) & mask >= (at - hole) & mask:
                cells[hole] = cells[at]
                hole = at
            at = (at + 1) & mask
        cells[hole].key = 0
    return removed
