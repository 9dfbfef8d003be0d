import numpy as np
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.linear_model import Ridge

from pehra import OnlineLinearRegression, OnlineLogisticRegression, predict_then_learn
from pehra.errors import PehraError


def steady(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.standard_normal((rows, 5))
    return x, (random.random(rows) < expit(x @ [1, -1, 0.5, 0, 2] - 2)).astype(int)


@pytest.mark.parametrize("delay", [0, 1, 7, 10**12])
def test_matches_a_loop_that_predicts_and_then_learns(delay):
    x, y = steady(40)
    by_hand, expected = OnlineLinearRegression(), []
    for t in range(len(y)):
        expected.append(by_hand.predict(x[[t]])[0] if t > delay else 0)
        if t >= delay:
            by_hand.partial_fit(x[[t - delay]], y[[t - delay]])
    model = OnlineLinearRegression()
    result = predict_then_learn(model, x, y, delay=delay)
    assert result.predictions == approx(expected)
    assert result.losses == approx((expected - y) ** 2)
    assert model.coef_.tolist() == OnlineLinearRegression().partial_fit(x, y).coef_.tolist()


def test_a_label_changes_no_score_made_before_it_arrives():
    x, y = steady(100)
    flipped = np.where(np.arange(100) == 30, 1 - y, y)
    a, b = (predict_then_learn(OnlineLogisticRegression(), x, labels, delay=20) for labels in (y, flipped))
    assert np.flatnonzero(a.predictions != b.predictions)[0] == 30 + 20 + 1


@pytest.mark.parametrize("seed", range(3))
def test_regret_grows_no_faster_than_the_square_root_at_a_rate_of_half_over_root_t(seed):
    x, y = steady(100_000, seed)
    lengths = [1000, 3000, 10_000, 30_000, 100_000]
    options = {"steps": "inverse_sqrt", "learning_rate": 0.5}
    regrets = [predict_then_learn(OnlineLogisticRegression(**options), x[:t], y[:t]).regret for t in lengths]
    assert 0 < np.polyfit(np.log(lengths), np.log(regrets), 1)[0] <= 0.6


def test_regret_is_negative_when_learning_beats_every_fixed_model():
    x, y = steady(10_000)
    x[5000:] *= -1
    assert predict_then_learn(OnlineLogisticRegression(), x, y).regret < -500


def test_the_linear_comparator_is_ridge_regression():
    x, y = steady(200)
    with_bias = np.column_stack([x, np.ones(200)])
    ridge = Ridge(alpha=10, fit_intercept=False).fit(with_bias, y)
    result = predict_then_learn(OnlineLinearRegression(), x, y, penalty=20)
    assert result.best_losses == approx((ridge.predict(with_bias) - y) ** 2)


@pytest.mark.parametrize("option", [{"delay": -1}, {"delay": 0.5}, {"penalty": 0}, {"model": Ridge()}])
def test_a_senseless_argument_is_refused_by_name(option):
    with pytest.raises(PehraError, match=next(iter(option))):
        predict_then_learn(**{"model": OnlineLinearRegression(), "X": [[1.0]], "y": [1.0]} | option)
