"""The hours, days or weeks into which a backtest is cut, for snapshots, retraining and charts."""

import math
from datetime import datetime, timedelta
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np

from pehra.compiled import Array
from pehra.units import DAY_MS, HOUR_MS

_MOST = 400
_HOURLY_UP_TO_MS = 4 * DAY_MS
_STRAY_SHARE = 0.001
_FAR_MS = 30 * DAY_MS


class Periods(NamedTuple):
    length_ms: int
    starts_ms: Array
    starts: Array
    """The position of each period's first payment. No period is empty."""
    plausible: range
    """The positions of all payments but those dated far from the rest."""

    @classmethod
    def of(cls, times_ms: Array, zone: ZoneInfo) -> Self:
        """Days begin at local midnight. A few payments with far-off dates join the nearest period."""
        strays = math.ceil(_STRAY_SHARE * len(times_ms)) if len(times_ms) > 10 else 0
        first_ms, last_ms = int(times_ms[strays]), int(times_ms[-1 - strays])
        length_ms = _length_ms(last_ms - first_ms)
        midnight = datetime.fromtimestamp(first_ms // 1000, zone).replace(hour=0, minute=0, second=0)
        count = (last_ms - int(midnight.timestamp() * 1000)) // length_ms + 1
        edges = (midnight + timedelta(milliseconds=length_ms * i) for i in range(count))
        starts_ms = np.array([edge.timestamp() * 1000 for edge in edges], np.int64)
        starts_ms = starts_ms[starts_ms.searchsorted(first_ms, "right") - 1 :]
        starts = np.append(0, times_ms.searchsorted(starts_ms[1:]))
        filled = np.diff(starts, append=len(times_ms)) > 0
        reach_ms = max(last_ms - first_ms, _FAR_MS)
        plausible = range(*times_ms.searchsorted([first_ms - reach_ms, last_ms + reach_ms]))
        return cls(length_ms, starts_ms[filled], starts[filled], plausible)

    def holding(self, positions: Array) -> Array:
        return self.starts.searchsorted(positions, "right") - 1

    def sums(self, positions: Array, values: Array | None = None) -> Array:
        """For each period, the sum of the values at these positions, or how many there are."""
        return np.bincount(self.holding(positions), values, len(self.starts))


def _length_ms(span_ms: int) -> int:
    if span_ms <= _HOURLY_UP_TO_MS:
        return HOUR_MS
    return DAY_MS if span_ms <= _MOST * DAY_MS else 7 * DAY_MS * math.ceil(span_ms / (7 * DAY_MS * _MOST))
