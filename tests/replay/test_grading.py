from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss

from pehra.replay.feed import choose_feed
from pehra.replay.files import labels_from_frame
from pehra.replay.grading import losses
from pehra.replay.grading.alerts import as_many_alerts
from pehra.replay.grading.comparison import compare
from pehra.replay.grading.grade import grade
from pehra.replay.grading.rivals import Rival, training_set
from pehra.replay.grading.span import choose_span
from pehra.replay.ground_truth import find_ground_truth
from pehra.units import DAY_MS
from tests.support.backtests import backtest, history


@pytest.fixture(scope="module")
def span():
    run = backtest(*history())
    return choose_span(run, find_ground_truth(run.feed).fraud)


def against(span, their_score):
    """The findings, had the file held this score."""
    feed = replace(span.run.feed, payments=replace(span.run.payments, their_score=their_score))
    return grade(replace(span.run, feed=feed, codes=None), find_ground_truth(feed), "test")


def test_a_rival_that_ranks_as_pehra_does_is_level_whatever_its_scale(span):
    findings = against(span, 1000 * span.run.scores**0.5 - 7)
    pehra, yours = findings.comparison.contenders
    assert abs(pehra.caught - yours.caught) <= 2
    assert findings.verdict.headline == (
        "Against your current score, Pehra caught about as many frauds and rupees."
    )


def test_a_loss_is_the_headline(span):
    verdict = against(span, span.truth.astype(float)).verdict
    assert verdict.standing == "behind"
    assert verdict.headline.startswith("Against your current score, Pehra caught fewer frauds")


def test_more_frauds_but_fewer_rupees_is_said_in_the_headline(span):
    missed = span.positions[span.fraud & ~span.alerts]
    paise, theirs = span.run.payments.amount_paise.copy(), np.zeros(len(span.truth))
    paise[missed], theirs[missed] = 10**9, 1
    payments = replace(span.run.payments, columns=span.run.payments.columns | {"amount_paise": paise})
    verdict = against(
        replace(span, run=replace(span.run, feed=replace(span.run.feed, payments=payments))), theirs
    ).verdict
    assert verdict.headline == "Against your current score, Pehra caught more frauds but fewer rupees."
    assert verdict.standing == "mixed"


def test_a_score_that_runs_backwards_is_pointed_out(span):
    findings = against(span, -span.run.scores)
    assert findings.verdict.standing == "ahead"
    assert "negate the column" in findings.warnings[-1]


@pytest.mark.parametrize("empty", [slice(15_000, None), slice(9000), slice(10_000, 16_000)])
def test_a_score_is_not_beaten_where_it_was_not_running(span, empty):
    theirs = span.run.scores.copy()
    theirs[empty] = np.nan
    findings = against(span, theirs)
    assert findings.verdict.standing == "level"
    assert "The comparison leaves out" in " ".join(findings.warnings)


def test_wild_dates_and_premature_reports_are_pointed_out():
    payments, labels = history()
    wild = payments.head(2).with_columns(
        id=pl.Series(["old", "new"]), time_ms=pl.Series([10**12, 4 * 10**12])
    )
    early = labels.with_columns(pl.col("time_ms") - 5 * DAY_MS * (pl.int_range(pl.len()) >= pl.len() - 3))
    run = backtest(pl.concat([payments, wild]), early)
    findings = grade(replace(run, codes=None), find_ground_truth(run.feed), "test")
    assert (findings.source.last - findings.source.first).days <= 8
    assert findings.comparison.last <= findings.source.last
    said = " ".join(findings.warnings)
    assert "2 payments had a date far from" in said and "3 reports came before the payment" in said


@pytest.mark.parametrize("levels", [1, 3, 10**9])
def test_every_rival_gets_exactly_as_many_alerts_and_ties_earn_nothing(span, levels):
    scores = np.random.default_rng(0).integers(levels, size=len(span.positions)).astype(float)
    assert as_many_alerts(span, scores).sum() == span.alerts.sum()
    _, rival = compare(span, [Rival("yours", "", "", scores)]).contenders
    assert rival.recall < 0.1
    assert rival.average_precision == pytest.approx(average_precision_score(span.fraud, scores))


def test_the_retrained_rival_sees_only_what_had_arrived(span):
    (payments, labels), run, now = history(), span.run, 15_000
    now_ms = run.payments.time_ms[now]
    positions, fraud, weights = training_set(span, now)
    arrived = labels.filter(pl.col("time_ms") < now_ms)
    assert set(payments["id"].gather(positions[fraud])) == set(arrived["id"])
    assert run.payments.time_ms[positions[~fraud]].max() < now_ms - DAY_MS
    silent = (run.payments.time_ms < now_ms - DAY_MS) & ~np.isin(payments["id"], arrived["id"])
    assert weights[~fraud].sum() == pytest.approx(silent.sum(), rel=0.05)


def test_the_retrained_rival_keeps_its_history_across_a_long_gap():
    payments, labels = history()
    resumed_ms = payments["time_ms"][15_000]
    later = pl.col("time_ms") + (pl.col("time_ms") >= resumed_ms) * 100 * DAY_MS
    run = backtest(payments.with_columns(later), labels.with_columns(later))
    positions, fraud, _ = training_set(choose_span(run, find_ground_truth(run.feed).fraud), 15_000)
    assert set(payments["id"].gather(positions[fraud])) == set(
        labels.filter(pl.col("time_ms") < resumed_ms)["id"]
    )


def test_too_few_alerts_are_blamed_on_the_budget(span):
    actions = np.where(np.arange(len(span.run.actions)) % 100, 0, span.run.actions)
    verdict = grade(
        replace(span.run, actions=actions, codes=None), find_ground_truth(span.run.feed), ""
    ).verdict
    assert verdict.text.endswith("needs 50. Raise the alert budget, or try a longer file.")


def test_regret_agrees_with_scikit_learn(span):
    run, regret = span.run, losses.regret(span)
    inputs = run.basis.matrix(run.codes[np.arange(len(run.scores))]).astype(float)
    best = LogisticRegression(C=1 / regret.penalty, fit_intercept=False, solver="newton-cg", tol=1e-9)
    served, hindsight = (
        log_loss(span.truth, scores, normalize=False)
        for scores in (run.scores, best.fit(inputs, span.truth).predict_proba(inputs)[:, 1])
    )
    assert regret.total == pytest.approx(served - hindsight, rel=1e-3)
    assert regret.cumulative[-1] == pytest.approx(regret.total)
    assert regret.recent == pytest.approx(regret.total - regret.cumulative[0])  # seven of the eight days


def test_few_reports_give_no_verdict(span):
    few = labels_from_frame(history()[1].head(60), span.run.settings)
    run = replace(span.run, feed=choose_feed(span.run.payments, few), codes=None)
    verdict = grade(run, find_ground_truth(run.feed), "test").verdict
    assert verdict.standing == "too_thin"
    assert verdict.text.startswith("Only 60 fraud reports arrived before the file ended")
