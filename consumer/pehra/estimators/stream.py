"""Predict, then learn: how a model would have done on a stream whose labels come late."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from pehra.compiled import Array
from pehra.estimators.online import OnlineModel
from pehra.estimators.passes import serve_and_learn
from pehra.model.errors import LearningError
from pehra.model.hindsight import best_fixed
from pehra.model.losses import LOG_LOSS, log_loss


class StreamResult(NamedTuple):
    predictions: Array
    """For a classifier, the probability of `classes_[1]`."""
    losses: Array
    """The log loss or squared error of each prediction."""
    best_losses: Array
    """The same for the best fixed weights in hindsight."""

    @property
    def regret(self) -> float:
        return float(self.losses.sum() - self.best_losses.sum())


def predict_then_learn(
    model: OnlineModel, X: Any, y: Any, *, delay: int = 0, penalty: float = 1.0
) -> StreamResult:
    """Predict each row in order, and learn its label only once `delay` more rows have been predicted.

    The model ends as `partial_fit(X, y)` would leave it. The best fixed weights `w`, intercept included,
    minimise `summed loss + penalty / 2 * |w|²`.
    """
    if not isinstance(model, OnlineModel):
        raise LearningError("model must be an OnlineLogisticRegression or an OnlineLinearRegression")
    if not isinstance(delay, int | np.integer) or delay < 0:
        raise LearningError(f"delay must be a whole number of rows, 0 or more; got {delay!r}")
    if not 0 < penalty < np.inf:
        raise LearningError(f"penalty must be above 0; got {penalty!r}")
    with model._all_or_nothing():
        examples = model._examples(X, y, None)
        weights, progress = model._working_copy()
        method, keep, lag = model._method(model._loss), model._kept_each_row(), min(delay, len(examples.y))
        progress, served = serve_and_learn(weights, method, progress, examples, keep, int(lag))
        model._store(weights, progress)
        x, y = np.column_stack([examples.x, np.ones(len(served))]), examples.y.astype(float)
        if model._loss == LOG_LOSS:
            best, _ = best_fixed(x, y, penalty=penalty)
            return StreamResult(expit(served), log_loss(served, y), log_loss(x @ best, y))
        best = np.linalg.solve(x.T @ x + penalty / 2 * np.eye(x.shape[1]), x.T @ y)
        return StreamResult(served, (served - y) ** 2, (x @ best - y) ** 2)
