import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression

from pehra import OnlineLinearRegression, OnlineLogisticRegression
from pehra.errors import PehraError

both = pytest.mark.parametrize("kind", [OnlineLinearRegression, OnlineLogisticRegression])
every_rule = pytest.mark.parametrize("steps", ["constant", "inverse_sqrt", "adaptive"])


def data(kind, rows=500, width=3):
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, width))
    y = 2 * x.sum(axis=1) / width**0.5 + 1 + random.standard_normal(rows)
    return x, y if kind is OnlineLinearRegression else (y > 0).astype(float)


def test_importing_pehra_loads_no_heavy_library():
    code = "import sys, pehra; print({'numpy', 'numba', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@both
@every_rule
@pytest.mark.parametrize("solver", ["sgd", "batch"])
@pytest.mark.parametrize("width", [2, 150])
def test_the_default_rate_comes_close_to_an_exact_solver(kind, steps, solver, width):
    x, y = data(kind, 4000, width)
    exact = LinearRegression() if kind is OnlineLinearRegression else LogisticRegression()
    models = kind(steps=steps, solver=solver), exact
    ours, best = (model.fit(x[:2000], y[:2000]).score(x[2000:], y[2000:]) for model in models)
    assert ours > best - 0.03


@every_rule
@pytest.mark.parametrize("solver", ["sgd", "batch"])
@pytest.mark.parametrize("scale", [0.01, 100, 1e6])
def test_the_default_rate_suits_targets_of_any_size(steps, solver, scale):
    x, y = data(OnlineLinearRegression, 4000, 3)
    models = OnlineLinearRegression(steps=steps, solver=solver), LinearRegression()
    ours, best = (model.fit(x, scale * (y + 5)).score(x, scale * (y + 5)) for model in models)
    assert ours > best - 0.03


def test_the_default_rate_survives_raw_units_and_heavy_rows():
    x, y = data(OnlineLinearRegression, 5000)
    model = OnlineLinearRegression().partial_fit(x * 1e5, y - 1, np.where(np.arange(5000) % 9, 50, 500))
    assert model.score(x * 1e5, y - 1) > 0.7


@both
@every_rule
def test_saving_loading_and_going_on_equals_a_run_that_never_stopped(kind, steps):
    x, y = data(kind)
    whole = kind(steps=steps, half_life=300).partial_fit(x, y)
    saved = pickle.dumps(kind(steps=steps, half_life=300).partial_fit(x[:123], y[:123]))
    resumed = pickle.loads(saved).partial_fit(x[123:], y[123:])
    assert resumed.coef_.tolist() == whole.coef_.tolist()
    assert resumed.intercept_ == whole.intercept_


@both
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("spoilt", ["X", "y", "sample_weight"])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN|finite"), (np.inf, "infinity|finite")])
def test_non_finite_input_is_refused_and_changes_nothing(kind, method, spoilt, value, cause):
    x, y = data(kind)
    model = kind(steps="adaptive").partial_fit(x, y)
    before, arguments = pickle.dumps(vars(model)), {"X": x, "y": y, "sample_weight": np.ones(len(y))}
    arguments[spoilt][-1] = value
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(**arguments)
    assert pickle.dumps(vars(model)) == before


@both
@every_rule
@pytest.mark.parametrize("value", [1e300, 1e-300])
def test_an_extreme_value_does_not_harm_later_predictions(kind, steps, value):
    x, y = data(kind)
    model = kind(steps=steps).fit(x, y)
    before = model.score(x, y)
    if value > 1:
        with pytest.raises(PehraError, match="rescale"):
            model.partial_fit(np.array([[value, 0, 0]]), np.zeros(1))
    else:
        model.partial_fit(np.array([[value, 0, 0]]), np.zeros(1))
    assert model.score(x, y) == approx(before, abs=0.01)


@pytest.mark.parametrize(("method", "solver"), [("partial_fit", "sgd"), ("fit", "sgd"), ("fit", "batch")])
@pytest.mark.parametrize("rate", [1.5, 1e6])
def test_a_rate_that_diverges_is_refused_and_changes_nothing(method, solver, rate):
    x, y = data(OnlineLinearRegression, 30)
    model = OnlineLinearRegression(solver=solver).fit(x, y)
    before = model.predict(x)
    with pytest.raises(PehraError, match="lower learning_rate"):
        getattr(model.set_params(learning_rate=rate, epochs=20), method)(x, y)
    assert model.predict(x).tolist() == before.tolist()


