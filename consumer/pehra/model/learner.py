"""The weights, how examples move them, and what happens when fraud changes."""

import numpy as np
from msgspec import Struct, field, structs

from pehra.compiled import Array, Record, kernel
from pehra.errors import PehraError
from pehra.messages.events import FRAUD, UNKNOWN
from pehra.messages.internal import ALLOW, Model, check_weights
from pehra.messages.stream_time import StreamTime
from pehra.model.adwin import ADWIN
from pehra.model.basis import BIAS, Basis, expand, scratch
from pehra.model.sgd import STEP_RULES, Rule, Weights, descend, forget, margin_of, sigmoid
from pehra.settings.learning import Learning
from pehra.units import HOUR_MS

WARM_AFTER = 20
"""Scores mean little until this many frauds, and as many good payments, have been learnt."""

_FIRST_BIAS = -5.0
_DAMPING = 0.3
"""Without it, a rarely used weight takes a full step for a gradient of nearly nothing."""

_HURRY_HOURS = 48
"""For this long after a drift alarm, a report is also learnt the moment it comes, ahead of its turn."""

_RAISED_BY = 2.0


class Tally(Struct):
    steps: int = 0
    frauds: float = 0.0
    goods: float = 0.0
    hour: int = 0
    """The latest hour of payment time that has been learnt."""
    time: StreamTime = field(default_factory=StreamTime)
    hurried_until_hour: int = 0
    drifts: int = 0
    drift_ms: int = 0
    missed: ADWIN = field(default_factory=lambda: ADWIN(rises_only=True))


class LearnerState(Struct, frozen=True, tag="learner"):
    """All that it takes to go on learning exactly as before."""

    layout: dict[str, int]
    weights: Array
    squares: Array
    exposure: Array
    tally: Tally

    def __post_init__(self) -> None:
        check_weights(self.layout, self.weights, self.squares, self.exposure)
        if (self.squares < 0).any():
            raise ValueError("a sum of squares is negative")


def first_weights(basis: Basis) -> Weights:
    weights = Weights.zeros(basis.size)
    weights.value[BIAS], weights.penalised[BIAS] = _FIRST_BIAS, 0
    return weights


class Learner:
    def __init__(self, rules: Learning, basis: Basis) -> None:
        if unknown := sorted(set(rules.freeze) - set(basis.names)):
            raise PehraError(
                f"learning.freeze names {unknown[0]!r}. The features are {', '.join(basis.names)}."
            )
        self.weights = first_weights(basis)
        self.weights.free[basis.weights_of(rules.freeze)] = 0
        self.tally = Tally()
        self._exposure = np.zeros(basis.size)
        self._rules, self._basis = rules, basis

    @property
    def warm(self) -> bool:
        return min(self.tally.frauds, self.tally.goods) >= WARM_AFTER

    def learn(self, examples: Array, codes: Array) -> None:
        """Apply the examples in order. `codes` has a row for each one that was sampled."""
        start = first_code = 0
        hours = self.tally.time.follow(examples["payment"]) // HOUR_MS
        for stop in [*self._drifts(examples), None]:
            sampled = start + examples["sampled"][start:stop].nonzero()[0]
            self._descend(
                examples.take(sampled), codes[first_code : first_code + len(sampled)], hours[sampled]
            )
            if stop is not None:
                self._respond(int(examples["label_ms"][stop]))
                start, first_code = stop, first_code + len(sampled)

    def model(self, version: int, now_ms: int) -> Model:
        exposure = (self._exposure / max(self._exposure[BIAS], 1)).astype(np.float32)
        return Model(version, now_ms, self.warm, self._basis.layout, self.weights.value.copy(), exposure)

    def state(self) -> LearnerState:
        weights, squares = self.weights.value.copy(), self.weights.squares.copy()
        return LearnerState(self._basis.layout, weights, squares, self._exposure.copy(), _copied(self.tally))

    def adopt(self, state: LearnerState) -> None:
        self.weights.value[:] = self._basis.adopt_weights(state.layout, state.weights)
        self.weights.squares[:] = self._basis.adopt_weights(state.layout, state.squares)
        self._exposure = self._basis.adopt_weights(state.layout, state.exposure)
        self.tally = _copied(state.tally)

    def _drifts(self, examples: Array) -> list[int]:
        """Where missed fraud is found to have risen. Errors on good payments swing with the time of day."""
        payment = examples["payment"]
        reports = (examples["updates_reputation"] & (examples["now"] == FRAUD) & payment["warm"]).nonzero()[0]
        missed = (payment["action"][reports] == ALLOW).tolist()
        return [i for i, miss in zip(reports.tolist(), missed, strict=True) if self.tally.missed.update(miss)]

    def _respond(self, time_ms: int) -> None:
        self.tally.drifts, self.tally.drift_ms = self.tally.drifts + 1, time_ms
        if self._rules.on_drift != "nothing":
            self.tally.hurried_until_hour = self.tally.hour + _HURRY_HOURS
        match self._rules.on_drift:
            case "partial_reset":
                forget(self.weights, 0.5, 0.25)
            case "full_reset":
                forget(self.weights, 0.0, 0.0)
                self.weights.value[BIAS], self.tally.steps = _FIRST_BIAS, 0

    def _descend(self, examples: Array, codes: Array, hours: Array) -> None:
        rules, tally = self._rules, self.tally
        hourly_keep = (
            0.5 ** (HOUR_MS / rules.half_life_ms) if rules.half_life_ms else 1.0,
            0.5 ** (HOUR_MS / rules.step_half_life_ms),
        )
        rule = Rule(STEP_RULES[rules.steps], rules.rate, 0.0, rules.l2, _DAMPING)
        hurried = rule._replace(rate=rule.rate * _RAISED_BY) if rules.on_drift == "raise_rate" else rule
        tally.steps, tally.hour, tally.frauds, tally.goods = _descend(
            self.weights, self._exposure, (rule, hurried), hourly_keep, self._basis.terms,
            examples, codes, hours,
            (tally.steps, tally.hour, tally.frauds, tally.goods), tally.hurried_until_hour,
        )  # fmt: skip


