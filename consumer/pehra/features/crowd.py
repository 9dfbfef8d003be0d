"""What everybody in one partition has been paying, to compare each payment with.

Payments are counted in cells by size, kind, channel and whether the payee is new to the payer. Almost any new
fraud tactic falls in a cell that was rare, and so shows as a surge in that cell before it is reported.
"""

import math

import numpy as np
from msgspec import Struct, field

from pehra.compiled import Array, Record, inlined, kernel
from pehra.messages.events import CHANNELS, KINDS
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS

_RECENT_MS, _USUAL_MS = 4 * HOUR_MS, 14 * DAY_MS
_DECAY_EVERY_MS = 10 * MINUTE_MS
_SIZES, _LOG_LARGEST = 10, math.log(1e6)
_CELLS = (len(CHANNELS) + 1, len(KINDS) + 1, 2, _SIZES)
_STRANGER_MINUTES = 60
_NEGLIGIBLE = 1e-3  # smaller counts become 0, since they would decay to subnormal floats, which are slow

_FEWEST_IN_MEAN = 300
"""The mean log amount covers at least this many payments, or its noise would look like a festival."""
_ORDINARY_RISE = 0.35
"""A rise in the mean log amount of less than this is no festival."""

_TOTALS = np.dtype(
    [
        ("faded_ms", "<i8"),  # when the counts were last decayed
        ("payments", "<i8"),
        ("recent", "<f8"),  # decayed counts
        ("usual", "<f8"),
        ("recent_log_mean", "<f8"),
        ("usual_log_mean", "<f8"),
        ("usual_log_variance", "<f8"),
    ]
)

CROWD_VIEW = np.dtype(
    [
        ("festivity", "<f8"),  # how many times as common a festival makes this amount; NaN if no more so
        ("share", "<f8"),  # the usual share of payments that are in this one's cell
        ("surge", "<f8"),  # the cell's recent share over its usual share
    ]
)


class Crowd(Struct):
    totals: Array = field(default_factory=lambda: np.zeros(1, _TOTALS))
    recent: Array = field(default_factory=lambda: np.zeros(_CELLS, np.float32))
    usual: Array = field(default_factory=lambda: np.zeros(_CELLS, np.float32))

    def observe(self, payments: Array, minutes_known: Array) -> Array:
        """Add the payments one at a time. Returns a CROWD_VIEW of each, as it found the crowd."""
        views = np.empty(len(payments), CROWD_VIEW)
        _observe(self.totals, self.recent, self.usual, payments, minutes_known, views)
        return views

    def part(self, parts: float) -> "Crowd":
        """The crowd of one partition, if this traffic were split evenly among `parts` of them."""
        totals = self.totals.copy()
        for count in ("recent", "usual"):
            totals[count] /= parts
        return Crowd(totals, self.recent / parts, self.usual / parts)


@kernel
def _observe(
    all_totals: Array, recent: Array, usual: Array, payments: Array, minutes_known: Array, views: Array
) -> None:
    totals = all_totals[0]
    for i in range(len(payments)):
        payment, view = payments[i], views[i]
        if not -DAY_MS < payment.clock_ms - totals.faded_ms < _DECAY_EVERY_MS:
            _decay(totals, recent, usual, payment.clock_ms)
        log_amount, rise = math.log(1 + payment.amount_paise / 100), _festival_rise(totals)
        # A festival's rise is taken off, or every large amount would look like a surge.
        size = min(int(max(log_amount - rise, 0) * (_SIZES / _LOG_LARGEST)), _SIZES - 1)
        cell = (payment.channel, payment.kind, int(minutes_known[i] < _STRANGER_MINUTES), size)

        # The added counts keep a cell from looking rare, or surging, on the evidence of a payment or two.
        view.festivity = _festivity(totals, log_amount, rise)
        view.share = (usual[cell] + 0.5) / (totals.usual + 50)
        view.surge = (recent[cell] + 2) / (totals.recent * view.share + 2)
        recent[cell] += 1
        usual[cell] += 1
        _count(totals, log_amount)


@inlined
def _decay(totals: Record, recent: Array, usual: Array, now_ms: int) -> None:
    """A gap counts as a day at most, so that an outage or a wrong date does not wipe out what is usual."""
    elapsed_ms = min(max(now_ms - totals.faded_ms, 0), DAY_MS)
    keep_recent, keep_usual = math.exp(-elapsed_ms / _RECENT_MS), math.exp(-elapsed_ms / _USUAL_MS)
    for cell in np.ndindex(_CELLS):
        recent[cell] = recent[cell] * keep_recent if recent[cell] > _NEGLIGIBLE else 0
        usual[cell] = usual[cell] * keep_usual if usual[cell] > _NEGLIGIBLE else 0
    totals.recent *= keep_recent
    totals.usual *= keep_usual
    totals.faded_ms = now_ms


@inlined
def _festival_rise(totals: Record) -> float:
    """How far a festival has raised the mean log amount.

    A fall is ignored, or a flood of tiny test payments would make every honest payment look large.
    """
    rise: float = totals.recent_log_mean - totals.usual_log_mean
    return max(min(rise, 2 * (rise - _ORDINARY_RISE)), 0.0)


@inlined
def _festivity(totals: Record, log_amount: float, rise: float) -> float:
    """The ratio of two normal densities of the log amount, whose means are `rise` apart."""
    log_ratio = rise * (log_amount - totals.usual_log_mean - rise / 2) / (totals.usual_log_variance + 0.1)
    return math.exp(log_ratio) if log_ratio > 0 else math.nan


@inlined
def _count(totals: Record, log_amount: float) -> None:
    totals.payments += 1
    totals.recent += 1
    totals.usual += 1
    last_hour = totals.recent * (HOUR_MS / _RECENT_MS)
    recent_memory = min(totals.payments, max(last_hour, _FEWEST_IN_MEAN))
    usual_memory = min(totals.payments, max(totals.usual, _FEWEST_IN_MEAN))
    totals.recent_log_mean += (log_amount - totals.recent_log_mean) / recent_memory
    gap = log_amount - totals.usual_log_mean
    totals.usual_log_mean += gap / usual_memory
    totals.usual_log_variance += (
        gap * (log_amount - totals.usual_log_mean) - totals.usual_log_variance
    ) / usual_memory
