"""What Pehra is compared with. Each rival gives a score for each payment of the span."""

import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from pehra.compiled import Array
from pehra.messages.events import FRAUD, GOOD, UNKNOWN
from pehra.replay.grading.span import GradedSpan, moment
from pehra.replay.grading.trees import BoostedTrees
from pehra.replay.periods import Periods
from pehra.replay.run import OnProgress
from pehra.replay.words import duration
from pehra.units import DAY_MS, HOUR_MS

_MOST_FITS = 35
_TRAINING_WINDOW_MS = 56 * DAY_MS
_TRAINING_ROWS = 20_000
"""About how many good payments a fit sees, and at most how many frauds."""


class Rival(NamedTuple):
    key: Literal["pehra", "yours", "retrained", "frozen"]
    name: str
    about: str
    scores: Array


def rivals(span: GradedSpan, progress: OnProgress) -> Iterator[Rival]:
    if span.run.payments.their_score is not None:
        scores = np.nan_to_num(span.run.payments.their_score[span.positions], nan=-np.inf)
        about = "The score column of the file. Higher means riskier, and an empty cell ranks last."
        yield Rival("yours", "your current score", about, scores)
    if span.run.codes is not None:
        yield _retrained(span, progress)
        yield _frozen(span)


def _frozen(span: GradedSpan) -> Rival:
    run = span.run
    committee, day = run.committees[span.first_period], moment(run, run.periods.starts_ms[span.first_period])
    about = (
        f"Pehra's own weights of {day.day} {day:%B %Y}, never updated. Its reputations still follow reports."
    )
    scores = span.each_block(committee.margins, span.positions)
    return Rival("frozen", "a frozen model", about, scores)


def _retrained(span: GradedSpan, progress: OnProgress) -> Rival:
    periods = span.run.periods
    every = _periods_between_fits(periods.length_ms, len(periods.starts) - span.first_period)
    fits = range(span.first_period, len(periods.starts), every)
    served = np.split(span.positions, span.positions.searchsorted(periods.starts[fits[1:]]))
    scores = []
    for done, (period, positions) in enumerate(zip(fits, served, strict=True)):
        progress("Retraining the rival", done / len(fits))
        if len(positions):
            scores.append(span.each_block(_fit(span, int(periods.starts[period])), positions))
    every_ms = every * periods.length_ms
    often = {HOUR_MS: "hourly", DAY_MS: "nightly", 7 * DAY_MS: "weekly"}.get(every_ms)
    about = (
        "Gradient-boosted trees (scikit-learn) on Pehra's features, fitted afresh to the last eight weeks "
        "with only the labels that had arrived."
    )
    name = f"a model retrained {often or f'every {duration(every_ms)}'}"
    return Rival("retrained", name, about, np.concatenate(scores))


def _periods_between_fits(length_ms: int, periods: int) -> int:
    every = math.ceil(periods / _MOST_FITS)
    return 7 * math.ceil(every / 7) if length_ms == DAY_MS and every > 1 else every


def _fit(span: GradedSpan, now: int) -> Callable[[Array], Array]:
    positions, fraud, weights = training_set(span, now)
    if fraud.all() or not fraud.any():
        return lambda codes: np.zeros(len(codes))
    return BoostedTrees(span.codes[positions], fraud, weights).margins


def _training_window_ms(periods: Periods, now: int) -> int:
    """Periods with no payments do not count, or after a long gap the rival would have nothing to fit."""
    period = int(periods.holding(np.array(now)))
    earliest = max(period - _TRAINING_WINDOW_MS // periods.length_ms, 0)
    return max(_TRAINING_WINDOW_MS, int(periods.starts_ms[period] - periods.starts_ms[earliest]))


def training_set(span: GradedSpan, now: int) -> tuple[Array, Array, Array]:
    """Positions, labels and weights, as a careful team would have chosen them on reaching position `now`.

    Silence counts as good only after the usual delay of a report. Good payments that looked risky are
    likelier to be kept, and each that is kept stands for those left out.
    """
    run, times_ms = span.run, span.run.payments.time_ms
    first = times_ms.searchsorted(times_ms[now] - _training_window_ms(run.periods, now))
    verdicts, scores = run.feed.verdicts(times_ms[now])[first:now], run.scores[first:now]
    ripe_ms = times_ms[now] - max(run.settings.labels.wait_ms, run.feed.delay_ms(0.5) or 0)
    good = (verdicts == GOOD) | ((verdicts == UNKNOWN) & (times_ms[first:now] < ripe_ms))
    fraud = verdicts == FRAUD
    interest = np.nan_to_num(np.where(good, 0.05 + 10 * scores, 0))
    chance = np.where(fraud & ~np.isnan(scores), 1 / max(fraud.sum(), 1), interest / (interest.sum() or 1))
    chance = np.minimum(_TRAINING_ROWS * chance, 1)
    kept = np.flatnonzero(run.payments.id_hashes[first:now, 1] / 2.0**64 < chance)
    return first + kept, fraud[kept], 1 / chance[kept]
