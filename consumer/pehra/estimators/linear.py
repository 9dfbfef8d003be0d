"""The learners as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets

from pehra.compiled import Array
from pehra.estimators.online import OnlineModel
from pehra.model.errors import LearningError
from pehra.model.losses import LOG_LOSS, SQUARED_ERROR


class OnlineLinearRegression(RegressorMixin, OnlineModel):  # type: ignore[misc]
    """Minimises `mean squared error + l1 |w|₁ + l2 / 2 |w|²`, one row at a time.

    Parameters
    ----------
    learning_rate : by default it is chosen, and lowered wherever a step would overshoot.
    steps : "constant", "inverse_sqrt" (the rate over √t) or "adaptive" (AdaGrad).
    half_life : the number of rows after which a row counts half. By default nothing is forgotten.
    l1, l2 : penalties on the coefficients.
    freeze : coefficients to leave alone, by index or column name, and perhaps "intercept".
    solver : for `fit`, "sgd" on shuffled rows or "batch" gradient descent.
    epochs : the passes that `fit` makes. By default 5 to 1,000, by solver and number of rows.
    warm_start : whether `fit` carries on from the current weights.
    random_state : seeds the shuffle.
    """

    _loss = SQUARED_ERROR

    def predict(self, X: Any) -> Array:
        return self._margins(X)

    def _targets(self, y: Array) -> Array:
        return np.ascontiguousarray(y, dtype=np.float64)

    def _publish(self, w: Array) -> None:
        self.coef_, self.intercept_ = w[:-1], float(w[-1])


class OnlineLogisticRegression(ClassifierMixin, OnlineModel):  # type: ignore[misc]
    """Minimises `mean log loss + l1 |w|₁ + l2 / 2 |w|²` over two classes, one row at a time.

    It takes the parameters of `OnlineLinearRegression`.
    """

    _loss = LOG_LOSS

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Learn from each row once, in order, carrying on from the current weights.

        Give `classes` if the first call does not show both, unless they are 0 and 1.
        """
        with self._all_or_nothing():
            if classes is not None:
                self._name_classes(np.unique(list(classes)))
            return super().partial_fit(X, y, sample_weight)

    def decision_function(self, X: Any) -> Array:
        return self._margins(X)

    def predict_proba(self, X: Any) -> Array:
        margins = self._margins(X)
        return np.column_stack([expit(-margins), expit(margins)])

    def predict(self, X: Any) -> Array:
        classes = getattr(self, "classes_", np.arange(2))  # Assigned weights come with no classes.
        return np.where(self._margins(X) > 0, classes[1:], classes[:1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _name_classes(self, classes: Array) -> None:
        if len(classes) > 2:
            raise LearningError(f"Only binary classification is supported. Found {len(classes)} classes")
        if len(classes) < 2:
            raise LearningError("Found only one class; give both, in y or as partial_fit's `classes`")
        if classes.tolist() != getattr(self, "classes_", classes).tolist():
            raise LearningError(f"classes must stay {self.classes_.tolist()}; call fit to start afresh")
        self.classes_: Array = classes

    def _targets(self, y: Array) -> Array:
        if not hasattr(self, "classes_"):
            check_classification_targets(y)
            found = np.unique(y)
            self._name_classes(np.array([0, 1], y.dtype) if set(found.tolist()) <= {0, 1} else found)
        positive = y == self.classes_[1]
        if not (known := positive | (y == self.classes_[0])).all():
            raise LearningError(f"y holds {y[~known][0]}, which is not one of {self.classes_.tolist()}")
        return np.asarray(positive).view(np.uint8)

    def _publish(self, w: Array) -> None:
        self.coef_, self.intercept_ = w[np.newaxis, :-1], w[-1:]
