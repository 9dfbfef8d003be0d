"""Log loss and squared error, as functions of the margin `w·x + b`."""

from typing import Any

import numpy as np

from pehra.compiled import kernel
from pehra.model.sgd import sigmoid

LOG_LOSS, SQUARED_ERROR = range(2)


@kernel
def log_loss(margin: Any, y: Any) -> Any:
    """Of one example or of arrays. Unlike a loss taken from the probability, it is always finite."""
    return np.maximum(margin, 0.0) - y * margin + np.log1p(np.exp(-np.abs(margin)))


@kernel
def summed_log_loss(margin: float, payments: float, frauds: float) -> float:
    """Of so many payments that had one margin, of which so many were fraud."""
    return float(payments * log_loss(margin, 0.0) - frauds * margin)


@kernel
def slope(loss: int, margin: float, y: float) -> float:
    return sigmoid(margin) - y if loss == LOG_LOSS else 2 * (margin - y)


@kernel
def greatest_curvature(loss: int) -> float:
    return 0.25 if loss == LOG_LOSS else 2.0
