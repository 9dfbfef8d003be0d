"""The comparison's payments, broken down by the values of a column."""

import polars as pl

from pehra.replay.grading.findings import Breakdown, SegmentGrade
from pehra.replay.grading.span import GradedSpan

MOST_SEGMENTS = 30
"""The values with most payments get a row each, and the rest share one."""


def break_down(span: GradedSpan, field: str) -> Breakdown:
    value, fraud, alert, rupees = map(pl.col, ("value", "fraud", "alert", "rupees"))
    text = span.run.payments.texts[field].gather(span.positions).cast(pl.String)
    frame = pl.DataFrame({"value": text, "fraud": span.fraud, "alert": span.alerts, "rupees": span.rupees})
    sums = (
        frame.group_by(value)
        .agg(
            payments=pl.len(),
            frauds=fraud.sum(),
            alerts=alert.sum(),
            caught=(fraud & alert).sum(),
            fraud_rupees=rupees.filter(fraud).sum(),
            rupees_caught=rupees.filter(fraud & alert).sum(),
        )
        .sort("payments", "value", descending=[True, False])
    )
    shown, rest = sums.head(MOST_SEGMENTS), sums.slice(MOST_SEGMENTS).drop("value")
    others = _segment(None, **rest.sum().row(0, named=True)) if len(rest) else None
    return Breakdown(field, [_segment(**row) for row in shown.iter_rows(named=True)], len(rest), others)


def _segment(
    value: str | None,
    payments: int,
    frauds: int,
    alerts: int,
    caught: int,
    fraud_rupees: float,
    rupees_caught: float,
) -> SegmentGrade:
    return SegmentGrade(
        value,
        payments,
        frauds,
        alerts,
        caught,
        round(fraud_rupees, 2),
        round(rupees_caught, 2),
        recall=caught / frauds if frauds else None,
        precision=caught / alerts if alerts else None,
    )
