"""Every figure of a backtest. The terminal, the page and `--json` all show these and compute none."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Standing = Literal["ahead", "level", "behind"]
"""How Pehra did against a rival. Level means that the gap is within chance."""


class Rejected(Struct):
    file: str
    rows: int
    first: list[str]
    written_to: str


class InputSummary(Struct):
    name: str
    payments: int
    """How many were scored."""
    first: datetime
    last: datetime
    labels: int
    reports: int
    """Fraud reports that arrived before the file ended."""
    median_delay_ms: int | None
    wait_ms: int
    about_labels: str
    about_truth: str
    currency: str = "INR"
    """The currency of every amount, even of those with "rupees" in their name."""


class Contender(Struct):
    key: Literal["pehra", "yours", "retrained", "frozen"]
    name: str
    about: str
    caught: int
    rupees_caught: float
    recall: float
    rupee_recall: float | None
    precision: float | None
    average_precision: float
    curve: list[tuple[float, float]]
    """Recall and precision, as the threshold falls."""
    recall_by_period: list[float | None]
    pehra_on_frauds: Standing | None = None
    pehra_on_rupees: Standing | None = None


class BlockOutcomes(Struct):
    frauds: int
    fraud_rupees: float
    goods: int
    good_rupees: float


class Comparison(Struct):
    """Covers the graded payments from `first` to `last`."""

    first: datetime
    last: datetime
    payments: int
    frauds: int
    fraud_rupees: float
    alerts: int
    budget: str
    contenders: list[Contender]
    """Pehra comes first."""
    blocks: BlockOutcomes | None


class RuleGrade(Struct):
    """Covers the whole file."""

    name: str
    action: str
    shadow: bool
    reason: str
    hits: int
    frauds: int
    fraud_rupees: float
    precision: float | None
    """The share of its graded hits that were fraud."""
    only_frauds: int | None
    """Those that no other rule, list or score flagged. None for an allow rule, or if no hit is graded."""
    only_rupees: float | None
    model_overlap: float | None
    """The share of its hits whose score was above the review threshold."""


class SegmentGrade(Struct):
    value: str | None
    """None for an empty cell."""
    payments: int
    frauds: int
    alerts: int
    caught: int
    fraud_rupees: float
    rupees_caught: float
    recall: float | None
    precision: float | None


class Breakdown(Struct):
    """Covers the payments of the comparison."""

    field: str
    segments: list[SegmentGrade]
    other_values: int
    others: SegmentGrade | None

    def named(self) -> list[tuple[str, SegmentGrade]]:
        """Each row under its title. A cell's control characters must not reach a terminal."""
        rows = [("(empty)" if one.value is None else _printable(one.value), one) for one in self.segments]
        return [*rows, (f"({self.other_values:,} more)", self.others)] if self.others else rows


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "\N{REPLACEMENT CHARACTER}" for letter in text)


class Band(Struct):
    payments: int
    mean_score: float
    fraud_rate: float


class Calibration(Struct):
    score_over_fraud_rate: float
    log_loss: float
    bands: list[Band]


class Errors(Struct):
    """Each period's error rate, if a score above a half means fraud, and if nothing is ever flagged."""

    served: list[float | None]
    never_flag: list[float | None]


class Regret(Struct):
    payments: int
    penalty: float
    served_loss: float
    hindsight_loss: float
    total: float
    recent: float
    recent_ms: int
    cumulative: list[float]
    by_period: list[float]


class DecisionMap(Struct):
    """One model's decisions."""

    time: datetime
    alert_shares: list[list[float | None]]
    """By band of amount, then by hour."""
    frauds: list[tuple[float, float]]
    """The hour and rupees of some of the frauds before that time."""


class Boundary(Struct):
    drift: datetime | None
    rupee_edges: list[float]
    before: DecisionMap
    after: DecisionMap


class CitedFeature(Struct):
    """A feature that was among the reasons for alerts."""

    feature: str
    example: str
    share_before: float | None
    share_after: float | None
    precision: float


class TopAlert(Struct):
    id: str
    time: datetime
    rupees: float
    score: float
    action: str
    fraud: bool
    reasons: list[str]


class Detail(Struct):
    calibration: Calibration
    errors: Errors
    regret: Regret
    boundary: Boundary
    lessons_split: datetime
    lessons: list[CitedFeature]
    top_alerts: list[TopAlert]


class Conclusion(Struct):
    standing: Standing | Literal["mixed", "alone", "too_thin"]
    headline: str
    text: str


class Findings(Struct, kw_only=True):
    version: int = 1
    verdict: Conclusion
    rejected: list[Rejected]
    warnings: list[str]
    source: InputSummary
    period_ms: int
    periods: list[datetime]
    drifts: list[datetime]
    comparison: Comparison | None
    rules: list[RuleGrade]
    breakdowns: list[Breakdown]
    detail: Detail | None
