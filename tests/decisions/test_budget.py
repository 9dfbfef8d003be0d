import numpy as np
import pytest

from pehra.decisions.budget import Budget
from pehra.decisions.outlook import Outlooks
from pehra.errors import PehraError
from pehra.settings import load_settings
from pehra.settings.decisions import Decisions
from pehra.units import DAY_MS, HOUR_MS
from tests.support.budgets import flagged_by_partitions

DAYS, DAILY = 8, 20_000
TIMES = (20_000 * DAY_MS + np.arange(DAYS * DAILY) * DAY_MS // DAILY).astype(np.int64)
NOISE = np.random.default_rng(0).normal(-8, 1.5, DAYS * DAILY)
NIGHTLY = np.isin(np.arange(len(TIMES)) % DAILY, np.arange(1500, 2200, 10))
HOMES = np.random.default_rng(1).integers(12, size=len(TIMES))
DAY = np.arange(len(TIMES)) // DAILY


def flagged(margins, times=TIMES, per_day=None):
    return margins > Budget(Decisions(alerts_per_day=per_day)).spend(margins, times)


def daily_alerts(margins, per_day=None):
    return np.bincount(DAY, flagged(margins, per_day=per_day))


@pytest.mark.parametrize(
    "shift", [np.zeros(len(TIMES)), np.linspace(0, 4, len(TIMES)), np.linspace(0, -4, len(TIMES))]
)
def test_alerts_follow_the_budget_as_scores_drift(shift):
    assert daily_alerts(NOISE + shift) == pytest.approx([100] * DAYS, rel=0.25)


def test_a_budget_can_be_a_count_a_day():
    assert daily_alerts(NOISE, per_day=300.0) == pytest.approx([300] * DAYS, rel=0.25)


def test_a_nightly_burst_is_flagged_whole():
    assert flagged(NOISE + 10 * NIGHTLY)[NIGHTLY][70:].mean() > 0.98


def test_ties_flag_nothing():
    assert daily_alerts(np.full(len(TIMES), -5.03)).sum() == 0


def test_a_quiet_stream_gets_its_share_too():
    alerts = flagged(NOISE[:20_000], TIMES[0] + np.arange(20_000) * DAY_MS // 100)
    assert alerts.sum() == pytest.approx(100, rel=0.3)


def test_batching_does_not_matter():
    budget = Budget(Decisions())
    parts = [budget.spend(NOISE[part], TIMES[part]) for part in np.array_split(range(len(TIMES)), 997)]
    assert np.array_equal(np.concatenate(parts), Budget(Decisions()).spend(NOISE, TIMES))


@pytest.mark.parametrize(("per_day", "most"), [(5.0, 8), (100.0, 125)])
def test_a_wave_of_high_scores_stops_at_a_fifth_over_the_budget(per_day, most):
    wave = (np.arange(len(TIMES)) // DAILY == 5) & (np.arange(len(TIMES)) % 40 == 0)
    assert per_day < daily_alerts(NOISE + 10 * wave, per_day=per_day)[5] <= most


def test_a_burst_stops_there_too():
    burst = np.isin(np.arange(len(TIMES)), 5 * DAILY + 10_001 + np.arange(40))
    assert daily_alerts(NOISE + 10 * burst, per_day=5.0)[5] <= 8


@pytest.mark.parametrize("kept", [0.2, 3])
def test_the_budget_is_of_a_usual_day_whatever_the_traffic(kept):
    copies = np.where(NIGHTLY | (DAY < 5) | (DAY > 6), 1, np.random.default_rng(2).poisson(kept, len(DAY)))
    fraud, day = NIGHTLY.repeat(copies), DAY.repeat(copies)
    alerts = flagged(np.random.default_rng(3).normal(-8, 1.5, len(day)) + 10 * fraud, TIMES.repeat(copies))
    assert np.bincount(day, alerts)[4:] == pytest.approx([100] * 4, rel=0.25)
    assert alerts[fraud & (day >= 5)].mean() > 0.98


def test_a_small_budget_has_room_for_one_victims_payments():
    times = TIMES[0] + np.arange(24_000) * DAY_MS // 240
    fraud = (np.arange(24_000) % 1500 >= 1495) & (np.arange(24_000) > 2000)
    alerts = flagged(NOISE[:24_000] + 10 * fraud, times)
    assert alerts[fraud].mean() > 0.9
    assert alerts.sum() == pytest.approx(120, rel=0.25)


def test_twelve_partitions_spend_one_budget_where_the_fraud_is():
    alerts = flagged_by_partitions(NOISE + 10 * NIGHTLY, TIMES, HOMES, HOUR_MS // 2)
    assert alerts[NIGHTLY & (DAY > 0)].mean() > 0.98
    assert np.bincount(DAY, alerts)[1:] == pytest.approx([100] * (DAYS - 1), rel=0.2)


def test_partitions_stop_together():
    wave = (DAY == 4) & (np.arange(len(TIMES)) % 40 == 0)
    assert (
        100
        < flagged_by_partitions(NOISE + 10 * wave, TIMES, HOMES, HOUR_MS // 6)[DAY == 4].sum()
        <= 120 * 1.1
    )


def test_an_outlook_that_comes_after_a_newer_one_is_ignored():
    budget, heard, posts = Budget(Decisions(), Outlooks(2), 1), Outlooks(2), []
    for day in (0, 1):
        budget.spend(NOISE[day == DAY], TIMES[day == DAY])
        posts.append(budget.post(now_ms=1000 * (day + 1)))
    for outlook in reversed(posts):
        heard.hear(outlook)
    assert heard.rows["day"].tolist() == [0, 20_001]


def test_the_history_that_the_first_release_stored_goes_on():
    budget = Budget(Decisions())
    budget.spend(NOISE[DAY < 7], TIMES[DAY < 7])
    restored = Budget(Decisions())
    restored.load(budget.history[["by_hour", "hours", "hour", "today_alerts", "threshold"]])
    thresholds = restored.spend(NOISE[DAY == 7], TIMES[DAY == 7])
    assert thresholds[0] == pytest.approx(np.quantile(NOISE, 0.995), abs=0.2)
    assert (NOISE[DAY == 7] > thresholds).sum() == pytest.approx(100, rel=0.2)


def test_a_threshold_and_a_count_are_refused_together():
    with pytest.raises(PehraError, match="threshold and alerts_per_day contradict"):
        load_settings(options={"decisions": {"threshold": 0.5, "alerts_per_day": 100}})
