import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from pehra import OnlineLinearRegression, OnlineLogisticRegression

MODELS = OnlineLinearRegression, OnlineLogisticRegression


def expected_failures(model):
    reason = "One SGD step of weight 2 is not two shuffled steps of weight 1. The batch solver passes."
    return {"check_sample_weight_equivalence_on_dense_data": reason} if model.solver == "sgd" else {}


@parametrize_with_checks(
    [model(solver=solver) for model in MODELS for solver in ("sgd", "batch")],
    expected_failed_checks=expected_failures,
)
def test_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS)
def test_is_tuned_inside_a_pipeline(model):
    x = np.random.default_rng(0).normal([5000, 12], [2000, 4], (300, 2))
    y = (x[:, 0] - 5000) / 2000 - (x[:, 1] - 12) / 4
    y = y if model is OnlineLinearRegression else np.where(y > 0.5, "fraud", "good")
    l1 = f"{model.__name__.lower()}__l1"
    search = GridSearchCV(make_pipeline(StandardScaler(), model()), {l1: [10.0, 0.0]}, cv=2)
    search.fit(pl.DataFrame(x, ["amount", "hour"]), y)
    assert search.best_params_ == {l1: 0.0}
    assert search.best_score_ > 0.95
