"""What a report history says of its payer, payee or device at a given time, for the features."""

import math

import numpy as np

from pehra.compiled import Record, inlined
from pehra.features.report_history import MEMORY_S, goods_after, unpack_ratio
from pehra.units import DAY_MS, SECOND_MS

_DAY_S = DAY_MS // SECOND_MS
_SLACK_S = 3600
"""A report is taken to be on its way for as long as the latest one took, and this much more."""

STANDING = np.dtype(
    [
        ("reports", "<f8"),
        ("frauds", "<f8"),  # the reports, decayed
        ("fraud_share", "<f8"),
        ("streak", "<f8"),  # how many of the latest frauds have no good payment between them
        ("streak_days", "<f8"),  # since the first of those
        ("quiet_days", "<f8"),  # since the last
        ("goods_since", "<f8"),  # good payments since the last
        ("streak_over_usual", "<f8"),  # the streak's amounts over their payers' usual, as a geometric mean
    ]
)


@inlined
def summarise(row: Record, now_s: int, standing: Record) -> None:
    """Write the STANDING of a REPUTATION row."""
    goods_since = goods_after(row, row.fraud_s[0])
    good_before_s = row.good_s[goods_since] if goods_since < len(row.good_s) else 0
    streak, over_usual = 1, int(row.fraud_surprise[0])
    while streak < len(row.fraud_s) and row.fraud_s[streak] > good_before_s:
        over_usual += row.fraud_surprise[streak]
        streak += 1
    began_s = (
        row.spilt_s if streak == len(row.fraud_s) and row.spilt_s > good_before_s else row.fraud_s[streak - 1]
    )
    if goods_since < len(row.good_s):  # leave out payments whose reports could still be on their way
        goods_since -= min(goods_after(row, now_s - row.delay_s - _SLACK_S), goods_since)

    standing.reports = row.reports
    standing.frauds = row.frauds * math.exp(min(row.as_of_s - now_s, 0) / MEMORY_S)
    standing.fraud_share = row.frauds / (row.frauds + row.goods + 1e-9)
    standing.streak = streak
    standing.streak_days = max(now_s - began_s, 0) / _DAY_S
    standing.quiet_days = max(now_s - row.fraud_s[0], 0) / _DAY_S
    standing.goods_since = goods_since
    standing.streak_over_usual = unpack_ratio(over_usual / streak)
