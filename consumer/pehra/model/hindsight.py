"""The best fixed weights in hindsight, against which regret is measured.

This is Newton's method. The loss and gradient are exact, so the answer is too. The Hessian comes from
a sample of the rows, so a step costs one pass over the data however badly it is conditioned.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from pehra.compiled import Array, kernel
from pehra.model.errors import LearningError
from pehra.model.losses import log_loss
from pehra.model.rows import RowView, row_at, rows_of
from pehra.model.sgd import margin_of, sigmoid

_MAX_PASSES = 500
_SAMPLE_SHARE, _SMALLEST_SAMPLE, _LARGEST_SAMPLE = 0.05, 20_000, 100_000


class _Problem(NamedTuple):
    blocks: Iterable[Any]
    y: Array
    weight: Array
    penalty: float


class _Point(NamedTuple):
    """What one pass reveals about the weights `w`."""

    w: Array
    loss: float
    objective: float
    gradient: Array
    diagonal: Array
    """Of the loss's Hessian, exactly."""
    sample: list[Any]
    """Blocks of rows which, stacked as S, make SᵀS an estimate of the loss's Hessian."""


def best_fixed(
    x: Any,
    y: Array,
    weight: Array | None = None,
    penalty: float = 1.0,
    start: Array | None = None,
    tolerance: float = 1e-8,
) -> tuple[Array, float]:
    """Minimise `sum(weight * log loss) + penalty / 2 * |w|²`; return `w` and the sum without the penalty.

    `x` is a CSR matrix, a dense array, or `Blocks` of either. A bias is an ordinary column.
    It stops when one more step promises less than `tolerance` of the objective.
    """
    y = np.ascontiguousarray(y, dtype=np.float64)
    weight = np.ones(len(y)) if weight is None else np.ascontiguousarray(weight, dtype=np.float64)
    if not penalty > 0:
        raise LearningError(f"penalty must be positive, or the best weights may be infinite; got {penalty}")
    if weight.shape != y.shape or not np.all((weight >= 0) & (y >= 0) & (y <= 1)):
        raise LearningError("Each row needs one label from 0 to 1 and one weight of at least 0")
    blocks = [x] if hasattr(x, "shape") else x
    w = np.zeros(next(iter(blocks)).shape[1]) if start is None else np.array(start, dtype=np.float64)
    best = _minimise(_Problem(blocks, y, weight, penalty), w, tolerance)
    return best.w, best.loss


def _minimise(problem: _Problem, start: Array, tolerance: float) -> _Point:
    here = _evaluate(problem, start)
    step = _newton_step(here, problem.penalty)
    for _ in range(_MAX_PASSES):
        promised = here.gradient @ step
        if promised <= tolerance * here.objective:
            return here
        there = _evaluate(problem, here.w - step)
        if there.objective <= here.objective - promised / 10:
            here, step = there, _newton_step(there, problem.penalty)
        else:
            step /= 3
    raise LearningError(f"The best fixed weights were not found in {_MAX_PASSES} passes; raise the penalty")


def _newton_step(point: _Point, penalty: float) -> Array:
    sample = sparse.vstack(point.sample, format="csr")
    transposed = sample.T
    sampled = np.bincount(sample.indices, sample.data**2, minlength=len(point.w))
    # A rare column that the sample missed would otherwise look flat, and get a huge step.
    ridge = penalty + np.maximum(point.diagonal - sampled, 0)
    hessian = LinearOperator((len(ridge),) * 2, lambda v: transposed @ (sample @ v) + ridge * v, dtype=float)
    step: Array
    step, _ = cg(hessian, point.gradient, rtol=0.1, maxiter=200, M=sparse.diags_array(1 / (sampled + ridge)))
    return step


def _evaluate(problem: _Problem, w: Array) -> _Point:
    blocks, y, weight, penalty = problem
    quota = min(max(_SAMPLE_SHARE * len(y), _SMALLEST_SAMPLE), _LARGEST_SAMPLE) / max(len(y), 1)
    gradient, diagonal, sample, loss = penalty * w, np.zeros_like(w), [], 0.0
    part = slice(0, 0)
    for block in blocks:
        part = slice(part.stop, part.stop + block.shape[0])
        if part.stop > len(y) or block.shape[1] != len(w):
            raise LearningError(f"x must have {len(y)} rows, one for each label, and {len(w)} columns")
        block_loss, curvature = _sweep(rows_of(block), y[part], weight[part], w, gradient, diagonal)
        if not (math.isfinite(block_loss) and np.isfinite(diagonal).all()):
            raise LearningError("x or weight holds NaN, infinity or a huge value; drop or rescale it")
        loss += block_loss
        sample.append(_sample(block, curvature, math.ceil(quota * len(curvature))))
    if part.stop != len(y):
        raise LearningError(f"x gave {part.stop} rows for {len(y)} labels; it must give all on every pass")
    return _Point(w, loss, loss + penalty / 2 * (w @ w), gradient, diagonal, sample)


def _sample(block: Any, curvature: Array, size: int) -> Any:
    """Pick rows at even steps of summed curvature, each scaled to stand for those that it skips."""
    spacing = curvature.sum() / max(size, 1) or 1.0
    picked = np.flatnonzero(np.diff(np.cumsum(curvature) // spacing, prepend=0))
    scale = np.sqrt(np.maximum(curvature[picked], spacing))
    rows = sparse.csr_array(block[picked])
    rows.data = rows.data * np.repeat(scale, np.diff(rows.indptr))
    return rows


@kernel
def _sweep(
    rows: RowView, y: Array, weight: Array, w: Array, gradient: Array, diagonal: Array
) -> tuple[float, Array]:
    """Add to the gradient and the Hessian's diagonal; return the loss, and each row's curvature."""
    loss, curvature = 0.0, np.empty(len(y))
    for i in range(len(y)):
        index, value = row_at(rows, i)
        margin = margin_of(w, index, value)
        p = sigmoid(margin)
        loss += weight[i] * log_loss(margin, y[i])
        residual, second_derivative = weight[i] * (p - y[i]), weight[i] * p * (1 - p)
        curvature[i] = second_derivative
        for k in range(len(index)):
            gradient[index[k]] += residual * value[k]
            diagonal[index[k]] += second_derivative * value[k] * value[k]
    return loss, curvature
