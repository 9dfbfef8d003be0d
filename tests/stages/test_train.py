"""The trainer, and the whole loop in memory."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from benchmarks.learning.streams import days, precision, replayed, simulated
from pehra.messages import wire
from pehra.messages.events import FRAUD
from pehra.messages.internal import ALLOW, Examples, Reputations
from pehra.model.basis import Basis
from pehra.model.committee import BLIND
from pehra.model.versions import Snapshot
from pehra.replay.feed import choose_feed
from pehra.replay.files import labels_from_frame, payments_from_frame
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.commands import Adopt, Pause
from pehra.stages.fold import Turn
from pehra.stages.train import Train
from pehra.units import DAY_MS, HOUR_MS
from pehra_sim import load_scenario
from tests.support.backtests import history
from tests.support.events import payment, payments
from tests.support.graded import stream

BASIS = Basis(Settings().signals)


@pytest.fixture(scope="module")
def examples():
    """All that JOIN sends in nine days, over which the ring moves."""
    scenario = load_scenario("ring").changed(days=9, payers=5000, move_days=[6])
    blocks = [block for _, sent in stream(scenario, Settings(), step_ms=HOUR_MS) for block in sent]
    return Examples(
        np.concatenate([b.rows for b in blocks]), BASIS.names, np.concatenate([b.codes for b in blocks])
    )


def cut(examples, places):
    codes_before = np.append(0, (examples.rows["sampled"] > 0).cumsum())
    parts = zip(np.split(examples.rows, places), np.split(examples.codes, codes_before[places]), strict=True)
    return [Examples(rows, examples.features, codes) for rows, codes in parts]


def trained(blocks, **learning):
    train = Train(Settings(learning=learning), BASIS)
    for block in blocks:
        train.step([block], Turn(0))
    return train


@settings(max_examples=8)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_weights_do_not_depend_on_batching(examples, shares):
    places = np.sort(np.array(shares) * len(examples.rows)).astype(int)
    whole, parts = trained([examples]).learner, trained(cut(examples, places)).learner
    assert whole.tally.drifts == 1
    assert wire.encode(parts.state()) == wire.encode(whole.state())


def test_reports_and_second_examples_on_payments_with_a_doubted_clock_fade_nothing(examples):
    """Every payment that format 1 cached has such a clock."""
    rows = examples.rows.copy()
    rows["payment"]["clock_in_doubt"] |= rows["payment"]["clock_ms"] < np.median(rows["payment"]["clock_ms"])
    doubted, sure = trained([Examples(rows, examples.features, examples.codes)]), trained([examples])
    assert np.array_equal(doubted.learner.weights, sure.learner.weights)
    assert np.array_equal(doubted.grades.rolling, sure.grades.rolling)


def test_a_run_of_future_dates_drops_no_reputation(examples):
    *_, last = cut(examples, [len(examples.rows) - 1000])
    rows = last.rows.copy()
    rows["payment"]["clock_ms"] += 365 * DAY_MS
    rows["payment"]["clock_in_doubt"] = True
    train = trained([examples])
    known = train.reputation.rows()["key"]
    train.step([Examples(rows, last.features, last.codes)], Turn(0))
    assert train.learner.tally.time.now_ms > rows["payment"]["clock_ms"].min()
    assert len(known) > 100 and np.isin(known, train.reputation.rows()["key"]).all()


def test_saving_loading_and_going_on_equals_a_run_that_never_stopped(examples):
    first, second = cut(examples, [len(examples.rows) * 2 // 3])
    resumed, saved = trained([]), wire.decode(wire.encode(trained([first]).snapshot()), Snapshot)
    resumed.load(saved.learner)
    resumed.load(Reputations(saved.reputations))
    resumed.step([second], Turn(0))
    assert wire.encode(resumed.learner.state()) == wire.encode(trained([examples]).learner.state())


def test_frozen_features_keep_their_weights_through_drift_and_forgetting(examples):
    weights = trained([examples], freeze=["hour"], half_life="2d").learner.weights
    assert not weights[:, BASIS.weights_of(["hour"])].any()
    assert weights[:, BASIS.weights_of(["amount"])].any()


def test_the_blind_member_learns_nothing_of_the_tactic(examples):
    blind = trained([examples]).learner.weights[BLIND]
    assert not blind[BASIS.weights_of(["amount", "hour", "kind", "channel", "mcc", "new_device"])].any()
    assert blind[BASIS.weights_of(["payee_age_days"])].any()


@pytest.mark.parametrize("shrinking", [{"half_life": "1d"}, {"l2": 0.5}])
def test_forgetting_and_l2_keep_weights_small(examples, shrinking):
    plain, shrunk = (trained([examples], **rules).learner.weights[:, 1:] for rules in ({}, shrinking))
    assert np.linalg.norm(shrunk) < 0.8 * np.linalg.norm(plain)


def test_a_report_on_an_immature_payment_moves_weights_only_after_drift(examples):
    rows = examples.rows
    early = ((rows["now"] == FRAUD) & ~rows["updates_weights"]).nonzero()[0]
    for place, moves in ((early[100], False), (early[-30], True)):
        before, report, _ = cut(examples, [place, place + 1])
        weights = [trained(blocks).learner.weights for blocks in ([before], [before, report])]
        assert (weights[0] != weights[1]).any() == moves


@pytest.mark.parametrize("brake", ["pause", "rollback"])
def test_a_report_that_was_braked_is_not_learnt_when_its_payment_matures(examples, brake):
    place = ((examples.rows["now"] == FRAUD) & ~examples.rows["updates_weights"]).nonzero()[0][100]
    before, report, after = cut(examples, [place, place + 1])
    train = trained([before])
    snapshot = train.snapshot()
    train.obey(Pause(brake == "pause"), Turn(0))
    train.step([report], Turn(0))
    train.obey(Pause(False) if brake == "pause" else Adopt(snapshot, "a rollback"), Turn(0))
    assert train.step([after], Turn(0)).counts["examples", "skipped"] == 1
    assert train.learner.tally.frauds == trained([examples]).learner.tally.frauds - 1


def test_a_wrong_date_does_not_move_the_trainers_time(examples):
    rows = examples.rows.copy()
    rows["payment"]["time_ms"][rows["updates_weights"].nonzero()[0][[0, 9000]]] += 27_000 * DAY_MS
    train, clean = trained([Examples(rows, examples.features, examples.codes)]), trained([examples])
    assert train.learner.tally.hour == clean.learner.tally.hour
    assert train.grades.rolling["payments"].sum() == pytest.approx(clean.grades.rolling["payments"].sum())


def test_scoring_changes_no_weight(examples):
    pipeline = Pipeline(Settings())
    pipeline.serving_state.update(trained([examples]).learner.model(1, 0))
    before = pipeline.serving_state.committee.weights.copy()
    pipeline.score(payments([payment(id_) for id_ in "ab"]))
    assert np.array_equal(pipeline.serving_state.committee.weights, before)


@pytest.fixture(scope="module")
def two_moves():
    return simulated("ring", 0, days=21, payers=6000, move_days=[7, 14])


def test_each_move_is_partly_caught_at_once_raises_one_alarm_and_is_learnt(two_moves):
    feed, start_ms = two_moves
    run = replayed(feed)
    assert ((feed.payments.time_ms[run.drifts] - start_ms) / DAY_MS).tolist() == pytest.approx([8, 15], abs=1)
    assert precision(feed, run.scores, days(feed, start_ms, 10, 14)) > 0.85
    for move in (7, 14):
        first_day = days(feed, start_ms, move, move + 1)
        assert (run.actions[first_day] != ALLOW)[feed.payments.fraud[first_day] == 1].mean() > 0.3
    reported, last_week = feed.verdicts() == FRAUD, days(feed, start_ms, 14, 20)
    assert 0.8 < run.scores[last_week].sum() / reported[last_week].sum() < 1.25


@pytest.mark.parametrize("response", ["raise_rate", "partial_reset", "full_reset"])
def test_each_response_to_drift_beats_none(two_moves, response):
    feed, start_ms = two_moves
    with_it, without = (replayed(feed, learning={"on_drift": name}).scores for name in (response, "nothing"))
    after = days(feed, start_ms, 8, 10)
    assert precision(feed, with_it, after) > precision(feed, without, after) + 0.05


def test_no_single_feature_finds_mixed_fraud():
    feed, start_ms = simulated("mixed", 0)
    run, graded = replayed(feed, keep_features=True), days(feed, start_ms, 7, 28)
    fraud = feed.payments.fraud[graded] == 1
    for codes in run.codes[np.arange(len(run.scores))[graded]].T.astype(int):
        bins = (codes + 255) // 256
        rate_in_bin = np.bincount(bins, fraud) / np.maximum(np.bincount(bins), 1)
        assert average_precision_score(fraud, rate_in_bin[bins]) < 0.5


class TestSignals:
    def precision(self, values):
        frame, labels = history()
        own = {"signals": {"numeric": ["risk"]}, "decisions": {"budget": 0.03}}
        frame, given = frame.with_columns(risk=pl.Series(values)), Settings(**own)
        feed = choose_feed(payments_from_frame(frame, given), labels_from_frame(labels, given))
        scores = replayed(feed, **own).scores
        assert np.isfinite(scores).all()
        return precision(feed, scores, slice(len(frame) * 5 // 8, None))

    @pytest.fixture
    def telling(self):
        fraud = history()[0]["fraud"].to_numpy()
        return np.random.default_rng(0).lognormal(3 * fraud, 0.7)

    @pytest.mark.parametrize("scale", [1e-3, 1e9])
    def test_a_signal_is_learnt_at_any_scale(self, telling, scale):
        assert self.precision(telling * scale) > self.precision(telling * np.nan) + 0.03

    def test_extreme_values_do_no_harm(self, telling):
        spoilt = telling.copy()
        spoilt[3000:3500] = np.resize([1e300, 1e-300, np.nan, np.inf, -1e300], 500)
        assert self.precision(spoilt) == pytest.approx(self.precision(telling), abs=0.02)

    def test_adding_or_removing_one_keeps_the_other_weights(self, examples):
        state = trained([examples]).learner.state()
        wider = Settings(signals={"categorical": ["city"]})
        grown = Train(wider, Basis(wider.signals))
        grown.load(state)
        back = trained([])
        back.load(grown.learner.state())
        assert grown.learner.weights.size > state.weights.size
        assert np.array_equal(back.learner.weights, state.weights)
