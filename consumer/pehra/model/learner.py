"""The committee's weights as TRAIN holds them: how each member learns, and how it responds to drift."""

from copy import deepcopy

import numpy as np
from msgspec import Struct, field

from pehra.compiled import Array, kernel
from pehra.errors import PehraError
from pehra.messages.internal import Model, check_weights
from pehra.messages.stream_time import StreamTime
from pehra.model.adwin import ADWIN
from pehra.model.basis import BIAS, Basis
from pehra.model.committee import BLIND, FAST, FIRST_BIAS, PATIENT, adopt_members, first_weights
from pehra.model.drift import find_drifts
from pehra.model.relevance import step_scales
from pehra.model.sgd import STEP_RULES, UpdateRule, Weights, forget
from pehra.model.update import DRIFT_RESPONSE_HOURS, Member, Sums, update_committee
from pehra.model.votes import Hedge
from pehra.settings.learning import LearningSettings
from pehra.units import DAY_MS, HOUR_MS

WARM_AFTER = 20
"""Scores mean little until this many frauds, and as many good payments, have been learnt."""

_RATES = (0.8, 0.8, 0.5)
_STEP_HALF_LIVES = (1, 6, 1)
"""For the fast, patient and blind member: factors on `learning.rate` and `learning.step_half_life`."""

_DAMPING = 0.3
"""Without it, a rarely used weight takes a full step for a gradient of nearly nothing."""

_RAISED_BY = 2.0


class LearnerTally(Struct):
    """All of the learner's state that is not an array with a number for each weight."""

    steps: int = 0
    frauds: float = 0.0
    goods: float = 0.0
    hour: int = 0
    """The latest hour of payment time that has been learnt."""
    time: StreamTime = field(default_factory=StreamTime)
    response_until_hour: int = field(default=0, name="hurried_until_hour")
    """The response to the last drift alarm lasts until then."""
    drifts: int = 0
    drift_ms: int = 0
    missed: ADWIN = field(default_factory=lambda: ADWIN(rises_only=True))
    """The drift detector, which watches the share of fraud that was missed."""
    hedge: Hedge = field(default_factory=Hedge)
    step_scales: dict[str, float] = field(default_factory=dict, name="paces")
    """Factors on the patient member's steps, which `relevance.py` sets once a day."""


class LearnerState(Struct, frozen=True, tag="learner"):
    """All that it takes to go on learning exactly as before."""

    layout: dict[str, int]
    weights: Array
    """A row for each member, like `squares`."""
    squares: Array
    exposure: Array
    tally: LearnerTally

    def __post_init__(self) -> None:
        check_weights(self.layout, self.exposure, self.weights, self.squares)
        if (self.squares < 0).any():
            raise ValueError("a sum of squares is negative")


