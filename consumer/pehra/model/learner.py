"""How examples move the committee's weights, and what happens when fraud changes."""

from copy import deepcopy
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from pehra.compiled import Array, Record, kernel
from pehra.errors import PehraError
from pehra.messages.events import FRAUD, UNKNOWN
from pehra.messages.internal import ALLOW, Model, check_weights
from pehra.messages.stream_time import StreamTime
from pehra.model.adwin import ADWIN
from pehra.model.basis import BIAS, Basis, expand, scratch
from pehra.model.committee import (
    BLIND,
    FAST,
    FIRST_BIAS,
    PATIENT,
    adopt_members,
    first_weights,
)
from pehra.model.relevance import paces
from pehra.model.sgd import STEP_RULES, Rule, Weights, descend, forget, margin_of, sigmoid
from pehra.model.votes import Hedge, judge
from pehra.settings.learning import Learning
from pehra.units import DAY_MS, HOUR_MS

WARM_AFTER = 20
"""Scores mean little until this many frauds, and as many good payments, have been learnt."""

_RATES = (0.8, 0.8, 0.5)
_STEP_HALF_LIVES = (1, 6, 1)
"""Each member's, as multiples of the settings."""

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
    hedge: Hedge = field(default_factory=Hedge)
    paces: dict[str, float] = {}
    """The patient member's, which are set once a day."""


class LearnerState(Struct, frozen=True, tag="learner"):
    """All that it takes to go on learning exactly as before."""

    layout: dict[str, int]
    weights: Array
    """A row for each member, like `squares`."""
    squares: Array
    exposure: Array
    tally: Tally

    def __post_init__(self) -> None:
        check_weights(self.layout, self.exposure, self.weights, self.squares)
        if (self.squares < 0).any():
            raise ValueError("a sum of squares is negative")


class _Member(NamedTuple):
    weights: Weights
    rule: Rule
    hurried_rule: Rule
    hourly_keep_weights: float
    hourly_keep_squares: float


class Learner:
    def __init__(self, rules: Learning, basis: Basis) -> None:
        if unknown := sorted(set(rules.freeze) - set(basis.names)):
            raise PehraError(
                f"learning.freeze names {unknown[0]!r}. The features are {', '.join(basis.names)}."
            )
        self.weights = first_weights(basis)
        self.tally = Tally()
        self._squares, self._exposure = np.zeros_like(self.weights), np.zeros(basis.size)
        self._rules, self._basis = rules, basis
        self._members = tuple(map(self._member, (FAST, PATIENT, BLIND)))
        self._free = self._members[PATIENT].weights.free.copy()

    def _member(self, member: int) -> _Member:
        rules, basis = self._rules, self._basis
        unseen = [feature.name for feature in basis.features if member == BLIND and not feature.tactic_free]
        free, penalised = (
            ~(basis.weights_of([*rules.freeze, *unseen]) | basis.fixed),
            np.arange(basis.size) != BIAS,
        )
        rule = Rule(STEP_RULES[rules.steps], rules.rate * _RATES[member], 0.0, rules.l2, _DAMPING)
        raised = rules.on_drift == "raise_rate" and member == FAST
        return _Member(
            Weights(self.weights[member], self._squares[member], 1.0 * free, 1.0 * penalised),
            rule,
            rule._replace(rate=rule.rate * _RAISED_BY) if raised else rule,
            0.5 ** (HOUR_MS / rules.half_life_ms) if rules.half_life_ms else 1.0,
            0.5 ** (HOUR_MS / rules.step_half_life_ms / _STEP_HALF_LIVES[member]),
        )

    @property
    def warm(self) -> bool:
        return min(self.tally.frauds, self.tally.goods) >= WARM_AFTER

    def learn(self, examples: Array, codes: Array) -> None:
        """Apply the examples in order. `codes` has a row for each one that was sampled."""
        day, times_ms = self.tally.time.now_ms // DAY_MS, self.tally.time.follow_turns(examples)
        start, dawns, drifts = 0, _dawns(times_ms, day).tolist(), self._drifts(examples)
        for stop in sorted({*dawns, *drifts, len(examples)}):
            start, codes = stop, codes[self._descend(examples[start:stop], codes, times_ms[start:stop]) :]
            if stop in dawns:
                self._set_paces(paces(self._basis, self.weights[PATIENT], self._squares[PATIENT]))
            if stop in drifts:
                self._respond(int(examples["label_ms"][stop]))

    def _set_paces(self, by_run: dict[str, float]) -> None:
        self.tally.paces, layout = by_run, self._basis.layout
        factors = np.repeat([by_run.get(run, 1.0) for run in layout], list(layout.values()))
        self._members[PATIENT].weights.free[:] = self._free * factors

    def model(self, version: int, now_ms: int) -> Model:
        """In 32 bits, since it is published several times a second."""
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
        self._set_paces(self.tally.paces)

    def _drifts(self, examples: Array) -> list[int]:
        """Where missed fraud is found to have risen. Errors on good payments swing with the time of day."""
        reports, missed = (column.tolist() for column in _misses(examples))
        return [place for place, miss in zip(reports, missed, strict=True) if self.tally.missed.update(miss)]

    def _respond(self, time_ms: int) -> None:
        tally, fast = self.tally, self._members[FAST].weights
        tally.drifts, tally.drift_ms = tally.drifts + 1, time_ms
        if self._rules.on_drift != "nothing":
            tally.hurried_until_hour = tally.hour + _HURRY_HOURS
        match self._rules.on_drift:
            case "partial_reset":
                forget(fast, 0.5, 0.25)
            case "full_reset":
                forget(fast, 0.0, 0.0)
                fast.value[BIAS], tally.steps = FIRST_BIAS, 0

    def _descend(self, examples: Array, codes: Array, times_ms: Array) -> int:
        """Returns how many rows of `codes` the examples had."""
        tally = self.tally
        used, tally.steps, tally.hour, tally.frauds, tally.goods = _descend(
            self._members, self._exposure, tally.hedge.behind, tally.hedge.frauds, self._basis.terms,
            examples, codes, times_ms,
            (tally.steps, tally.hour, tally.frauds, tally.goods), tally.hurried_until_hour,
        )  # fmt: skip
        return used


