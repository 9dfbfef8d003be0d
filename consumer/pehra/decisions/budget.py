"""The review threshold that spends the deployment's alert budget, following the scores as the model learns.

The threshold is the one that would have spent the budget over the last whole day, so a nightly burst of
fraud does not move it. When today is heading well over or under the budget, it leans the other way, and at
a fifth over the budget it stops. Each partition works it out from the outlooks of all of them.
"""

import math
from typing import NamedTuple

import numpy as np

from pehra.arrays import conformed
from pehra.compiled import Array, Record, kernel
from pehra.decisions.outlook import (
    BIN_WIDTH,
    BINS,
    HISTORY,
    LOWEST,
    OUTLOOK,
    Outlook,
    Outlooks,
    begin_hour,
    count,
    look_ahead,
    new_history,
)
from pehra.settings.decisions import Decisions
from pehra.units import HOUR_MS, SECOND_MS

_REVISE_EVERY = 16
_TOLERANCE = 0.1
_MOST_OVER, _FEW_ALERTS = 0.2, 2
_BURST_ALERTS = 8
"""Any day may have this many, however small the budget, because one victim makes several payments."""
_ENOUGH_ALERTS, _MOST_DAYS = 20, 50
"""The threshold goes by the last day, or by as many days as hold enough alerts."""


class _Goal(NamedTuple):
    share: float
    per_day: float
    """Unless 0, it replaces the share."""
    fixed_margin: float
    """Unless NaN, it replaces both."""


class Budget:
    """One partition's part in spending it."""

    def __init__(self, decisions: Decisions, outlooks: Outlooks | None = None, partition: int = 0) -> None:
        self.history = new_history()
        self._outlook = np.zeros(1, OUTLOOK)
        self._outlooks, self._partition = outlooks or Outlooks(1), partition
        if partition >= len(self._outlooks.rows):
            raise ValueError(f"the outlooks have no row for partition {partition}")
        fixed_margin = logit(decisions.threshold) if decisions.threshold else math.nan
        self._goal = _Goal(decisions.budget, float(decisions.alerts_per_day or 0), fixed_margin)
        self._unposted, self._posted_hour = True, 0
        self.load(self.history)

    def load(self, history: Array) -> None:
        self.history = conformed(history, HISTORY)
        look_ahead(self.history[0], self._outlook[0])
        if not math.isnan(self._goal.fixed_margin):
            self.history["threshold"] = self._goal.fixed_margin

    def spend(self, margins: Array, local_clock_ms: Array, flagging: bool = True) -> Array:
        """The threshold that each margin met. One that is above it counts as an alert."""
        hours, thresholds, start = local_clock_ms // HOUR_MS, np.empty(len(margins)), 0
        while start < len(margins):
            if hours[start] != self.history["hour"][0]:
                self._begin_hour(int(hours[start]))
            start += _spend(
                self.history, self._outlook, self._outlooks.rows, self._partition, self._goal, flagging,
                margins[start:], hours[start:], thresholds[start:],
            )  # fmt: skip
            self._unposted = True
        return thresholds

    def post(self, now_ms: int) -> Outlook | None:
        """News for the other partitions: each second, and each hour of a stream that runs faster."""
        hour, posted_ms = int(self.history["hour"][0]), self._outlook["posted_ms"][0]
        due = now_ms - posted_ms >= SECOND_MS or hour != self._posted_hour
        if not (self._unposted and due and len(self._outlooks.rows) > 1):
            return None
        self._unposted, self._posted_hour, self._outlook["posted_ms"] = (
            False,
            hour,
            max(now_ms, posted_ms + 1),
        )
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

    def _begin_hour(self, hour: int) -> None:
        days = max(_ENOUGH_ALERTS / max(self.sizes()[0], _ENOUGH_ALERTS / _MOST_DAYS), 1)
        begin_hour(self.history[0], hour, keep=1 - 1 / days)
        look_ahead(self.history[0], self._outlook[0])


def logit(score: float) -> float:
    return math.log(score / (1 - score)) if score < 1 else math.inf


class _Others(NamedTuple):
    """The other partitions, added up."""

    whole_day: Array
    rest_of_day: Array
    usual_day: float
    alerts: float
    absent_payments: float
    """A day's payments of those that are on another day. They keep their part of today's budget."""
    scale: float
    """All partitions over those heard from. The rest are taken to be like them."""


