"""The review threshold that spends the deployment's alert budget, following the scores as the model learns.

The steady threshold is the one that would have spent the budget over the last whole day, so a nightly burst
of fraud does not move it. It is raised or lowered when today is heading well over or under the budget, and
at a fifth over the budget nothing more is flagged. Each partition works it out from all of their outlooks.
"""

import math
from typing import NamedTuple

import numpy as np

from pehra.arrays import conformed
from pehra.compiled import Array, Record, inlined, kernel
from pehra.decisions.outlook import (
    BIN_WIDTH,
    BINS,
    HISTORY,
    LOWEST_MARGIN,
    OUTLOOK,
    Outlook,
    Outlooks,
    add_to,
    begin_hour,
    count,
    look_ahead,
    new_history,
    total,
)
from pehra.settings.decisions import Decisions
from pehra.units import HOUR_MS, SECOND_MS

_REVISE_EVERY = 16
"""The threshold is worked out again after this many payments, and after each alert."""
_TOLERANCE = 0.1
"""The steady threshold holds while today is heading for within this share of the budget."""
_MOST_OVER, _FEW_ALERTS = 0.2, 2
"""A day may pass its budget by this share, or by this many alerts if that is more."""
_BURST_ALERTS = 8
"""Any day may have this many, however small the budget, because one victim makes several payments."""
_ENOUGH_ALERTS, _MOST_DAYS = 20, 50
"""A small budget needs more than a day of history: as many days as hold this many alerts, up to a limit."""


class _Goal(NamedTuple):
    """The budget as the settings give it: a share of payments, alerts a day, or a fixed threshold."""

    share: float
    per_day: float
    """Unless 0, it replaces the share."""
    fixed_margin: float
    """Unless NaN, it replaces both."""


class Budget:
    """Sets the review threshold for one partition."""

    def __init__(self, decisions: Decisions, outlooks: Outlooks | None = None, partition: int = 0) -> None:
        self.history = new_history()
        self._outlook = np.zeros(1, OUTLOOK)
        self._outlooks, self._partition = outlooks or Outlooks(1), partition
        if partition >= len(self._outlooks.rows):
            raise ValueError(f"the outlooks have no row for partition {partition}")
        fixed_margin = logit(decisions.threshold) if decisions.threshold else math.nan
        self._goal = _Goal(decisions.budget, float(decisions.alerts_per_day or 0), fixed_margin)
        self._unposted, self._posted_hour = True, 0
        if decisions.threshold:
            self.history["threshold"] = fixed_margin

    def load(self, history: Array) -> None:
        self.history = conformed(history, HISTORY)
        look_ahead(self.history[0], self._outlook[0])
        if not math.isnan(self._goal.fixed_margin):
            self.history["threshold"] = self._goal.fixed_margin

    def spend(self, margins: Array, local_clock_ms: Array, flagging: bool = True) -> Array:
        """The threshold that each margin met. One that is above it counts as an alert."""
        thresholds, outlooks = np.empty(len(margins)), self._outlooks.rows
        if len(margins):
            state = self.history, self._outlook, outlooks, self._partition, self._goal
            _spend(*state, flagging, margins, local_clock_ms, thresholds)
            self._unposted = True
        return thresholds

    def post(self, now_ms: int) -> Outlook | None:
        """The outlook for the other partitions, if due: each second, or each hour of payment time."""
        hour, posted_ms = int(self.history["hour"][0]), self._outlook["posted_ms"][0]
        due = now_ms - posted_ms >= SECOND_MS or hour != self._posted_hour
        if not (self._unposted and due and len(self._outlooks.rows) > 1):
            return None
        self._unposted, self._posted_hour = False, hour
        self._outlook["posted_ms"] = max(now_ms, posted_ms + 1)  # others ignore one that is not newer
        self._outlooks.rows[self._partition] = self._outlook[0]
        return Outlook(self._partition, self._outlook.copy())

    @property
    def threshold(self) -> float:
        return float(self.history["threshold"][0])

    @property
    def own_usual_day(self) -> float:
        """This partition's payments on a usual day."""
        return float(self._outlook["usual_day"][0] or self._outlook["whole_day"].sum())

    def sizes(self) -> tuple[float, float]:
        """The whole deployment's alerts and payments on a usual day."""
        return _sizes(self._outlooks.rows, self._partition, self._outlook, self._goal)


def logit(score: float) -> float:
    return math.log(score / (1 - score)) if score < 1 else math.inf


class _Others(NamedTuple):
    """The other partitions, added up."""

    whole_day: Array
    rest_of_day: Array
    usual_day: float
    alerts: float
    absent_payments: float
    """A usual day's payments of partitions whose clock is on another day. Their budget counts as spent."""
    scale: float
    """The number of partitions over the number heard from, which are taken to be typical."""


