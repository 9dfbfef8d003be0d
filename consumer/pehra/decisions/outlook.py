"""A partition's history of its scores, and its outlook: what it expects of today, given that history.

Partitions share their outlooks, so that they can spend one alert budget.
"""

import numpy as np
from msgspec import Struct

from pehra.arrays import conformed
from pehra.compiled import Array, Record, inlined, kernel

LOWEST_MARGIN, BIN_WIDTH, BINS = -20.0, 1 / 8, 320  # the histograms of margins, in logits
_FEW_PAYMENTS = 200  # added to both sides of the pace, so that a quiet hour or two does not swing it
_MOST_PACE = 10

HISTORY = np.dtype(
    [
        ("by_hour", "<f8", (24, BINS)),  # counts of margins, for each hour of the day, decayed each day
        ("hours", "<f8", 24),  # how many days each row of by_hour holds, decayed alike
        ("hour", "<i8"),  # local, since the epoch
        ("hourly_payments", "<f8", 8 * 24),  # this hour's, the last one's, and so on
        ("hours_begun", "<i8"),  # how many of those have been filled
        ("today_alerts", "<i8"),
        ("threshold", "<f8"),
        ("others_alerts", "<f8"),  # those of the other partitions today, when the threshold was set
    ]
)

OUTLOOK = np.dtype(
    [
        ("whole_day", "<f8", BINS),  # the margins of a day, as far as its hours have been seen
        ("rest_of_day", "<f8", BINS),  # those of the hours still to come today, at today's pace
        ("days", "<f8"),  # how many days of payments lie behind them
        ("usual_day", "<f8"),  # the payments of the last week's median day; 0 until a day is whole
        ("day", "<i8"),  # local, since the epoch
        ("alerts", "<i8"),  # so far on that day
        ("posted_ms", "<i8"),
    ]
)


class Outlook(Struct, frozen=True, tag="outlook"):
    partition: int
    rows: Array
    """One OUTLOOK."""

    def __post_init__(self) -> None:
        if self.partition < 0 or self.rows.shape != (1,) or not self.rows.dtype.names:
            raise ValueError("an outlook is one row, of one partition")


class Outlooks:
    """The latest outlook of every partition. Partitions in one process share it, and skip Kafka."""

    def __init__(self, partitions: int) -> None:
        self.rows = np.zeros(partitions, OUTLOOK)

    def hear(self, outlook: Outlook) -> None:
        """A process also hears its own outlooks back from Kafka, by when it has newer ones."""
        [row] = conformed(outlook.rows, OUTLOOK)
        if (
            outlook.partition < len(self.rows)
            and row["posted_ms"] > self.rows["posted_ms"][outlook.partition]
        ):
            self.rows[outlook.partition] = row


def new_history() -> Array:
    history = np.zeros(1, HISTORY)
    history["threshold"] = np.inf
    return history


def part_of(history: Array, parts: float) -> Array:
    """The history of one partition, if this traffic were split evenly among `parts` of them."""
    part = conformed(history, HISTORY).copy()
    for counts in ("by_hour", "hourly_payments", "today_alerts"):
        part[counts] = part[counts] / parts
    return part


@inlined
def begin_hour(history: Record, hour: int, keep: float) -> None:
    """`keep` is how much of its earlier days each hour of the day retains."""
    if hour // 24 != history.hour // 24:
        history.today_alerts = 0
    # A gap of more than a day is an outage, not a lull: the hours that it missed keep what they had.
    begun = hour - history.hour if 0 < hour - history.hour <= 24 else 1
    for new in range(hour - begun + 1, hour + 1):
        history.hours[new % 24] = history.hours[new % 24] * keep + 1
        for at in range(BINS):
            history.by_hour[new % 24, at] *= keep
    for ago in range(len(history.hourly_payments) - 1, -1, -1):
        history.hourly_payments[ago] = history.hourly_payments[ago - begun] if ago >= begun else 0
    history.hour, history.hours_begun = hour, history.hours_begun + begun


@kernel
def look_ahead(history: Record, outlook: Record) -> None:
    """Write the outlook that follows from a history."""
    day, now = divmod(history.hour, 24)
    ended = history.hourly_payments[1 : history.hours_begun]
    pace = _pace(history, now, ended[:now])
    for at in range(BINS):
        outlook.whole_day[at] = outlook.rest_of_day[at] = 0
    for hour in range(24):
        one_day = 1 / max(history.hours[hour], 1)
        add_to(outlook.whole_day, history.by_hour[hour], one_day)
        add_to(outlook.rest_of_day, history.by_hour[hour], pace * one_day * (hour > now))
    outlook.days, outlook.usual_day = total(history.hours) / 24, _median_day(ended[now : now + 7 * 24])
    outlook.day, outlook.alerts = day, history.today_alerts


@inlined
def _pace(history: Record, now: int, today: Array) -> float:
    """The payments of today's finished hours, over those that the same hours usually have."""
    expected = 0.0
    for hour in range(now - len(today), now):
        expected += total(history.by_hour[hour]) / max(history.hours[hour], 1)
    return min((total(today) + _FEW_PAYMENTS) / (expected + _FEW_PAYMENTS), _MOST_PACE)


@inlined
def _median_day(hourly: Array) -> float:
    """The upper median of the whole days' totals, or 0 if no day is whole. Sorting would allocate."""
    days, median = len(hourly) // 24, 0.0
    for day in range(days):
        payments, below = total(hourly[24 * day : 24 * day + 24]), 0
        for other in range(days):
            below += total(hourly[24 * other : 24 * other + 24]) < payments
        if below <= days // 2:
            median = max(median, payments)
    return median


@inlined
def total(counts: Array) -> float:
    """numba's own `sum` takes far longer to compile."""
    result = 0.0
    for k in range(len(counts)):
        result += counts[k]
    return result


@inlined
def add_to(histogram: Array, other: Array, times: float) -> None:
    for at in range(BINS):
        histogram[at] += times * other[at]


@inlined
def count(history: Record, outlook: Record, margin: float, alert: bool) -> None:
    at = int(min(max((margin - LOWEST_MARGIN) / BIN_WIDTH, 0), BINS - 1))
    history.by_hour[history.hour % 24, at] += 1
    history.hourly_payments[0] += 1
    history.today_alerts += alert
    outlook.whole_day[at] += 1 / history.hours[history.hour % 24]
    outlook.alerts += alert
