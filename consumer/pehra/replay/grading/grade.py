"""Gathers the findings."""

from collections.abc import Sequence

import numpy as np

from pehra.replay.grading.caveats import caveats
from pehra.replay.grading.comparison import compare
from pehra.replay.grading.findings import Detail, Findings, InputSummary, Rejected
from pehra.replay.grading.rivals import rivals
from pehra.replay.grading.rules import grade_rules
from pehra.replay.grading.segments import break_down
from pehra.replay.grading.span import GradedSpan, choose_span, moment, moment_of
from pehra.replay.grading.verdict import give_verdict
from pehra.replay.ground_truth import UNGRADED, GroundTruth
from pehra.replay.run import OnProgress, Run, no_progress


def grade(
    run: Run,
    truth: GroundTruth,
    name: str,
    rejected: Sequence[Rejected] = (),
    progress: OnProgress = no_progress,
) -> Findings:
    """A run that kept no features gets no detail, and no rival but the user's own score."""
    fraud = np.where(np.isnan(run.scores), np.int8(UNGRADED), truth.fraud)
    span = choose_span(run, fraud)
    comparison = compare(span, rivals(span, progress)) if span else None
    source = _source(run, truth, name)
    return Findings(
        verdict=give_verdict(run.feed, source, comparison),
        rejected=list(rejected),
        warnings=caveats(run, source, comparison),
        source=source,
        period_ms=run.periods.length_ms,
        periods=[moment(run, start_ms) for start_ms in run.periods.starts_ms],
        drifts=[moment_of(run, position) for position in run.drifts],
        comparison=comparison,
        rules=grade_rules(run, fraud),
        breakdowns=[break_down(span, field) for field in run.payments.texts] if span else [],
        detail=_detail(span, progress) if span and run.codes is not None else None,
    )


def _source(run: Run, truth: GroundTruth, name: str) -> InputSummary:
    return InputSummary(
        name=name,
        payments=int(np.isfinite(run.scores).sum()),
        first=moment_of(run, 0),
        last=moment_of(run, -1),
        labels=len(run.feed.time_ms),
        reports=run.feed.reports_by(run.payments.time_ms[-1]),
        median_delay_ms=run.feed.delay_ms(0.5),
        wait_ms=run.settings.labels.wait_ms,
        about_labels=run.feed.about,
        about_truth=truth.about,
        currency=run.payments.currency,
    )


def _detail(span: GradedSpan, progress: OnProgress) -> Detail:
    from pehra.replay.grading import explanations, losses  # SciPy is slow to import

    progress("Solving for regret", 0)
    return Detail(
        calibration=losses.calibration(span),
        errors=losses.errors(span),
        regret=losses.regret(span),
        boundary=explanations.boundary(span),
        lessons_split=moment_of(span.run, explanations.turning_point(span)),
        lessons=explanations.cited_features(span),
        top_alerts=explanations.top_alerts(span),
    )
