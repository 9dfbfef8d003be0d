"""The reports and good payments of one payer, payee or device, and how a change of verdict updates them.

A row keeps the times of its latest frauds and good payments, not a running streak. So labels may come
in any order, and a reversal takes out exactly what its report put in.
"""

import math

import numpy as np

from pehra.compiled import Array, Record, inlined, kernel
from pehra.messages.events import FRAUD, GOOD
from pehra.units import DAY_MS, SECOND_MS

MEMORY_S = 14 * DAY_MS // SECOND_MS
"""The time constant of the decayed counts."""

REPUTATION = np.dtype(
    [
        ("key", "<u8"),
        ("reports", "<u4"),  # those that stand; a row with none is dropped
        ("as_of_s", "<u4"),  # the time to which the next two are decayed
        ("frauds", "<f4"),
        ("goods", "<f4"),
        ("goods_from_s", "<u4"),  # the earliest good payment that was counted as it first matured
        ("delay_s", "<u4"),  # how long the latest report took to come
        ("spilt_s", "<u4"),  # when the latest streak began, if its first fraud no longer fits in fraud_s
        ("fraud_s", "<u4", 12),  # payment times, latest first, then zeros
        ("fraud_surprise", "i1", 12),  # each one's amount over its payer's usual, from `pack_ratio`
        ("good_s", "<u4", 16),  # likewise latest first
    ]
)

_STEPS_A_DOUBLING = 8


@inlined
def pack_ratio(ratio: float) -> float:
    """A ratio as a whole number that fits a byte. A missing one counts as 1."""
    steps = _STEPS_A_DOUBLING * math.log2(ratio)
    return 0.0 if math.isnan(steps) else min(max(np.rint(steps), -127.0), 127.0)


@inlined
def unpack_ratio(steps: float) -> float:
    return float(2 ** (steps / _STEPS_A_DOUBLING))


@kernel
def apply_example(row: Record, example: Record, time_s: int) -> bool:
    """Update the row with a change of verdict. Returns False if the row stays as it was."""
    if not example.updates_reputation:
        # A key has no row until its first report, so good payments that were learnt before then were not
        # counted. They are counted later, when they mature for the patient member.
        for_patient = example.now == GOOD and not example.updates_weights
        missed: bool = for_patient and row.reports > 0 and time_s < row.goods_from_s
        if missed:
            _add_good(row, time_s)
        return missed
    if example.now == FRAUD:
        _add_fraud(row, time_s, example.payment.surprise)
        row.delay_s = max(example.label_ms // SECOND_MS - time_s, 0)
    if row.reports and example.was == GOOD:
        _remove_good(row, time_s)
    if row.reports and example.now == GOOD:
        _add_good(row, time_s)
        row.goods_from_s = min(row.goods_from_s, time_s)
    if row.reports and example.was == FRAUD:
        _remove_fraud(row, time_s)
    return True


@kernel
def has_report(row: Record, time_s: int) -> bool:
    """Whether a fraud at this time was reported. If older ones have left the list, it may be one of those."""
    listed = np.count_nonzero(row.fraud_s)
    overflowed = row.reports > listed and (not listed or time_s < row.fraud_s[listed - 1])
    return bool(row.reports and (overflowed or (row.fraud_s == time_s).any()))


@kernel
def _add_fraud(row: Record, time_s: int, over_usual: int) -> None:
    if not row.reports:  # a reversal earlier in the batch may have left its counts behind
        row.as_of_s = row.frauds = row.goods = row.fraud_s[:] = row.fraud_surprise[:] = row.good_s[:] = 0
        row.goods_from_s, row.spilt_s = 2**32 - 1, 0
    row.reports += 1
    weight = _decay_to(row, time_s)  # first, since `+=` would read the count before it decays
    row.frauds += weight
    # The fraud that leaves the list begins the streak, unless it continues one that left before it.
    oldest_s = min(row.fraud_s[-1], time_s)
    if not row.spilt_s or goods_after(row, row.spilt_s) > goods_after(row, oldest_s):
        row.spilt_s = oldest_s
    at = _insert(row.fraud_s, time_s)
    for k in range(len(row.fraud_s) - 1, at - 1, -1):
        row.fraud_surprise[k] = row.fraud_surprise[k - 1] if k > at else over_usual


@kernel
def _remove_fraud(row: Record, time_s: int) -> None:
    row.reports -= 1
    weight = _decay_to(row, time_s)
    row.frauds = max(row.frauds - weight, 0)
    row.spilt_s *= row.spilt_s != time_s
    for k in range(_remove(row.fraud_s, time_s), len(row.fraud_s) - 1):
        row.fraud_surprise[k] = row.fraud_surprise[k + 1]


@kernel
def _add_good(row: Record, time_s: int) -> None:
    weight = _decay_to(row, time_s)
    row.goods += weight
    _insert(row.good_s, time_s)


@kernel
def _remove_good(row: Record, time_s: int) -> None:
    if _remove(row.good_s, time_s) < len(row.good_s) or time_s >= row.goods_from_s:
        weight = _decay_to(row, time_s)
        row.goods = max(row.goods - weight, 0)


@kernel
def _decay_to(row: Record, time_s: int) -> float:
    """Decay the row's counts up to this time if it is later. Returns what an event of this time adds."""
    if time_s > row.as_of_s:
        keep = math.exp((row.as_of_s - time_s) / MEMORY_S)
        row.frauds *= keep
        row.goods *= keep
        row.as_of_s = time_s
    return math.exp((time_s - row.as_of_s) / MEMORY_S)


@kernel
def _insert(times: Array, time_s: int) -> int:
    """Insert into a latest-first list, pushing out the oldest. Returns the place; the length if too old."""
    at = len(times)
    while at and times[at - 1] < time_s:
        at -= 1
        if at + 1 < len(times):
            times[at + 1] = times[at]
        times[at] = time_s
    return at


@kernel
def _remove(times: Array, time_s: int) -> int:
    """Remove from a latest-first list. Returns the place, or the length if it was not there."""
    for at in range(len(times)):
        if times[at] == time_s:
            for k in range(at, len(times)):
                times[k] = times[k + 1] if k + 1 < len(times) else 0
            return at
    return len(times)


@inlined
def goods_after(row: Record, time_s: int) -> int:
    count = 0
    while count < len(row.good_s) and row.good_s[count] > time_s:
        count += 1
    return count
