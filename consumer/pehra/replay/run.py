"""Runs a backtest, and keeps what grading needs of it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pehra.compiled import Array
from pehra.decisions.blocking import let_through
from pehra.decisions.rules import Rules
from pehra.messages.outgoing import Reason
from pehra.model.basis import Basis
from pehra.model.committee import Committee
from pehra.replay.backtest import ScoredTick, play
from pehra.replay.codes_file import CodesFile
from pehra.replay.feed import Feed
from pehra.replay.files import PaymentFile
from pehra.replay.inputs import InputsFile
from pehra.replay.periods import Periods
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.fold import Count

OnProgress = Callable[[str, float], None]
"""Is told what is being done, and the share of it that is done."""


def no_progress(doing: str, share: float) -> None:
    """An OnProgress that shows nothing."""


@dataclass
class Run:
    """Its arrays have a row for each payment of the file."""

    settings: Settings
    feed: Feed
    periods: Periods
    basis: Basis
    rules: Rules
    scores: Array
    """NaN for a repeat, which is not scored."""
    actions: Array
    warm: Array
    codes: CodesFile | None
    """The features as scored, if they were asked for."""
    reasons: dict[int, list[Reason]] = field(default_factory=dict)
    committees: list[Committee] = field(default_factory=list)
    """As served when each period began, and then when the file ended."""
    rule_hits: list[tuple[Array, Array]] = field(default_factory=list)
    """The positions and SCORED rows of the payments that matched any rule."""
    drifts: list[int] = field(default_factory=list)
    """The position that had been reached at each drift alarm."""
    counts: Counter[Count] = field(default_factory=Counter)

    @property
    def payments(self) -> PaymentFile:
        return self.feed.payments

    @property
    def repeats(self) -> Array:
        """The positions of the rows that repeat an earlier payment."""
        return np.flatnonzero(np.isnan(self.scores))


def run_backtest(
    pipeline: Pipeline,
    feed: Feed,
    settings: Settings,
    keep_features: bool,
    progress: OnProgress = no_progress,
    inputs: InputsFile | None = None,
) -> Run:
    count, basis = len(feed.payments), pipeline.basis
    run = Run(
        settings,
        feed,
        Periods.of(feed.payments.time_ms, settings.timezone),
        basis,
        pipeline.serving_state.rules,
        scores=np.full(count, np.nan),
        actions=np.zeros(count, np.uint8),
        warm=np.zeros(count, bool),
        codes=CodesFile(len(basis.names)) if keep_features else None,
    )
    for tick in play(pipeline, feed):
        if len(tick.positions):
            _keep_scores(run, tick)
            _keep_model(run, pipeline, int(tick.positions[-1]))
            progress("Replaying", tick.positions[-1] / count)
        if inputs and tick.scores.inputs is not None:
            inputs.add(tick.scores.ids, tick.scores.inputs)
        if settings.blocking.enabled:
            for scored in tick.scored:  # these payments did go through, so each can be reported
                let_through(scored.rows)
    if inputs:
        inputs.flush()
    _keep_model(run, pipeline, count - 1)
    run.committees.append(pipeline.serving_state.committee)
    run.counts = pipeline.counts.copy()
    return run


def _keep_scores(run: Run, tick: ScoredTick) -> None:
    positions, block = tick.positions, tick.scores
    run.scores[positions] = block.scores
    run.actions[positions], run.warm[positions] = block.rows["action"], block.rows["warm"]
    run.reasons.update((int(positions[i]), reasons) for i, reasons in block.reasons.items())
    if run.rules:
        hit = block.rows["rule_set"].nonzero()[0]
        run.rule_hits.append((positions[hit], block.rows.take(hit)))
    if run.codes is not None:
        run.codes[positions] = np.concatenate([scored.codes for scored in tick.scored])


def _keep_model(run: Run, pipeline: Pipeline, reached: int) -> None:
    while len(run.committees) < run.periods.starts.searchsorted(reached, "right"):
        run.committees.append(pipeline.serving_state.committee)
    run.drifts += [reached] * (int(pipeline.trainer.status()["drift_events"]) - len(run.drifts))
