"""The one place that decides whether a date is wrong. ROUTE stamps each row, and later stages trust it.

A feed that has kept pace with Kafka's timestamps is live, and nothing in it can be later than its arrival.
Simulated and historical feeds run far from those timestamps, so there the rows outvote each other.
"""

import math

import numpy as np
from msgspec import Struct, field

from pehra.compiled import Array, Record, kernel
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS

SKEW_MS = 5 * MINUTE_MS
"""How far the clocks of two sound machines may differ."""

DOUBT_MS = 3 * DAY_MS
"""A leap of over a day is in doubt until this much traffic has followed it."""

_LIVE_AFTER_MS = 10 * MINUTE_MS
_FEW_ROWS, _MANY_ROWS = 32, 1000
_GAP_FADES_BY = 0.95

_STATE = np.dtype(
    [
        ("clock_ms", "<i8"),
        ("arrived_ms", "<i8"),  # of the row that last moved the clock
        ("in_pace_ms", "<i8"),  # how long the clock has kept pace with the arrivals
        ("gap_ms", "<f8"),  # the clock's longest recent step
        ("support", "<i8"),  # rows that have agreed with the clock since it last leapt
        ("ahead", "<i8"),  # rows far ahead of the clock, less the rows since that agreed with it
        ("ahead_ms", "<i8"),  # the earliest of them
        ("behind", "<i8"),  # the same count for rows far behind it
        ("doubt_ms", "<i8"),  # how much more traffic must follow the last leap
        ("before_leap_ms", "<i8"),
    ]
)

STAMP = np.dtype([("time_ms", "<i8"), ("clock_ms", "<i8"), ("clock_in_doubt", "?"), ("late", "?")])


class Timekeeper(Struct):
    """Keeps the time of one partition of an input topic. It reads nothing but that partition's records."""

    state: Array = field(default_factory=lambda: np.zeros(1, _STATE))

    @property
    def clock_ms(self) -> int:
        return int(self.state["clock_ms"][0])

    @property
    def settled_ms(self) -> int:
        """The clock, without a leap that is still in doubt."""
        return int(self.state["before_leap_ms"][0]) if self.state["doubt_ms"][0] else self.clock_ms

    def judge(self, stated_ms: Array, arrived_ms: Array, sorted_by_time: bool = False) -> Array:
        """A STAMP for each row. In a feed that is sorted by time, a row after a gap cannot be a stray."""
        stamps = np.empty(len(stated_ms), STAMP)
        _judge(self.state, np.array(stated_ms), np.array(arrived_ms), sorted_by_time, stamps)
        return stamps

    def stamp(self, payments: Array, sorted_by_time: bool = False) -> None:
        """Fill in the times of PAYMENT rows that are fresh from the parser."""
        payments["stated_ms"] = payments["time_ms"]
        stamps = self.judge(payments["time_ms"], payments["arrived_ms"], sorted_by_time)
        for name in STAMP.names or ():
            payments[name] = stamps[name]


@kernel
def _judge(states: Array, stated_ms: Array, arrived_ms: Array, sorted_by_time: bool, stamps: Array) -> None:
    state = states[0]
    for i, stamp in enumerate(stamps):
        live = state.in_pace_ms >= _LIVE_AFTER_MS and arrived_ms[i] > 0
        time_ms = arrived_ms[i] if live and stated_ms[i] > arrived_ms[i] + SKEW_MS else stated_ms[i]
        lead_ms = time_ms - state.clock_ms
        if lead_ms > max(SKEW_MS, 4 * state.gap_ms) or not state.clock_ms:
            # A gap that Kafka's timestamps show too is a real pause in the traffic.
            pause_ms = lead_ms if sorted_by_time or live else max(arrived_ms[i] - state.arrived_ms, 0)
            far_ms = max(DAY_MS, 16 * state.gap_ms)
            _vote_ahead(state, time_ms, arrived_ms[i], pause_ms, far_ms)
            if state.ahead and lead_ms - pause_ms > far_ms and state.support >= _FEW_ROWS:
                time_ms = state.clock_ms
        elif lead_ms < -DAY_MS / 2 and not live:
            _vote_behind(state, time_ms, arrived_ms[i])
        else:
            _agree(state, time_ms, arrived_ms[i])
        stamp.time_ms, stamp.clock_ms = time_ms, state.clock_ms
        stamp.clock_in_doubt = not live and (state.doubt_ms > 0 or state.support < _FEW_ROWS)
        stamp.late = time_ms < state.clock_ms - max(HOUR_MS, 4 * state.gap_ms) and not stamp.clock_in_doubt


@kernel
def _agree(state: Record, time_ms: int, arrived_ms: int) -> None:
    state.support = min(state.support + 1, _MANY_ROWS)
    state.ahead, state.behind = max(state.ahead - 1, 0), max(state.behind - 1, 0)
    state.gap_ms *= _GAP_FADES_BY
    if time_ms > state.clock_ms:
        _move(state, time_ms, arrived_ms)


@kernel
def _vote_ahead(state: Record, time_ms: int, arrived_ms: int, pause_ms: int, far_ms: float) -> None:
    """The further the leap, the more rows it takes: two for minutes, ten for a day, forty for a month."""
    state.ahead_ms = min(state.ahead_ms, time_ms) if state.ahead else time_ms
    state.ahead += 1
    unexplained_ms = max(state.ahead_ms - state.clock_ms - pause_ms, 0)
    if state.ahead >= min(2 + int(8 * math.log2(1 + unexplained_ms / far_ms)), state.support + 1):
        _leap(state, state.ahead_ms, arrived_ms)


@kernel
def _vote_behind(state: Record, time_ms: int, arrived_ms: int) -> None:
    """If a run of wrong dates did carry the clock off, as many right ones bring it back."""
    state.behind += 1
    if state.behind > state.support:
        _leap(state, time_ms, arrived_ms)


@kernel
def _leap(state: Record, time_ms: int, arrived_ms: int) -> None:
    from_ms, was_in_doubt = state.clock_ms, state.doubt_ms > 0
    _move(state, time_ms, arrived_ms)
    state.ahead = state.behind = 0
    if from_ms and not -DAY_MS / 2 <= time_ms - from_ms <= DAY_MS:
        state.support = 0
        state.before_leap_ms = min(state.before_leap_ms if was_in_doubt else from_ms, time_ms)
        # A later leap does not prolong the doubt, or a feed that comes once a week would never settle.
        state.doubt_ms = state.doubt_ms if was_in_doubt else DOUBT_MS


@kernel
def _move(state: Record, time_ms: int, arrived_ms: int) -> None:
    step_ms = max(time_ms - state.clock_ms, 0) if state.clock_ms else 0
    state.gap_ms = max(state.gap_ms, min(step_ms, max(DAY_MS, 4 * state.gap_ms)))
    state.doubt_ms = max(state.doubt_ms - min(step_ms, DAY_MS), 0)
    was_in_pace = state.arrived_ms and -DAY_MS < state.clock_ms - state.arrived_ms <= SKEW_MS
    if was_in_pace and -DAY_MS < time_ms - arrived_ms <= SKEW_MS:
        state.in_pace_ms += max(arrived_ms - state.arrived_ms, 0)
    state.clock_ms, state.arrived_ms = time_ms, arrived_ms
