"""Drift detection by adaptive windowing (Bifet and Gavaldà, 2007)."""

import math
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import msgspec
import numpy as np

from pehra.compiled import Array, kernel
from pehra.model.errors import LearningError

_BUCKETS_OF_A_SIZE = 5
_SHORTEST_SIDE = 5
_LARGEST_VALUE = 1e100  # Sums of squares stay finite.


class Bucket(NamedTuple):
    """A run of neighbouring observations."""

    size: int
    total: float
    scatter: float
    """The sum of squared distances from the run's mean."""

    def joined(self, other: "Bucket") -> "Bucket":
        size = self.size + other.size
        gap = self.total / self.size - other.total / other.size
        between = gap * gap * self.size * other.size / size
        return Bucket(size, self.total + other.total, self.scatter + other.scatter + between)


class ADWIN(msgspec.Struct):
    """Watch the mean of a stream, in a window that grows until its old and new parts disagree.

    The test is scaled for values between 0 and 1, such as errors. The whole state is in the fields,
    so msgspec and pickle can both save it.

    >>> detector = ADWIN()
    >>> [t for t, value in enumerate([0] * 500 + [1] * 500) if detector.update(value)]
    [510]
    """

    delta: float = 0.002
    """The chance of a false alarm that each test allows."""
    rises_only: bool = False
    """A fall then shortens the window without an alarm."""
    max_width: int = 1_000_000
    buckets: list[Bucket] = []
    """The window, oldest first. Sizes are powers of two, so there are about 5 log2(width) buckets."""

    def __post_init__(self) -> None:
        if not 0 < self.delta < 1:
            raise LearningError(f"delta is a chance, so it must lie between 0 and 1; got {self.delta}")
        if self.max_width < 2 * _SHORTEST_SIDE:
            raise LearningError(f"max_width must be at least {2 * _SHORTEST_SIDE}; got {self.max_width}")

    @property
    def width(self) -> int:
        """The number of observations in the window."""
        return sum(map(itemgetter(0), self.buckets))

    @property
    def mean(self) -> float:
        """The mean of the window, or 0 before the first observation."""
        return sum(bucket.total for bucket in self.buckets) / max(self.width, 1)

    def update(self, value: float) -> bool:
        """Add an observation, and say whether it reveals a change."""
        value = float(value)
        if not abs(value) <= _LARGEST_VALUE:
            raise LearningError(f"ADWIN needs finite values, best between 0 and 1; got {value}")
        self._append(value)
        cut, rise = self._clearest_cut()
        # Dropping all that precedes the change, not one bucket at a time, is what prevents a burst.
        del self.buckets[:cut]
        return cut > 0 and (rise > 0 or not self.rises_only)

    def _append(self, value: float) -> None:
        buckets = self.buckets
        buckets.append(Bucket(1, value, 0.0))
        oldest = len(buckets) - 1 - _BUCKETS_OF_A_SIZE
        while oldest >= 0 and buckets[oldest].size == buckets[oldest + _BUCKETS_OF_A_SIZE].size:
            buckets[oldest : oldest + 2] = [buckets[oldest].joined(buckets[oldest + 1])]
            oldest -= _BUCKETS_OF_A_SIZE
        if self.width > self.max_width:
            del buckets[0]

    def _clearest_cut(self) -> tuple[int, float]:
        """If any split shows a change: the number of buckets before it and the rise across it."""
        numbers = np.fromiter(chain.from_iterable(self.buckets), float, 3 * len(self.buckets))
        return _clearest_cut(numbers, self.delta)


@kernel
def _clearest_cut(buckets: Array, delta: float) -> tuple[int, float]:
    sizes, totals, scatters = buckets[0::3], buckets[1::3], buckets[2::3]
    width = sizes.sum()
    if width < 2 * _SHORTEST_SIDE:
        return 0, 0.0
    mean = totals.sum() / width
    variance = (scatters + sizes * (totals / sizes - mean) ** 2).sum() / width
    confidence = math.log(2 * math.log(width) / delta)
    changed, clearest, best_cut, best_rise = False, 0.0, 0, 0.0
    old_size, old_total = 0.0, 0.0
    for cut in range(1, len(sizes)):
        old_size, old_total = old_size + sizes[cut - 1], old_total + totals[cut - 1]
        new_size = width - old_size
        if min(old_size, new_size) < _SHORTEST_SIDE:
            continue
        rise = (mean * width - old_total) / new_size - old_total / old_size
        noise = confidence * (1 / (old_size - _SHORTEST_SIDE + 1) + 1 / (new_size - _SHORTEST_SIDE + 1))
        changed |= abs(rise) > math.sqrt(2 * variance * noise) + 2 / 3 * noise
        if rise * rise * old_size * new_size >= clearest:
            clearest, best_cut, best_rise = rise * rise * old_size * new_size, cut, rise
    return (best_cut, best_rise) if changed else (0, 0.0)
