"""Figures computed by hand or by other solvers."""

import numpy as np
import pytest
from pytest import approx

from pehra import OnlineLinearRegression, OnlineLogisticRegression
from pehra.model.sgd import CONSTANT, UpdateRule, Weights, descend, margin_of, sigmoid

# x, y, the probability before, and the weights and intercept after.
TRACE = [
    ((2.0, -1.0), 1, 0.50000, (0.10000, -0.05000, 0.05000)),
    ((-0.3, 0.2), 0, 0.50250, (0.11507, -0.06005, -0.00025)),
    ((1.8, 1.5), 1, 0.52917, (0.19982, 0.01057, 0.04683)),
]
ONE_STEP = [((1.0, 1.0), 0, 0.53743, (0.14626, -0.15374, -0.00374))]
traces = pytest.mark.parametrize(("start", "trace"), [((0, 0, 0), TRACE), ((0.2, -0.1, 0.05), ONE_STEP)])


@traces
def test_the_update_rule_follows_the_logistic_trace(start, trace):
    weights, index = Weights.zeros(3), np.arange(3)
    weights.value[:] = start
    for t, (x, y, before, after) in enumerate(trace, start=1):
        value = np.array([*x, 1.0])
        p = sigmoid(margin_of(weights.value, index, value))
        descend(weights, UpdateRule(CONSTANT, 0.1), t, index, value, p - y)
        assert (p, *weights.value) == approx((before, *after), abs=5e-6)


@traces
def test_the_classifier_follows_the_logistic_trace(start, trace):
    model = OnlineLogisticRegression(learning_rate=0.1)
    model.coef_, model.intercept_ = start[:2], start[2]
    for x, y, before, after in trace:
        p = model.predict_proba([x])[0, 1]
        model.partial_fit([x], [y])
        assert (p, *model.coef_[0], *model.intercept_) == approx((before, *after), abs=5e-6)


@pytest.fixture(scope="module")
def sets():
    normal = np.random.RandomState(37).standard_normal

    def draw():
        x1, x2 = 2 + normal(100), 8.8 + normal(100)
        return np.column_stack([x1, x2]), 5 + 2 * x1 - 1.5 * x2 + normal(100)

    return draw(), draw()


def line(model):
    return (model.intercept_, *model.coef_)


@pytest.mark.parametrize(
    ("rate", "epochs", "expected"),
    [
        (0.005, 1, (-0.0411365811, -0.0634133, -0.37421837)),
        (0.005, 30_000, (4.4949475192, 2.16459976, -1.48794954)),
        (0.01, 30_000, (4.6184990164, 2.1626787, -1.5013944)),
        (0.01, 150_000, (4.6219320467, 2.1626253471, -1.5017679823)),  # Least squares.
    ],
)
def test_batch_descent_matches_to_the_last_digit(sets, rate, epochs, expected):
    model = OnlineLinearRegression(solver="batch", learning_rate=rate, epochs=epochs).fit(*sets[0])
    assert line(model) == approx(expected, abs=5e-8)


@pytest.mark.parametrize(
    ("penalty", "which", "expected"),
    [
        ({"l2": 2 / 100}, 0, (4.5168493629, 2.1407931185, -1.484684015)),  # Ridge(alpha=1) on 100 rows.
        ({"l1": 2}, 0, (-3.0240779280, 1.1183267305, -0.3863843021)),  # Lasso(alpha=1).
        ({}, 1, (5.10993, 1.97805, -1.51987)),
    ],
)
def test_batch_descent_reaches_the_exact_solvers(sets, penalty, which, expected):
    model = OnlineLinearRegression(solver="batch", epochs=150_000, **penalty).fit(*sets[which])
    assert line(model) == approx(expected, abs=1e-4)


def test_sgd_with_a_falling_rate_settles_on_one_set_and_then_on_the_next(sets):
    model = OnlineLinearRegression(steps="adaptive", learning_rate=1, epochs=20_000, warm_start=True)
    assert line(model.fit(*sets[0])) == approx((4.621, 2.163, -1.498), abs=0.02)
    assert line(model.fit(*sets[1])) == approx((5.107, 1.975, -1.529), abs=0.02)


@pytest.mark.parametrize("solver", ["sgd", "batch"])
def test_a_frozen_coefficient_keeps_its_value_exactly_while_the_others_learn(sets, solver):
    model = OnlineLinearRegression(solver=solver, l1=0.01, l2=0.01, half_life=50, warm_start=True)
    before = line(model.fit(*sets[0]))
    after = line(model.set_params(freeze=[0]).fit(*sets[1]).partial_fit(*sets[1]))
    assert [old == new for old, new in zip(before, after, strict=True)] == [False, True, False]
