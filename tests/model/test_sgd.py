import numpy as np
import pytest
from pytest import approx

from pehra.model.losses import log_loss
from pehra.model.sgd import STEP_RULES, UpdateRule, Weights, descend, forget, sigmoid


def test_a_margin_of_a_thousand_gives_a_probability_and_a_finite_loss():
    assert (sigmoid(-1000.0), sigmoid(1000.0)) == (0, 1)
    assert [log_loss(margin, y) for margin in (-1000.0, 1000.0) for y in (0.0, 1.0)] == [0, 1000, 1000, 0]


@pytest.mark.parametrize(
    ("steps", "moved"), [("constant", 3 + 4), ("inverse_sqrt", 3 + 4 / 2**0.5), ("adaptive", 3 / 3 + 4 / 5)]
)
@pytest.mark.parametrize("index", [np.array([0]), None])
def test_each_rule_takes_its_own_steps(steps, moved, index):
    weights = Weights.zeros(2)
    for t, residual in enumerate([-3.0, -4.0], start=1):
        descend(weights, UpdateRule(STEP_RULES[steps], 0.1), t, index, np.ones(1), residual)
    assert weights.value == approx([0.1 * moved, 0])


def test_forgetting_spares_frozen_weights_and_the_intercept_and_ignores_the_size_of_steps():
    weights = Weights(np.ones(3), np.ones(3), free=np.array([2.5, 0, 1]), penalised=np.array([1.0, 1, 0]))
    forget(weights, 0.5, 0.25)
    assert weights.value.tolist() == [0.5, 1, 1]
    assert weights.squares.tolist() == [0.25] * 3
