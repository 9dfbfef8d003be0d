"""What the two estimators share: their state, and the promise that a failed call changes nothing."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from pehra.compiled import Array
from pehra.estimators.options import Options
from pehra.estimators.passes import PassState, TrainingSet, learn_all, learn_each
from pehra.model.errors import LearningError
from pehra.model.losses import SQUARED_ERROR
from pehra.model.sgd import Weights

_RUNAWAY = 100
"""A given rate has diverged once a prediction is this many times the largest target."""


class OnlineModel(Options, BaseEstimator, ABC):  # type: ignore[misc]
    """Works on copies of `coef_` and `intercept_`, which users may assign, and stores them on success."""

    coef_: Array
    intercept_: Any
    _loss: ClassVar[int]
    _progress: PassState
    _squares: Array

    @abstractmethod
    def _targets(self, y: Array) -> Array:
        """Return `y` as the numbers that the loss takes."""

    @abstractmethod
    def _publish(self, w: Array) -> None:
        """Set `coef_` and `intercept_`, in the shapes that scikit-learn gives them."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn for `epochs` passes, from zero unless `warm_start` is set."""
        with self._all_or_nothing():
            if not self.warm_start:
                for name in ("coef_", "intercept_", "classes_", "_progress"):
                    self.__dict__.pop(name, None)
            x, y, weight = self._examples(X, y, sample_weight)
            if not weight.any():
                raise LearningError("Every sample weight is zero; give some row a positive weight")
            age = np.count_nonzero(weight) - np.cumsum(weight > 0)
            weight = weight / weight.max() * self._kept_each_row() ** age
            self._run_epochs(TrainingSet(x, y, weight / weight.mean()))
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from each row once, in order, carrying on from the current weights."""
        with self._all_or_nothing():
            examples = self._examples(X, y, sample_weight)
            weights, progress = self._working_copy()
            method, order, keep = self._method(self._loss), np.arange(len(examples.y)), self._kept_each_row()
            self._store(weights, learn_each(weights, method, progress, examples, order, keep))
        return self

    def _run_epochs(self, examples: TrainingSet) -> None:
        weights, progress = self._working_copy()
        method = self._method(self._loss, batch=self.solver == "batch")
        rows = len(examples.y)
        if self.solver == "batch":
            progress = learn_all(weights, method, progress, examples, self._epochs(rows))
        else:
            random = check_random_state(self.random_state)
            for _ in range(self._epochs(rows)):
                progress = learn_each(weights, method, progress, examples, random.permutation(rows), 1.0)
        self._store(weights, progress)

    def _margins(self, X: Any) -> Array:
        check_is_fitted(self, "coef_")
        x = validate_data(self, X, reset=False, dtype=np.float64)
        weights = self._current_weights(x.shape[1])
        margins: Array = x @ weights[:-1] + weights[-1]
        return margins

    def _current_weights(self, width: int) -> Array:
        """`coef_`, then `intercept_`. One that has been neither learnt nor assigned is zero."""
        coef = np.ravel(self.coef_) if hasattr(self, "coef_") else np.zeros(width)
        intercept = np.ravel(getattr(self, "intercept_", 0.0))
        if len(coef) != width:
            raise LearningError(f"coef_ has {len(coef)} values, but X has {width} columns")
        if len(intercept) != 1:
            raise LearningError(f"intercept_ must be one number; got {len(intercept)}")
        return np.concatenate([coef, intercept], dtype=np.float64)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _examples(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        self._check_options()
        if not self._is_plainly_valid(X, y):
            first = not hasattr(self, "_progress")
            X, y = validate_data(self, X, y, reset=first, dtype=np.float64, order="C")
        weight = np.ones(len(y)) if sample_weight is None else _checked_weight(sample_weight, len(y))
        return TrainingSet(np.ascontiguousarray(X, dtype=np.float64), self._targets(y), weight)

    def _is_plainly_valid(self, x: Any, y: Any) -> bool:
        """Spot the usual input, since scikit-learn's checks cost more than learning a thousand rows."""
        return (
            hasattr(self, "_progress")
            and not hasattr(self, "feature_names_in_")
            and type(x) is type(y) is np.ndarray
            and x.dtype.kind == "f"
            and y.dtype.kind in "biuf"
            and y.ndim == 1
            and x.shape == (len(y), self.n_features_in_)
            and len(y) > 0
            and math.isfinite(np.vdot(y, y))
        )

    def _working_copy(self) -> tuple[Weights, PassState]:
        width = self.n_features_in_
        weights = Weights.zeros(width + 1)
        weights.value[:] = self._current_weights(width)
        weights.penalised[-1] = 0
        weights.free[self._frozen(width, getattr(self, "feature_names_in_", ()))] = 0
        if not hasattr(self, "_progress"):
            return weights, PassState()
        weights.squares[:] = self._squares
        return weights, self._progress

    def _store(self, weights: Weights, progress: PassState) -> None:
        can_run_away = self._loss == SQUARED_ERROR and self.learning_rate and self.steps != "adaptive"
        ran_away = can_run_away and progress.largest_margin > _RUNAWAY * max(progress.largest_target, 1)
        if ran_away or not np.isfinite([weights.value, weights.squares]).all():
            remedy = "lower learning_rate, or standardise X" if self.learning_rate else "rescale X and y"
            raise LearningError(f"Learning diverged, so the weights were left as they were; {remedy}")
        self._squares, self._progress = weights.squares, progress
        self._publish(weights.value)


def _checked_weight(sample_weight: Any, rows: int) -> Array:
    weight = np.asarray(sample_weight, dtype=np.float64)
    if weight.shape not in ((), (rows,)) or not np.all(np.isfinite(weight) & (weight >= 0)):
        raise LearningError(f"sample_weight must be {rows} finite numbers, none of them negative")
    return np.full(rows, weight)
