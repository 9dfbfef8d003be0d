"""Passes of the update rule over dense rows. The last weight is the intercept."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from pehra.compiled import Array, inlined, kernel
from pehra.model.errors import LearningError
from pehra.model.losses import SQUARED_ERROR, greatest_curvature, slope
from pehra.model.sgd import ADAPTIVE, INVERSE_SQRT, UpdateRule, Weights, descend, forget

_SAFE_SHARE = 0.1
"""The share of an example's error that an automatic step may remove, for each unit of sample weight."""
_SAFE_WEIGHT = 5
"""Once a heavier example is seen, all steps shrink alike, so that the weights keep their proportions."""
_STANDARD_TARGET = 4
"""About the largest of some thousands of standardised targets."""


class Method(NamedTuple):
    loss: int
    rule: UpdateRule
    automatic: bool
    """Whether to suit the rule's rate to the data."""


class TrainingSet(NamedTuple):
    x: Array
    y: Array
    weight: Array


class PassState(NamedTuple):
    """What a model remembers of its past, besides the weights."""

    steps: int = 0
    largest_weight: float = 0.0
    largest_target: float = 0.0
    largest_margin: float = 0.0


@kernel
def learn_each(
    weights: Weights, method: Method, past: PassState, examples: TrainingSet, order: Array, keep: float
) -> PassState:
    """Take a step for each row that `order` lists, first fading the past to the share `keep`."""
    return _learn_each(weights, method, past, examples, order, keep)


@inlined  # so that it counts no references to each row, which would take as long as learning it
def _learn_each(
    weights: Weights, method: Method, past: PassState, examples: TrainingSet, order: Array, keep: float
) -> PassState:
    x, y, weight = examples
    t, heaviest, largest_target, largest_margin = past
    w, intercept, last = weights.value, (len(weights.value) - 1,), -1
    for i in order:
        row, square = x[i], _square(x[i])
        if weight[i] == 0:
            continue
        t, heaviest, largest_target = t + 1, max(heaviest, weight[i]), max(largest_target, abs(y[i]))
        rule, last = method.rule, i
        if method.automatic:
            rule = _capped_rule(
                method, t, square, _SAFE_SHARE, max(1, heaviest / _SAFE_WEIGHT), largest_target
            )
        margin = _margin(row, w)
        largest_margin = max(largest_margin, abs(margin))
        if keep < 1:
            forget(weights, keep, keep)
        residual = weight[i] * slope(method.loss, margin, y[i])
        descend(weights, rule, t, None, row, residual)
        descend(weights, rule, t, intercept, (1.0,), residual)  # type: ignore[arg-type]
    if last >= 0:  # no later row would show that the last step ran away
        largest_margin = max(largest_margin, abs(_margin(x[last], w)))
    return PassState(t, heaviest, largest_target, largest_margin)


@kernel
def serve_and_learn(
    weights: Weights, method: Method, past: PassState, examples: TrainingSet, keep: float, delay: int
) -> tuple[PassState, Array]:
    """Learn every row in order, and return each margin as it stood `delay` rows before its turn."""
    w, rows = weights.value, len(examples.y)
    order, served = np.arange(rows), np.empty(rows)
    for i in range(rows + delay):
        if i < rows:
            served[i] = _margin(examples.x[i], w)
        if i >= delay:
            past = learn_each(weights, method, past, examples, order[i - delay : i - delay + 1], keep)
    return past, served


@kernel
def learn_all(
    weights: Weights, method: Method, past: PassState, examples: TrainingSet, epochs: int
) -> PassState:
    """Take `epochs` steps along the mean gradient. The sample weights must average 1."""
    x, y, weight = examples
    w, mean_square, largest_target = weights.value, 0.0, np.abs(y).max() * 1.0
    for i in range(len(y)):
        mean_square += weight[i] * _square(x[i]) / len(y)
    for t in range(past.steps + 1, past.steps + epochs + 1):
        gradient = np.zeros(len(w))
        for i in range(len(y)):
            residual = weight[i] * slope(method.loss, _margin(x[i], w), y[i])
            for k in range(x.shape[1]):
                gradient[k] += residual * x[i, k]
            gradient[-1] += residual
        rule = (
            _capped_rule(method, t, mean_square, 1.0, 1.0, largest_target)
            if method.automatic
            else method.rule
        )
        descend(weights, rule, t, None, gradient, 1 / len(y))
    largest_margin = max([abs(_margin(row, w)) for row in x])
    return PassState(past.steps + epochs, past.largest_weight, largest_target, largest_margin)


@inlined
def _capped_rule(
    method: Method, t: int, square: float, share: float, divisor: float, largest_target: float
) -> UpdateRule:
    """Cap the rate, so that a step on inputs of this squared length removes at most `share` of the error.

    AdaGrad's steps do not grow with the error, so its rate grows with the targets instead.
    """
    steps, rate, l1, l2, damping = method.rule
    if steps == ADAPTIVE:
        rate *= largest_target / _STANDARD_TARGET if method.loss == SQUARED_ERROR else 1
    else:
        cap = share / (greatest_curvature(method.loss) * square + l2)
        rate = min(rate, cap * math.sqrt(t) if steps == INVERSE_SQRT else cap) / divisor
    return UpdateRule(steps, rate, l1, l2, damping)


@inlined
def _margin(row: Array, w: Array) -> float:
    return float(_dot(row, w) + w[len(row)])


@inlined
def _square(row: Array) -> float:
    """The squared length of a row, with the intercept's input of 1.

    Rows are checked here, while they are in the processor's cache, to spare a pass over X.
    """
    square: float = _dot(row, row) + 1
    if not math.isfinite(square):
        raise LearningError("X holds NaN, infinity or a value too large to square; drop or rescale it")
    return square


@register_jitable(forceinline=True, _nrt=False, fastmath={"reassoc"})  # type: ignore[untyped-decorator]
def _dot(x: Array, w: Array) -> float:
    """The sum may be taken in any order, which allows vector instructions. On short rows it beats BLAS."""
    total = 0.0
    for k in range(len(x)):
        total += x[k] * w[k]
    return total
