"""How good the scores were as probabilities: calibration, error and regret."""

from functools import partial

import numpy as np
from scipy.special import logit

from pehra.compiled import Array
from pehra.model.hindsight import best_fixed
from pehra.model.losses import log_loss
from pehra.model.rows import Blocks
from pehra.monitor.regret import PENALTY
from pehra.replay.grading.findings import Band, Calibration, Errors, Regret
from pehra.replay.grading.span import BLOCK_ROWS, GradedSpan, ratios
from pehra.replay.ground_truth import UNGRADED

_RECENT_PERIODS = 7
_TOLERANCE = 1e-6
"""The share of the best loss by which it may be off. Each further digit costs passes over the whole file."""
_BAND_EDGES = (1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6, 0.9)


def calibration(span: GradedSpan) -> Calibration:
    scores, fraud = span.scores, span.fraud
    bands = np.digitize(scores, _BAND_EDGES)
    sums = (np.bincount(bands, values).tolist() for values in (None, scores, fraud))
    return Calibration(
        score_over_fraud_rate=float(scores.sum() / fraud.sum()),
        log_loss=float(_served_losses(scores, fraud).mean()),
        bands=[Band(n, score / n, frauds / n) for n, score, frauds in zip(*sums, strict=True) if n],
    )


def errors(span: GradedSpan) -> Errors:
    """Over the whole file, warm-up included."""
    run, graded, fraud = span.run, span.truth != UNGRADED, span.truth == 1
    wrong = graded & ((run.scores > 0.5) != fraud)
    payments, mistakes, frauds = (run.periods.sums(np.flatnonzero(which)) for which in (graded, wrong, fraud))
    return Errors(ratios(mistakes, payments), ratios(frauds, payments))


def regret(span: GradedSpan) -> Regret:
    """Over every graded payment of the file, warm-up included, with no sampling."""
    run, positions = span.run, np.flatnonzero(span.truth != UNGRADED)
    fraud, inputs = span.truth[positions] == 1, _inputs(span, positions)
    weights, _ = best_fixed(inputs, fraud, None, PENALTY, _rough_weights(span, positions, fraud), _TOLERANCE)
    margins = span.each_block(partial(run.basis.margins, weights), positions)
    hindsight = run.periods.sums(positions, log_loss(margins, fraud))
    served = run.periods.sums(positions, _served_losses(run.scores[positions], fraud))
    by_period = (served - hindsight)[: run.periods.holding(positions[-1]) + 1]
    recent = by_period[-_RECENT_PERIODS:]
    return Regret(
        payments=len(positions),
        penalty=PENALTY,
        served_loss=float(served.sum()),
        hindsight_loss=float(hindsight.sum()),
        total=float(by_period.sum()),
        recent=float(recent.sum()),
        recent_ms=len(recent) * run.periods.length_ms,
        cumulative=by_period.cumsum().tolist(),
        by_period=by_period.tolist(),
    )


def _rough_weights(span: GradedSpan, positions: Array, fraud: Array) -> Array:
    """The answer for a weighted sample. Starting there saves most of the passes over the whole file."""
    chance = np.where(fraud, 1, np.minimum(0.03 + 30 * span.run.scores[positions], 1))
    kept = np.random.default_rng(0).random(len(chance)) < chance
    inputs = _inputs(span, positions[kept])
    return best_fixed(inputs, fraud[kept], 1 / chance[kept], PENALTY, tolerance=_TOLERANCE)[0]


def _served_losses(scores: Array, fraud: Array) -> Array:
    losses: Array = log_loss(logit(scores), fraud)
    return losses


def _inputs(span: GradedSpan, positions: Array) -> Blocks:
    return Blocks(lambda part: span.run.basis.matrix(span.codes[positions[part]]), len(positions), BLOCK_ROWS)