@kernel
def _dawns(times_ms: Array, day: int) -> Array:
    """The places at which the day changes."""
    dawns, count = np.empty(len(times_ms), np.int64), 0
    for i, time_ms in enumerate(times_ms):
        if time_ms // DAY_MS != day:
            dawns[count], count, day = i, count + 1, time_ms // DAY_MS
    return dawns[:count]


@kernel
def _misses(examples: Array) -> tuple[Array, Array]:
    """The places of the reports on warm scores, and whether each fraud was missed.

    One that the blind member suspected most counts as missed: the others have yet to learn it.
    """
    reports, missed, count = np.empty(len(examples), np.int64), np.empty(len(examples), np.bool_), 0
    for i, example in enumerate(examples):
        payment = example.payment
        if example.updates_reputation and example.now == FRAUD and payment.warm:
            outdone = payment.opinions[BLIND] > max(payment.opinions[FAST], payment.opinions[PATIENT])
            reports[count], missed[count], count = i, payment.action == ALLOW or outdone, count + 1
    return reports[:count], missed[:count]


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
    members: tuple[_Member, ...],
    exposure: Array,
    behind: Array,
    frauds_learnt: Array,
    terms: Array,
    examples: Array,
    codes: Array,
    times_ms: Array,
    so_far: tuple[int, int, float, float],
    hurried_until_hour: int,
) -> tuple[int, int, int, float, float]:
    steps, hour, all_frauds, all_goods = so_far
    index, value = scratch(terms)
    used = 0
    for i, example in enumerate(examples):
        if not example.sampled:
            continue
        # A gap in traffic, or in the dates, counts as a day at most: nothing new was seen in it.
        hour, elapsed = times_ms[i] // HOUR_MS, min(times_ms[i] // HOUR_MS - hour, 24)
        if elapsed > 0:
            _fade(members, exposure, elapsed)
        hurried = 0 < hurried_until_hour - hour <= _HURRY_HOURS
        prompt = example.updates_weights or (hurried and example.updates_reputation and example.now == FRAUD)
        payments, frauds = counted(example)
        payments *= example.sampled
        count, used = expand(terms, codes[used], index, value), used + 1
        steps += prompt
        for m in range(len(members)):
            if example.updates_patient if m == PATIENT else prompt:
                _learn(members[m], hurried, max(steps, 1), index[:count], value[:count], payments, frauds)
                frauds_learnt[m] += frauds
        if example.updates_patient:  # an earlier verdict would favour whichever member scores lowest
            judge(behind, example.payment.opinions, payments, frauds)
        if example.updates_weights:
            for k in range(count):
                exposure[index[k]] += payments * value[k]
            all_frauds, all_goods = all_frauds + frauds, all_goods + payments - frauds
    return used, steps, hour, all_frauds, all_goods


@kernel
def _learn(
    member: _Member, hurried: bool, step: int, index: Array, value: Array, payments: float, frauds: float
) -> None:
    residual = payments * sigmoid(margin_of(member.weights.value, index, value)) - frauds
    descend(member.weights, member.hurried_rule if hurried else member.rule, step, index, value, residual)


@kernel
def _fade(members: tuple[_Member, ...], exposure: Array, hours: int) -> None:
    for member in members:
        forget(member.weights, member.hourly_keep_weights**hours, member.hourly_keep_squares**hours)
    exposure *= members[FAST].hourly_keep_squares ** hours