def _copied(tally: Tally) -> Tally:
    missed = structs.replace(tally.missed, buckets=list(tally.missed.buckets))
    return structs.replace(tally, missed=missed, time=structs.replace(tally.time))


@kernel
def counted(example: Record) -> tuple[float, float]:
    """How many payments, and how many frauds, a change of verdict adds. Either can be negative.

    Log loss and its gradient are linear in the two. A new example has the residual `p - y`, and a
    correction, which adds no payment, has `old label - new label`.
    """
    payments = int(example.now != UNKNOWN) - int(example.was != UNKNOWN)
    frauds = int(example.now == FRAUD) - int(example.was == FRAUD)
    return float(payments * example.payment.weight), float(frauds * example.payment.weight)


@kernel
def _descend(
    weights: Weights,
    exposure: Array,
    rules: tuple[Rule, Rule],
    hourly_keep: tuple[float, float],
    terms: Array,
    examples: Array,
    codes: Array,
    hours: Array,
    so_far: tuple[int, int, float, float],
    hurried_until_hour: int,
) -> tuple[int, int, float, float]:
    steps, hour, all_frauds, all_goods = so_far
    index, value = scratch(terms)
    for i, example in enumerate(examples):
        # A gap in traffic, or in the dates, counts as a day at most: nothing new was seen in it.
        hour, elapsed = hours[i], min(hours[i] - hour, 24)
        if elapsed > 0:
            forget(weights, hourly_keep[0] ** elapsed, hourly_keep[1] ** elapsed)
            exposure[:] *= hourly_keep[1] ** elapsed
        hurried = 0 < hurried_until_hour - hour <= _HURRY_HOURS
        if not (example.updates_weights or hurried):
            continue
        payments, frauds = counted(example)
        payments *= example.sampled
        count = expand(terms, codes[i], index, value)
        residual = payments * sigmoid(margin_of(weights.value, index[:count], value[:count])) - frauds
        steps += 1
        descend(weights, rules[1] if hurried else rules[0], steps, index[:count], value[:count], residual)
        if example.updates_weights:
            for k in range(count):
                exposure[index[k]] += payments * value[k]
            all_frauds, all_goods = all_frauds + frauds, all_goods + payments - frauds
    return steps, hour, all_frauds, all_goods