class Learner:
    def __init__(self, settings: LearningSettings, basis: Basis) -> None:
        if unknown := sorted(set(settings.freeze) - set(basis.names)):
            raise PehraError(
                f"learning.freeze names {unknown[0]!r}. The features are {', '.join(basis.names)}."
            )
        self.weights = first_weights(basis)
        self.tally = LearnerTally()
        self._squares, self._exposure = np.zeros_like(self.weights), np.zeros(basis.size)
        self._settings, self._basis = settings, basis
        self._members = tuple(map(self._member, (FAST, PATIENT, BLIND)))
        self._free = self._members[PATIENT].weights.free.copy()

    def _member(self, member: int) -> Member:
        settings, basis = self._settings, self._basis
        unseen = [feature.name for feature in basis.features if member == BLIND and not feature.tactic_free]
        free = ~(basis.weights_of([*settings.freeze, *unseen]) | basis.fixed)
        penalised = np.arange(basis.size) != BIAS
        rule = UpdateRule(
            STEP_RULES[settings.steps], settings.rate * _RATES[member], 0.0, settings.l2, _DAMPING
        )
        raised = settings.on_drift == "raise_rate" and member == FAST
        return Member(
            Weights(self.weights[member], self._squares[member], 1.0 * free, 1.0 * penalised),
            rule,
            rule._replace(rate=rule.rate * _RAISED_BY) if raised else rule,
            0.5 ** (HOUR_MS / settings.half_life_ms) if settings.half_life_ms else 1.0,
            0.5 ** (HOUR_MS / settings.step_half_life_ms / _STEP_HALF_LIVES[member]),
        )

    @property
    def warm(self) -> bool:
        return min(self.tally.frauds, self.tally.goods) >= WARM_AFTER

    def learn(self, examples: Array, codes: Array) -> None:
        """Apply the examples in order. `codes` has a row for each one that was sampled."""
        day, times_ms = self.tally.time.now_ms // DAY_MS, self.tally.time.follow_examples(examples)
        new_days, drifts = _new_days(times_ms, day).tolist(), find_drifts(self.tally.missed, examples)
        start = used = 0  # the batch is cut at each new day and alarm, so that batching changes nothing
        for stop in sorted({*new_days, *drifts, len(examples)}):
            used += self._update(examples[start:stop], codes[used:], times_ms[start:stop])
            if stop in new_days:
                self._scale_steps(step_scales(self._basis, self.weights[PATIENT], self._squares[PATIENT]))
            if stop in drifts:
                self._respond_to_drift(int(examples["label_ms"][stop]))
            start = stop

    def _update(self, examples: Array, codes: Array, times_ms: Array) -> int:
        """Returns how many rows of `codes` the examples had."""
        tally = self.tally
        sums = Sums(self._exposure, tally.hedge.excess_losses, tally.hedge.frauds)
        so_far, until_hour = (tally.steps, tally.hour, tally.frauds, tally.goods), tally.response_until_hour
        used, (tally.steps, tally.hour, tally.frauds, tally.goods) = update_committee(
            self._members, sums, self._basis.terms, examples, codes, times_ms, so_far, until_hour
        )
        return used

    def _scale_steps(self, by_run: dict[str, float]) -> None:
        self.tally.step_scales, layout = by_run, self._basis.layout
        factors = np.repeat([by_run.get(run, 1.0) for run in layout], list(layout.values()))
        self._members[PATIENT].weights.free[:] = self._free * factors

    def model(self, version: int, now_ms: int) -> Model:
        """What scorers need. It is in 32 bits, since it is published several times a second."""
        exposure = (self._exposure / max(self._exposure[BIAS], 1)).astype(np.float32)
        weights, votes = self.weights.astype(np.float32), tuple(self.tally.hedge.votes().tolist())
        return Model(version, now_ms, self.warm, self._basis.layout, weights, exposure, votes)

    def state(self) -> LearnerState:
        arrays = self.weights.copy(), self._squares.copy(), self._exposure.copy()
        return LearnerState(self._basis.layout, *arrays, deepcopy(self.tally))

    def adopt(self, state: LearnerState) -> None:
        basis = self._basis
        self.weights[:] = adopt_members(basis, state.layout, state.weights, first_weights(basis))
        self._squares[:] = adopt_members(basis, state.layout, state.squares, np.zeros_like(self.weights))
        self._exposure = basis.adopt_weights(state.layout, state.exposure)
        self.tally = deepcopy(state.tally)
        self._scale_steps(self.tally.step_scales)

    def _respond_to_drift(self, time_ms: int) -> None:
        tally, fast = self.tally, self._members[FAST].weights
        tally.drifts, tally.drift_ms = tally.drifts + 1, time_ms
        if self._settings.on_drift != "nothing":
            tally.response_until_hour = tally.hour + DRIFT_RESPONSE_HOURS
        match self._settings.on_drift:
            case "partial_reset":
                forget(fast, 0.5, 0.25)
            case "full_reset":
                forget(fast, 0.0, 0.0)
                fast.value[BIAS], tally.steps = FIRST_BIAS, 0


@kernel
def _new_days(times_ms: Array, day: int) -> Array:
    """The places at which the day changes."""
    places, count = np.empty(len(times_ms), np.int64), 0
    for i, time_ms in enumerate(times_ms):
        if time_ms // DAY_MS != day:
            places[count], count, day = i, count + 1, time_ms // DAY_MS
    return places[:count]
