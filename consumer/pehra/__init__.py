"""Fraud scores for UPI payments, from a model that learns from every label."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pehra.estimators.linear import OnlineLinearRegression, OnlineLogisticRegression
    from pehra.estimators.stream import predict_then_learn
    from pehra.model.adwin import ADWIN

__all__ = ["ADWIN", "OnlineLinearRegression", "OnlineLogisticRegression", "predict_then_learn"]

_MODULES = {
    "ADWIN": "model.adwin",
    "OnlineLinearRegression": "estimators.linear",
    "OnlineLogisticRegression": "estimators.linear",
    "predict_then_learn": "estimators.stream",
}


def __getattr__(name: str) -> Any:
    """Import on first use: numba and scikit-learn take a second to load."""
    if name not in _MODULES:
        raise AttributeError(f"module 'pehra' has no attribute {name!r}")
    return getattr(import_module(f"pehra.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
