"""Hash tables that take a whole batch of keys at once. Keys are 64-bit hashes, never 0."""

from typing import Any

import numpy as np

from pehra.compiled import Array, inlined, kernel

ABSENT = -1
_CELL = np.dtype([("key", "<u8"), ("value", "<i8")])
_MAX_LOAD = 0.7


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
        while self._size + len(keys) > _MAX_LOAD * len(self._cells):
            self._cells = _doubled(self._cells)
        added, replaced = _put(self._cells, np.ascontiguousarray(keys), np.ascontiguousarray(values))
        self._size += added
        return replaced

    def items(self) -> tuple[Array, Array]:
        """Every key and its value, in the order of the keys."""
        cells = self._cells[self._cells["key"] != 0]
        order = cells["key"].argsort()
        return cells["key"][order], cells["value"][order]

    def remove(self, keys: Array) -> None:
        self._size -= _remove(self._cells, np.ascontiguousarray(keys))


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
        slots = self._index.find(keys)
        new = slots == ABSENT
        if new.any():
            fresh, repeats = np.unique(keys[new], return_inverse=True)
            given = self._allocate(len(fresh))
            self.rows["key"][given] = fresh
            self._index.put(fresh, given)
            slots[new] = given[repeats]
        return slots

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


@kernel
def _find(cells: Array, keys: Array) -> Array:
    values = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        cell = cells[_probe(cells, keys[i])]
        values[i] = cell.value if cell.key else ABSENT
    return values


@kernel
def _put(cells: Array, keys: Array, values: Array) -> tuple[int, Array]:
    added, replaced = 0, np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        cell = cells[_probe(cells, keys[i])]
        added += cell.key == 0
        replaced[i] = cell.value if cell.key else ABSENT
        cell.key, cell.value = keys[i], values[i]
    return added, replaced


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