@kernel
def _spend(
    histories: Array,
    own: Array,
    outlooks: Array,
    partition: int,
    goal: _Goal,
    flagging: bool,
    margins: Array,
    hours: Array,
    thresholds: Array,
) -> int:
    """Decide up to the end of the hour. Returns how many payments that was."""
    history, outlook = histories[0], own[0]
    others = _add_up(outlooks, partition, outlook.day)
    if others.alerts != history.others_alerts or history.hourly_payments[0] == 0:
        history.threshold, history.others_alerts = _threshold(others, outlook, goal), others.alerts
    done = 0
    while done < len(margins) and hours[done] == history.hour:
        thresholds[done] = history.threshold if flagging else math.inf
        alert = margins[done] > thresholds[done]
        count(history, outlook, margins[done], alert)
        if alert or history.hourly_payments[0] % _REVISE_EVERY == 0:
            history.threshold = _threshold(others, outlook, goal)
        done += 1
    outlooks[partition] = outlook
    return done


@kernel
def _add_up(outlooks: Array, but: int, day: int) -> _Others:
    whole_day, rest_of_day = np.zeros(BINS), np.zeros(BINS)
    usual_day, alerts, absent_payments, heard = 0.0, 0.0, 0.0, 1
    for partition, other in enumerate(outlooks):
        if partition == but or not (other.days or other.posted_ms):
            continue
        heard += 1
        usual_day += _usual_day(other)
        _add(whole_day, other.whole_day)
        if other.day == day:
            alerts += other.alerts
            _add(rest_of_day, other.rest_of_day)
        else:
            absent_payments += _usual_day(other)
    return _Others(whole_day, rest_of_day, usual_day, alerts, absent_payments, len(outlooks) / heard)


@kernel
def _add(total: Array, more: Array) -> None:
    for at in range(BINS):
        total[at] += more[at]


@kernel
def _usual_day(outlook: Record) -> float:
    """Until a day is whole, the payments of its hours so far."""
    return float(outlook.usual_day or outlook.whole_day.sum())


@kernel
def _sizes(outlooks: Array, partition: int, own: Array, goal: _Goal) -> tuple[float, float]:
    return _a_day(_add_up(outlooks, partition, own[0].day), own[0], goal)


@kernel
def _a_day(others: _Others, own: Record, goal: _Goal) -> tuple[float, float]:
    payments = (others.usual_day + _usual_day(own)) * others.scale
    return goal.per_day * min(own.days, 1) if goal.per_day else goal.share * payments, payments


@kernel
def _threshold(others: _Others, own: Record, goal: _Goal) -> float:
    if not math.isnan(goal.fixed_margin):
        return goal.fixed_margin
    allowed, payments = _a_day(others, own, goal)
    if allowed * max(own.days, 1) < 1 or not payments:
        return math.inf
    # The histograms cover only the partitions heard from, so the budget is cut to match.
    heard_allowed = allowed / others.scale
    steady = _margin_with(others.whole_day, own.whole_day, heard_allowed)
    above = int(max(steady - LOWEST, 0) / BIN_WIDTH + 0.5)
    to_come = others.rest_of_day[above:].sum() + own.rest_of_day[above:].sum()
    spent = others.alerts + own.alerts + allowed * others.absent_payments / payments
    lean = _lean(spent * others.scale, to_come * others.scale, allowed)
    return _margin_with(others.whole_day, own.whole_day, heard_allowed * lean) if lean > 0 else math.inf


@kernel
def _lean(spent: float, to_come: float, allowed: float) -> float:
    """How many times the steady rate of alerts to aim for, given where today is heading."""
    tolerance = max(_TOLERANCE * allowed, _BURST_ALERTS - allowed)
    over = spent + to_come - allowed
    over -= min(max(over, -tolerance), tolerance)
    lean = 1 - over / (0.5 * to_come + 0.05 * allowed + 1)
    room = max(allowed + max(_MOST_OVER * allowed, _FEW_ALERTS), _BURST_ALERTS) - spent
    return min(max(lean, 0.1), 4, room / (_TOLERANCE * allowed))


@kernel
def _margin_with(others: Array, own: Array, above: float) -> float:
    """The margin that has this many above it. A bin that alone holds far more is a tie, and stays below."""
    left = above
    for at in range(BINS - 1, -1, -1):
        here = others[at] + own[at]
        if here > left:
            return float(LOWEST + (at + 1 - (0 if here > 2 * above else left / here)) * BIN_WIDTH)
        left -= here
    return -math.inf
