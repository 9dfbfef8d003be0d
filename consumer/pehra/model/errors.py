"""The error of the model and of the estimators."""

from pehra.errors import PehraError


class LearningError(PehraError, ValueError):
    """An option or input that cannot be learnt from. It is a `ValueError`, as scikit-learn expects."""
