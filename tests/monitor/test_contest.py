import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from pehra.monitor.contest import Answers, judge

COUNT = 20_000


def contest(seed, live=2.5, shadow=2.5, fraud_rate=0.01, thresholds=(2.5, 2.5)):
    """Each side sees fraud so many standard deviations above the rest, through noise of its own."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(COUNT) < fraud_rate
    margins = [rng.normal(skill * fraud) for skill in (live, shadow)]
    sides = [
        Answers(own, own > threshold, np.zeros(COUNT))
        for own, threshold in zip(margins, thresholds, strict=True)
    ]
    return judge(fraud, np.ones(COUNT), np.ones(COUNT), *sides), fraud, margins


def test_the_clearly_better_side_wins_with_the_figures_that_scikit_learn_gives():
    result, fraud, margins = contest(0, shadow=3.5)
    assert (result.winner, contest(0, live=3.5)[0].winner) == ("shadow", "live")
    found = result.average_precision
    assert [found.live, found.shadow] == pytest.approx([average_precision_score(fraud, m) for m in margins])
    assert found.low < found.shadow - found.live < found.high


def test_equal_sides_are_seldom_told_apart_and_the_interval_usually_holds_the_truth():
    results = [contest(seed)[0] for seed in range(40)]
    assert sum(result.winner is not None for result in results) <= 4
    assert sum(r.average_precision.low < 0 < r.average_precision.high for r in results) >= 35


def test_more_fraud_caught_with_more_false_alerts_wins_nothing():
    result = contest(0, thresholds=(3, 1.5))[0]
    assert (result.recall.winner, result.precision.winner, result.winner) == ("shadow", "live", None)


def test_a_handful_of_frauds_decides_nothing():
    assert contest(0, live=0, shadow=9, fraud_rate=0.0005)[0].winner is None


def test_with_equal_scores_a_rule_that_catches_more_wins_and_a_lucky_threshold_does_not():
    _, fraud, (margins, _) = contest(0)
    by_rule = fraud & (np.arange(COUNT) % 2 == 0)
    live = Answers(margins, margins > 2.5, np.zeros(COUNT))
    for rule_sets, winner in ((by_rule, "shadow"), (live.rule_sets, None)):
        shadow = Answers(margins, live.flagged | by_rule, rule_sets)
        assert judge(fraud, np.ones(COUNT), np.ones(COUNT), live, shadow).winner == winner
