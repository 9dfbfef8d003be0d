"""The learners' error."""

from pehra.errors import PehraError


class LearningError(PehraError, ValueError):
    """An option or input that cannot be learnt from. It is a `ValueError`, as scikit-learn expects."""
