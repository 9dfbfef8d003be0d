"""Pehra beside its rivals, with the same number of alerts on the same payments."""

from collections.abc import Iterable

import numpy as np

from pehra.compiled import Array
from pehra.messages.internal import BLOCK
from pehra.replay.grading.alerts import as_many_alerts
from pehra.replay.grading.findings import BlockOutcomes, Comparison, Contender, Standing
from pehra.replay.grading.rivals import Rival
from pehra.replay.grading.span import GradedSpan, moment_of, ratios
from pehra.replay.words import percent
from pehra.settings.decisions import Decisions

_CURVE_POINTS = 200
_STANDARD_ERRORS = 2


def compare(span: GradedSpan, rivals: Iterable[Rival]) -> Comparison:
    run = span.run
    pehra = Rival("pehra", "Pehra", "Learns from each label as it arrives.", span.scores)
    contenders = [_graded(span, pehra, span.alerts)]
    for rival in rivals:
        alerts = as_many_alerts(span, rival.scores)
        contender = _graded(span, rival, alerts)
        lead = (span.alerts.astype(np.int8) - alerts)[span.fraud]
        contender.pehra_on_frauds = _standing(span, lead)
        contender.pehra_on_rupees = _standing(span, lead * span.rupees[span.fraud])
        contenders.append(contender)
    return Comparison(
        first=moment_of(run, span.positions[0]),
        last=moment_of(run, span.positions[-1]),
        payments=len(span.positions),
        frauds=int(span.fraud.sum()),
        fraud_rupees=_rupees(span, span.fraud),
        alerts=int(span.alerts.sum()),
        budget=_budget(run.settings.decisions),
        contenders=contenders,
        blocks=_blocks(span) if run.settings.blocking.enabled else None,
    )


def precision_recall(scores: Array, fraud: Array) -> tuple[Array, Array]:
    """At each score that a fraud has, from the highest down. Tied payments are flagged together."""
    thresholds, frauds = np.unique(scores[fraud], return_counts=True)
    flagged = len(scores) - np.sort(scores).searchsorted(thresholds)
    caught = frauds[::-1].cumsum()
    return caught / flagged[::-1], caught / caught[-1]


def _graded(span: GradedSpan, rival: Rival, alerts: Array) -> Contender:
    caught, periods = alerts & span.fraud, span.run.periods
    precision, recall = precision_recall(rival.scores, span.fraud)
    shown = np.unique(recall.searchsorted(np.linspace(0, 1, _CURVE_POINTS)))
    fraud_rupees = _rupees(span, span.fraud)
    return Contender(
        rival.key,
        rival.name,
        rival.about,
        caught=int(caught.sum()),
        rupees_caught=_rupees(span, caught),
        recall=float(caught.sum() / span.fraud.sum()),
        rupee_recall=_rupees(span, caught) / fraud_rupees if fraud_rupees else None,
        precision=float(caught.sum() / alerts.sum()) if alerts.any() else None,
        average_precision=float(np.diff(recall, prepend=0) @ precision),
        curve=list(zip(recall[shown].tolist(), precision[shown].tolist(), strict=True)),
        recall_by_period=ratios(
            periods.sums(span.positions[caught]), periods.sums(span.positions[span.fraud])
        ),
    )


def _standing(span: GradedSpan, lead: Array) -> Standing:
    """From Pehra's lead on each fraud. Frauds come in bursts, so the spread between periods counts too."""
    by_period = span.run.periods.sums(span.positions[span.fraud], lead)[span.first_period :]
    variance = max(np.square(lead, dtype=float).sum(), len(by_period) * by_period.var())
    if abs(by_period.sum()) <= _STANDARD_ERRORS * variance**0.5:
        return "level"
    return "ahead" if by_period.sum() > 0 else "behind"


def _blocks(span: GradedSpan) -> BlockOutcomes:
    blocked = span.run.actions[span.positions] == BLOCK
    frauds, goods = blocked & span.fraud, blocked & ~span.fraud
    return BlockOutcomes(int(frauds.sum()), _rupees(span, frauds), int(goods.sum()), _rupees(span, goods))


def _rupees(span: GradedSpan, which: Array) -> float:
    return round(float(span.rupees[which].sum()), 2)


def _budget(decisions: Decisions) -> str:
    if decisions.threshold:
        return f"every score above {decisions.threshold:g}"
    if decisions.alerts_per_day:
        return f"{decisions.alerts_per_day:,} alerts a day"
    return f"{percent(decisions.budget)} of a usual day's payments"
