"""The payments on which all contenders are compared."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from pehra.compiled import Array
from pehra.messages.internal import ALLOW
from pehra.replay.codes_file import CodesFile
from pehra.replay.ground_truth import UNGRADED
from pehra.replay.run import Run

BLOCK_ROWS = 50_000
_LEARNING_SHARE = 0.25


@dataclass(frozen=True)
class GradedSpan:
    run: Run
    truth: Array
    """For each payment of the file. The other arrays have a row for each payment of the span."""
    first_period: int
    positions: Array

    @cached_property
    def fraud(self) -> Array:
        fraud: Array = self.truth[self.positions] == 1
        return fraud

    @cached_property
    def alerts(self) -> Array:
        alerts: Array = self.run.actions[self.positions] != ALLOW
        return alerts

    @cached_property
    def rupees(self) -> Array:
        return self.run.payments.amount_paise[self.positions] / 100

    @cached_property
    def scores(self) -> Array:
        return self.run.scores.take(self.positions)

    @property
    def codes(self) -> CodesFile:
        """For each payment of the file."""
        assert self.run.codes is not None
        return self.run.codes

    def each_block(self, compute: Callable[[Array], Array], positions: Array) -> Array:
        """A result for each of these payments, from the codes of a few at a time."""
        blocks = np.split(positions, range(BLOCK_ROWS, len(positions), BLOCK_ROWS))
        return np.concatenate([compute(self.codes[block]) for block in blocks])


def choose_span(run: Run, truth: Array) -> GradedSpan | None:
    """Skips Pehra's warm-up and a quarter of the rest, so that every rival has had data to learn from."""
    graded = (truth != UNGRADED) & comparable(run)
    usable = np.flatnonzero(graded & run.warm)
    if not len(usable):
        return None
    first_period = int(run.periods.starts.searchsorted(usable[int(_LEARNING_SHARE * len(usable))]))
    if first_period == len(run.periods.starts):
        return None
    first = run.periods.starts[first_period]
    span = GradedSpan(run, truth, first_period, first + np.flatnonzero(graded[first:]))
    return span if span.fraud.any() else None


def comparable(run: Run) -> Array:
    """Leaves out periods in which the user's score is empty, since beating it there proves nothing."""
    if run.payments.their_score is None:
        return np.ones(len(run.scores), bool)
    scored = np.flatnonzero(~np.isnan(run.payments.their_score))
    running = np.repeat(run.periods.sums(scored) > 0, np.diff(run.periods.starts, append=len(run.scores)))
    running[: scored[0]] = running[scored[-1] + 1 :] = False
    return running


def moment(run: Run, time_ms: int) -> datetime:
    return datetime.fromtimestamp(time_ms / 1000, run.settings.timezone)


def moment_of(run: Run, position: int) -> datetime:
    """For headings, so a payment with a far-off date takes the nearest plausible time."""
    plausible = run.periods.plausible
    return moment(run, run.payments.time_ms[np.clip(position % len(run.scores), plausible[0], plausible[-1])])


def ratios(parts: Array, wholes: Array) -> list[float | None]:
    return [
        part / whole if whole else None for part, whole in zip(parts.tolist(), wholes.tolist(), strict=True)
    ]
