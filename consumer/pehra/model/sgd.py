"""The update rule, shared by the service and the library.

An example is sparse: `value[k]` is the input to weight `index[k]`. A dense one lists every index,
or gives `descend` None, which compiles to a faster loop.
"""

import math
from typing import NamedTuple

import numpy as np

from pehra.compiled import Array, inlined, kernel

CONSTANT, INVERSE_SQRT, ADAPTIVE = range(3)
STEP_RULES = {"constant": CONSTANT, "inverse_sqrt": INVERSE_SQRT, "adaptive": ADAPTIVE}


class UpdateRule(NamedTuple):
    """How far each example moves the weights."""

    steps: int
    rate: float
    l1: float = 0.0
    l2: float = 0.0
    damping: float = 1e-12
    """Added to the adaptive rule's sums, so that a first tiny gradient does not take a full step."""


class Weights(NamedTuple):
    """The weights, and what the optimiser keeps for each."""

    value: Array
    squares: Array
    """The sum of squared gradients, by which the adaptive rule (AdaGrad) divides."""
    free: Array
    """A factor on each step: 0.0 for a frozen weight."""
    penalised: Array
    """1.0, or 0.0 for an intercept, which penalties and forgetting leave alone."""

    @classmethod
    def zeros(cls, size: int) -> "Weights":
        return cls(np.zeros(size), np.zeros(size), np.ones(size), np.ones(size))


@kernel
def sigmoid(margin: float) -> float:
    small = math.exp(-abs(margin))
    return 1 / (1 + small) if margin >= 0 else small / (1 + small)


@inlined
def margin_of(weights: Array, index: Array, value: Array) -> float:
    margin = 0.0
    for k in range(len(index)):
        margin += weights[index[k]] * value[k]
    return margin


@inlined
def descend(
    weights: Weights, rule: UpdateRule, t: int, index: Array | None, value: Array, residual: float
) -> None:
    """Take step number `t` (from 1): `w -= rate * residual * x`. For log loss the residual is `p - y`."""
    w, squares, free, penalised = weights
    rate = rule.rate / math.sqrt(t) if rule.steps == INVERSE_SQRT else rule.rate
    for k in range(len(value) if index is None else len(index)):
        i = k if index is None else index[k]
        gradient = residual * value[k] + rule.l2 * penalised[i] * w[i]
        step = rate * free[i]
        if rule.steps == ADAPTIVE:
            squares[i] += gradient * gradient
            step /= math.sqrt(squares[i] + rule.damping)
        w[i] -= step * gradient
        if rule.l1:
            w[i] = math.copysign(max(abs(w[i]) - step * rule.l1 * penalised[i], 0.0), w[i])


@kernel
def forget(weights: Weights, keep_weights: float, keep_squares: float) -> None:
    """Shrink the weights, and the adaptive rule's sums, to the given shares of themselves."""
    w, squares, free, penalised = weights
    for i in range(len(w) if keep_weights < 1 else 0):
        w[i] *= 1 - (1 - keep_weights) * (free[i] > 0) * penalised[i]
    for i in range(len(w)):
        squares[i] *= keep_squares