@kernel
def _spend(
    histories: Array,
    own: Array,
    outlooks: Array,
    partition: int,
    goal: _Goal,
    flagging: bool,
    margins: Array,
    local_clock_ms: Array,
    thresholds: Array,
) -> None:
    history, outlook = histories[0], own[0]
    others = _add_up(outlooks, partition, outlook.day)
    for i, margin in enumerate(margins):
        if local_clock_ms[i] // HOUR_MS != history.hour:
            begin_hour(
                history, local_clock_ms[i] // HOUR_MS, _share_kept(_day_sizes(others, outlook, goal)[0])
            )
            look_ahead(history, outlook)
            others = _add_up(outlooks, partition, outlook.day)
        if others.alerts != history.others_alerts or history.hourly_payments[0] == 0:
            history.threshold, history.others_alerts = _threshold(others, outlook, goal), others.alerts
        thresholds[i] = history.threshold if flagging else math.inf
        count(history, outlook, margin, margin > thresholds[i])
        if margin > thresholds[i] or history.hourly_payments[0] % _REVISE_EVERY == 0:
            history.threshold = _threshold(others, outlook, goal)
    outlooks[partition] = outlook


@inlined
def _share_kept(alerts_a_day: float) -> float:
    """The share of its history that an hour of the day retains, so that the history holds enough alerts."""
    days = min(max(_ENOUGH_ALERTS / alerts_a_day, 1), _MOST_DAYS)
    return 1 - 1 / days


@kernel
def _add_up(outlooks: Array, own_partition: int, day: int) -> _Others:
    whole_day, rest_of_day = np.zeros(BINS), np.zeros(BINS)
    usual_day, alerts, absent_payments, heard = 0.0, 0.0, 0.0, 1
    for partition, other in enumerate(outlooks):
        if partition == own_partition or not (other.days or other.posted_ms):
            continue
        heard += 1
        usual_day += _usual_day(other)
        add_to(whole_day, other.whole_day, 1.0)
        if other.day == day:
            alerts += other.alerts
            add_to(rest_of_day, other.rest_of_day, 1.0)
        else:
            absent_payments += _usual_day(other)
    return _Others(whole_day, rest_of_day, usual_day, alerts, absent_payments, len(outlooks) / heard)


@inlined
def _usual_day(outlook: Record) -> float:
    """Until a day is whole, the payments of its hours so far."""
    return float(outlook.usual_day or total(outlook.whole_day))


@kernel
def _sizes(outlooks: Array, partition: int, own: Array, goal: _Goal) -> tuple[float, float]:
    return _day_sizes(_add_up(outlooks, partition, own[0].day), own[0], goal)


@inlined
def _day_sizes(others: _Others, own: Record, goal: _Goal) -> tuple[float, float]:
    """The alerts that the budget allows on a usual day, and its payments."""
    payments = (others.usual_day + _usual_day(own)) * others.scale
    return goal.per_day * min(own.days, 1) if goal.per_day else goal.share * payments, payments


@kernel
def _threshold(others: _Others, own: Record, goal: _Goal) -> float:
    if not math.isnan(goal.fixed_margin):
        return goal.fixed_margin
    allowed, payments = _day_sizes(others, own, goal)
    if allowed * max(own.days, 1) < 1 or not payments:  # the history is too short to hold even one alert
        return math.inf
    # The histograms cover only the partitions heard from, so the budget is cut to match.
    heard_allowed = allowed / others.scale
    steady = _margin_below(others.whole_day, own.whole_day, heard_allowed)
    above = int(max(steady - LOWEST_MARGIN, 0) / BIN_WIDTH + 0.5)
    to_come = total(others.rest_of_day[above:]) + total(own.rest_of_day[above:])
    spent = others.alerts + own.alerts + allowed * others.absent_payments / payments
    correction = _correction(spent * others.scale, to_come * others.scale, allowed)
    return (
        _margin_below(others.whole_day, own.whole_day, heard_allowed * correction)
        if correction > 0
        else math.inf
    )


@inlined
def _correction(spent: float, to_come: float, allowed: float) -> float:
    """How many times the steady rate of alerts to aim for, given where today is heading.

    What today would be over or under, beyond the tolerance, is made up within half of the alerts still to
    come. The rate falls to 0 as the day's hard limit nears.
    """
    tolerance = max(_TOLERANCE * allowed, _BURST_ALERTS - allowed)
    over = spent + to_come - allowed
    over -= min(max(over, -tolerance), tolerance)
    correction = 1 - over / (0.5 * to_come + 0.05 * allowed + 1)
    room = max(allowed + max(_MOST_OVER * allowed, _FEW_ALERTS), _BURST_ALERTS) - spent
    return min(max(correction, 0.1), 4, room / (_TOLERANCE * allowed))


@inlined
def _margin_below(others: Array, own: Array, above: float) -> float:
    """The margin that has this many payments above it in the two histograms.

    A bin that alone holds over twice as many is taken for equal scores. The margin then goes above that bin,
    since a threshold within it could flag them all.
    """
    left = above
    for at in range(BINS - 1, -1, -1):
        here = others[at] + own[at]
        if here > left:
            return float(LOWEST_MARGIN + (at + 1 - (0 if here > 2 * above else left / here)) * BIN_WIDTH)
        left -= here
    return -math.inf
