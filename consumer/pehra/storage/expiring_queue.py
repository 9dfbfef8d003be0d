"""Arrays put aside in the store, each until an hour of payment time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pehra.compiled import Array
from pehra.storage.store import Store
from pehra.units import HOUR_MS


class ExpiringQueue:
    def __init__(self, store: Store, name: str, dtype: np.dtype[Any], parcels: dict[int, int]) -> None:
        """`parcels` counts what is stored for each hour. The caller keeps it with its state."""
        self._store, self._name, self._dtype, self._parcels = store, name, dtype, parcels

    def put(self, rows: Array, until_ms: int) -> None:
        hour = -(-until_ms // HOUR_MS)
        number = self._parcels[hour] = self._parcels.get(hour, 0) + 1
        self._store.put(f"{self._name}/{hour}/{number}", rows.tobytes())

    def take(self, now_ms: float) -> Iterator[Array]:
        """Remove and yield all that is due, oldest first."""
        for hour in sorted(hour for hour in self._parcels if hour * HOUR_MS <= now_ms):
            for number in range(1, self._parcels.pop(hour) + 1):
                key = f"{self._name}/{hour}/{number}"
                yield np.frombuffer(bytearray(self._store.get(key) or b""), self._dtype)
                self._store.put(key, None)