def test_a_failed_first_fit_leaves_the_model_unfitted():
    model = OnlineLinearRegression(learning_rate=10)
    with pytest.raises(PehraError):
        model.fit(*data(OnlineLinearRegression))
    with pytest.raises(NotFittedError):
        model.predict([[1, 2, 3]])


def test_predicting_at_a_margin_of_a_thousand_neither_overflows_nor_learns():
    model = OnlineLogisticRegression().partial_fit([[1.0]], [1])
    model.coef_ = np.array([[1000.0]])
    with np.errstate(over="raise"):
        twice = [model.predict_proba([[1], [-1]]).tolist() for _ in range(2)]
    assert twice == [[[0, 1], [1, 0]]] * 2


@both
def test_a_sample_weight_scales_the_step_and_zero_skips_the_row(kind):
    x, y = data(kind)
    weighted = kind(learning_rate=0.01).partial_fit(x, y, sample_weight=np.arange(500) % 2 * 3)
    assert weighted.coef_ == approx(kind(learning_rate=0.03).partial_fit(x[1::2], y[1::2]).coef_)


def test_a_half_life_halves_what_was_learnt():
    model = OnlineLinearRegression(half_life=10).partial_fit([[1.0]], [5.0])
    before = model.coef_
    assert model.partial_fit(np.zeros((10, 1)), np.zeros(10)).coef_ == approx(before / 2)


def test_fit_counts_a_row_half_for_each_half_life_of_its_age():
    model = OnlineLinearRegression(half_life=1, solver="batch").fit([[0.0], [0.0]], [0.0, 3.0])
    assert model.intercept_ == approx(2)


@both
def test_coefficients_are_frozen_by_name_or_index(kind):
    x, y = data(kind)
    model = kind(freeze=["hour", -1, "intercept"]).fit(pl.DataFrame(x, ["amount", "hour", "age"]), y)
    assert (np.append(model.coef_, model.intercept_) != 0).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    "option",
    [
        {"learning_rate": 0},
        {"learning_rate": "optimal"},
        {"steps": "adam"},
        {"half_life": -1},
        {"l1": -1},
        {"l2": np.nan},
        {"freeze": "hour"},
        {"freeze": ["hour"]},
        {"freeze": [3]},
        {"freeze": [True, False, False]},
        {"solver": "lbfgs"},
        {"epochs": 0.5},
    ],
    ids=str,
)
def test_a_senseless_option_is_refused_by_name(option):
    with pytest.raises(PehraError, match=next(iter(option))):
        OnlineLinearRegression(**option).fit(*data(OnlineLinearRegression))


def test_classes_are_fixed_by_the_first_call():
    with pytest.raises(PehraError, match="one class"):
        OnlineLogisticRegression().partial_fit([[1.0]], ["good"])
    model = OnlineLogisticRegression().partial_fit([[1.0]], ["fraud"], classes=["good", "fraud"])
    assert model.predict([[1.0]]).tolist() == ["fraud"]
    with pytest.raises(PehraError, match="unsure"):
        model.partial_fit([[1.0]], ["unsure"])
    with pytest.raises(PehraError, match="must stay"):
        model.partial_fit([[1.0]], [1], classes=[0, 1])


def test_assigned_weights_predict_before_any_learning():
    line, classifier = OnlineLinearRegression(), OnlineLogisticRegression()
    line.coef_, classifier.coef_, classifier.intercept_ = [2, -1], [[2, -1]], -1
    assert line.predict([[3, 1]]).tolist() == [5]
    assert classifier.predict([[3, 1], [1, 2]]).tolist() == [1, 0]


@both
@pytest.mark.parametrize("name", ["coef_", "intercept_"])
def test_assigned_weights_of_the_wrong_size_are_named(kind, name):
    X, y = data(kind)
    model = kind().partial_fit(X, y)
    setattr(model, name, [1, 2])
    for call in (lambda: model.predict(X), lambda: model.partial_fit(X, y)):
        with pytest.raises(ValueError, match=name):
            call()


def test_classes_may_be_a_set():
    model = OnlineLogisticRegression().partial_fit([[1]], ["good"], classes={"good", "fraud"})
    assert model.classes_.tolist() == ["fraud", "good"]
