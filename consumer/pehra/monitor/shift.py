"""Drift that needs no labels: how far the last day's features and scores lie from the fortnight before.

The measure is the population stability index (PSI). Under 0.1 is usually read as stable.
"""

import numpy as np

from pehra.arrays import joined
from pehra.compiled import Array, kernel
from pehra.features.scales import CATEGORY, MISSING
from pehra.messages.internal import Scored
from pehra.model.basis import Basis
from pehra.units import HOUR_MS

_DAYS = 14
_HOURS = (_DAYS + 2) * 24
"""The fortnight, the last day, and room for payments that are ahead of the rest."""

_BINS = 17  # the first is for a missing value
_LOWEST_MARGIN = -12
_COUNTED_AT_ONCE = 256
"""Counting has a fixed cost, which a live batch of a few payments should not pay."""

_ENOUGH_PAYMENTS = 1000
"""With fewer in a day, chance alone would look like a shift."""

_EMPTY_BIN_SHARE = 1e-3


class FeatureShift:
    def __init__(self, basis: Basis) -> None:
        self._names = (*basis.names, "score")
        self._categories = np.array([feature.scale.shape == CATEGORY for feature in basis.features])
        self._counts = np.zeros((_HOURS, len(self._names), _BINS), np.uint32)
        """A ring of histograms, one for each hour."""
        self._hours = np.zeros(_HOURS, np.int64)
        self._queued: list[Scored] = []
        self._queued_rows = self._hour = 0
        self._first_hour: int | None = None
        self._measured: tuple[int, dict[str, float]] = 0, {}
        # Compile now, and not in front of a payment.
        self._count(np.empty(0, np.int64), np.empty(0, np.float32), np.empty((0, 0), np.uint16))

    def add(self, scored: Scored) -> None:
        self._queued.append(scored)
        self._queued_rows += len(scored.rows)
        if self._queued_rows >= _COUNTED_AT_ONCE:
            rows = joined([block.rows for block in self._queued])
            hours = rows["clock_ms"] // HOUR_MS
            self._hour = int(hours[-1])
            self._first_hour = min(self._first_hour or self._hour, self._hour)
            self._count(hours, rows["margin"].copy(), np.concatenate([b.codes for b in self._queued]))
            self._queued, self._queued_rows = [], 0

    def figures(self) -> dict[str, float]:
        """By feature, as of the last whole hour. Empty until there are two whole days to compare."""
        if self._measured[0] != self._hour:
            self._measured = self._hour, self._measure()
        return self._measured[1]

    def _measure(self) -> dict[str, float]:
        """Whole days cancel the daily cycle. A day that resembles the same weekday before is no shift."""
        whole_days = min((self._hour - (self._first_hour or self._hour) - 1) // 24, _DAYS + 1)
        if whole_days < 2:
            return {}
        hours = self._hour - 1 - np.arange(whole_days * 24)
        counts = self._counts[hours % _HOURS] * (self._hours[hours % _HOURS] == hours)[:, None, None]
        days = counts.reshape(whole_days, 24, -1, _BINS).sum(axis=1)
        pasts = [past for past in (days[1:].sum(axis=0), *days[7::7]) if _enough(past)]
        if not (pasts and _enough(days[0])):
            return {}
        shifts = np.min([_psi(days[0], past) for past in pasts], axis=0)
        return dict(zip(self._names, shifts.tolist(), strict=True))

    def _count(self, hours: Array, margins: Array, codes: Array) -> None:
        _count(self._counts, self._hours, self._hour, self._categories, hours, margins, codes)


def _enough(histograms: Array) -> bool:
    return bool(histograms[0].sum() >= _ENOUGH_PAYMENTS)


def _psi(now: Array, before: Array) -> Array:
    p, q = (counts / counts.sum(axis=1, keepdims=True) + _EMPTY_BIN_SHARE for counts in (now, before))
    index: Array = ((p - q) * np.log(p / q)).sum(axis=1)
    return index


@kernel
def _count(
    counts: Array,
    hour_of_slot: Array,
    now: int,
    categories: Array,
    hours: Array,
    margins: Array,
    codes: Array,
) -> None:
    for i, hour in enumerate(hours):
        if abs(hour - now) >= 24:
            continue
        histograms = counts[hour % _HOURS]
        if hour_of_slot[hour % _HOURS] != hour:
            hour_of_slot[hour % _HOURS], histograms[:] = hour, 0
        for f, code in enumerate(codes[i]):
            place = code % (_BINS - 1) if categories[f] else code * (_BINS - 1) >> 16
            histograms[f, 0 if code == MISSING else 1 + place] += 1
        histograms[-1, int(min(max(margins[i] - _LOWEST_MARGIN, 0), _BINS - 1))] += 1
