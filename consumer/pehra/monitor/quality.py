"""Rolling figures from the trainer's grades."""

import math
from collections.abc import Iterator

from pehra.compiled import Array
from pehra.decisions.rule_grades import RuleGrades
from pehra.model.grades import SCORE_BANDS, Grades


def figures(grades: Grades) -> Iterator[tuple[str, str, float]]:
    """The name, label and value of each gauge. A ratio whose denominator is 0 is left out."""
    sums, total = grades.rolling, grades.total[0]

    def ratio(
        name: str, label: str, cells: Array, top: str, bottom: str, most: float = 1
    ) -> list[tuple[str, str, float]]:
        under = float(cells[bottom].sum())
        # A correction counts in full, though its payment has decayed, so a share can pass 0 or 1.
        return [(name, label, min(max(float(cells[top].sum()) / under, 0), most))] if under > 1e-6 else []

    yield from ratio("rolling_error", "served", sums, "errors", "payments")
    yield from ratio("rolling_error", "never_flag", sums, "frauds", "payments")
    yield from ratio("rolling_log_loss", "", sums, "log_loss", "payments", most=math.inf)
    yield from ratio("rolling_precision", "", sums, "caught", "alerts")
    yield from ratio("rolling_recall", "", sums, "caught", "frauds")
    yield from ratio("rolling_calibration", "", sums, "scores", "frauds", most=math.inf)
    for band, cells in zip(SCORE_BANDS, sums.T, strict=True):
        yield from ratio("band_fraud_rate", f"{band:g}", cells, "frauds", "payments")
        yield from ratio("band_mean_score", f"{band:g}", cells, "scores", "payments")
    for name, field in (("hour_fraud_share", "frauds"), ("hour_score_share", "scores")):
        by_hour = sums[field].sum(axis=1).clip(0)
        for hour, amount in enumerate(by_hour if by_hour.any() else ()):
            yield name, f"{hour:02}", amount / by_hour.sum()
    yield "graded", "good", total["payments"] - total["frauds"]
    yield "graded", "fraud", total["frauds"]
    yield "fraud_rupees", "caught", total["rupees_caught"]
    yield "fraud_rupees", "missed", total["rupees_missed"]


def rule_figures(grades: RuleGrades) -> Iterator[tuple[str, str, float]]:
    for name in grades.names:
        graded, frauds = grades.sums.get(name, (0, 0))
        yield "rule_graded", name, max(graded, 0)
        if graded > 1e-6:
            yield "rule_precision", name, min(max(frauds / graded, 0), 1)
