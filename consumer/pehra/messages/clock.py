"""The payments' own time. A few wrongly dated payments cannot move it, and a run of them deletes nothing."""

import math

import numpy as np
from msgspec import Struct, field

from pehra.compiled import Array, Record, kernel
from pehra.messages.events import UNKNOWN
from pehra.units import DAY_MS, HOUR_MS

MAX_LAG_PAYMENTS = 256
"""After this many payments, the clock has followed any real jump in time."""

LOST_AFTER_PAYMENTS = 3000
_LOST_BY_MS = 12 * HOUR_MS
_BACKLOG_LOST_BY_MS = 60 * DAY_MS
"""In a backlog, one partition may rightly be read weeks behind another."""

DOUBT_MS = 3 * DAY_MS
"""A leap of over a day is believed after one to two such periods of further traffic."""

_WORKS = np.dtype(
    [
        ("now_ms", "<i8"),
        ("last_two_ms", "<i8", 2),
        ("run", "<i8"),  # payments that are later than now, less those that are earlier
        ("run_ms", "<i8"),  # the earliest of them
        ("behind", "<i8"),  # payments in a row that are far earlier than now
        ("period_ms", "<i8"),  # how much of this period of doubt has gone by
        ("new_leaps_ms", "<i8"),  # in this period
        ("old_leaps_ms", "<i8"),  # in the one before
    ]
)


class Clock(Struct):
    """Moves to the earliest time in a run of later payments. A longer jump needs a longer run."""

    works: Array = field(default_factory=lambda: np.zeros(1, _WORKS))

    @property
    def now_ms(self) -> int:
        return int(self.works["now_ms"][0])

    @property
    def sure_ms(self) -> int:
        """The time without the leaps that may yet prove to be wrong dates. Whatever deletes goes by this."""
        [works] = self.works
        return int(works["now_ms"] - works["new_leaps_ms"] - works["old_leaps_ms"])

    @property
    def future_ms(self) -> int:
        """A payment that the clock has had its chance to follow is wrongly dated if it is later than this."""
        return self.now_ms + DAY_MS

    def advance(self, times_ms: Array, late: Array | bool = False) -> Array:
        """Take in payment times, and whether each was scored late. Returns the clock after each."""
        return _advance(self.works, np.array(times_ms), np.full(len(times_ms), late))

    def hours_at(self, examples: Array) -> Array:
        """The hour since the epoch at each example. Only payments that have their turn move the clock."""
        return _hours_at(self.works, examples)


@kernel
def _advance(works: Array, times_ms: Array, late: Array) -> Array:
    readings = np.empty(len(times_ms), np.int64)
    for i in range(len(times_ms)):
        _tick(works[0], times_ms[i], late[i])
        readings[i] = works[0].now_ms
    return readings


@kernel
def _hours_at(works: Array, examples: Array) -> Array:
    hours = np.empty(len(examples), np.int64)
    for i, example in enumerate(examples):
        if example.updates_weights and example.was == UNKNOWN:
            _tick(works[0], example.payment.time_ms, example.payment.late)
        hours[i] = works[0].now_ms // HOUR_MS
    return hours


@kernel
def _tick(clock: Record, dated_ms: int, late: bool) -> None:
    # The median of the last three, so that a lone wrong date spoils no run.
    a, b = clock.last_two_ms[0], clock.last_two_ms[1]
    time_ms = max(min(a, b), min(max(a, b), dated_ms))
    clock.last_two_ms[0], clock.last_two_ms[1] = b, dated_ms

    if time_ms > clock.now_ms:
        clock.run_ms = min(clock.run_ms, time_ms) if clock.run else time_ms
        clock.run += 1
        step_ms = clock.run_ms - clock.now_ms if clock.now_ms else 0
        if clock.run >= 2 + int(8 * math.log2(1 + step_ms / DAY_MS)):
            clock.now_ms, clock.run = clock.run_ms, 0
            _doubt(clock, step_ms)
    elif time_ms < clock.now_ms:
        clock.run = max(clock.run - 1, 0)

    # If a stretch of wrong dates did carry the clock off, the right ones bring it back.
    lost = time_ms < clock.now_ms - (_BACKLOG_LOST_BY_MS if late else _LOST_BY_MS)
    clock.behind = clock.behind + 1 if lost else 0
    if clock.behind == LOST_AFTER_PAYMENTS:
        clock.new_leaps_ms = max(clock.new_leaps_ms + clock.old_leaps_ms - (clock.now_ms - time_ms), 0)
        clock.now_ms, clock.run, clock.behind, clock.old_leaps_ms = time_ms, 0, 0, 0


@kernel
def _doubt(clock: Record, step_ms: int) -> None:
    clock.period_ms += min(step_ms, DAY_MS)
    if clock.period_ms >= DOUBT_MS:
        clock.period_ms, clock.old_leaps_ms, clock.new_leaps_ms = 0, clock.new_leaps_ms, 0
    if step_ms > DAY_MS:
        clock.new_leaps_ms += step_ms
