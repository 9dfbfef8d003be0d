import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pehra.messages.stream_time import StreamTime
from pehra.messages.timekeeper import DOUBT_MS, Timekeeper
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS
from tests.support.events import START_MS

STEADY = START_MS + np.arange(8000) * MINUTE_MS
YEAR_MS = 365 * DAY_MS


def judge(times_ms, arrived_ms=None, **how):
    return Timekeeper().judge(times_ms, np.zeros_like(times_ms) if arrived_ms is None else arrived_ms, **how)


@pytest.mark.parametrize("error_ms", [-50 * YEAR_MS, 46 * HOUR_MS, 70 * YEAR_MS])
@pytest.mark.parametrize("wrong", [slice(500, 510), slice(101, None, 10)])
def test_wrong_dates_move_neither_the_clock_nor_a_row_into_the_future(error_ms, wrong):
    times = STEADY.copy()
    times[wrong] += error_ms
    stamps = judge(times)
    assert (stamps["time_ms"] <= STEADY).all()
    assert (stamps["time_ms"] == times)[times == STEADY].all()
    assert 0 <= (STEADY - stamps["clock_ms"]).min() <= (STEADY - stamps["clock_ms"]).max() <= 11 * MINUTE_MS


@pytest.mark.parametrize("error_ms", [-50 * YEAR_MS, 70 * YEAR_MS])
def test_a_wrong_first_date_is_soon_outvoted_and_settles_nothing(error_ms):
    times, seen = STEADY[:100].copy(), StreamTime()
    times[0] += error_ms
    stamps = judge(times)
    assert (stamps["time_ms"][1:] == times[1:]).all()
    assert (seen.follow(stamps)[3:] == times[3:]).all()
    assert seen.settled_ms <= times[-1]


@pytest.mark.parametrize("error_ms", [5 * HOUR_MS, 70 * YEAR_MS])
def test_on_a_live_feed_no_run_of_dates_gets_ahead_of_its_arrival(error_ms):
    times = STEADY.copy()
    times[100:] += error_ms
    stamps = judge(times, STEADY + 200)
    assert np.abs(stamps["time_ms"] - STEADY).max() == np.abs(stamps["clock_ms"] - STEADY).max() == 200


def test_a_simulation_that_starts_now_may_run_ahead_of_the_wall_clock():
    stamps = judge(STEADY, START_MS + np.arange(len(STEADY)) * 100)
    assert (stamps["time_ms"] == STEADY).all()
    assert stamps["clock_ms"][-1] == STEADY[-1]


@pytest.mark.parametrize("how", ["live", "sorted", "historical"])
def test_the_clock_follows_a_real_gap_which_is_settled_days_later(how):
    times, seen = STEADY.copy(), StreamTime()
    times[1000:] += 30 * DAY_MS
    stamps = judge(times, times if how == "live" else None, sorted_by_time=how == "sorted")
    assert (stamps["time_ms"] != times).sum() == (40 if how == "historical" else 0)
    seen.follow(stamps[: 1000 + DOUBT_MS // MINUTE_MS - 10])
    assert (seen.settled_ms == times[999]) == (how != "live")
    seen.follow(stamps[1000:])
    assert seen.settled_ms == seen.now_ms == times[-1]


def test_right_dates_take_back_a_run_of_wrong_ones_before_it_is_settled():
    times, seen = STEADY[:3000].copy(), StreamTime()
    times[1000:1500] += YEAR_MS
    stamps = judge(times)
    assert seen.follow(stamps[:1500])[-1] == times[1499]
    assert seen.settled_ms == times[999]
    assert seen.follow(stamps[1500:])[-1] == times[-1]


def test_doubt_ends_on_traffic_that_comes_one_day_a_week():
    seen, times = StreamTime(), np.concatenate([STEADY[:500] + week * 7 * DAY_MS for week in range(50)])
    seen.follow(judge(times))
    assert seen.now_ms - seen.settled_ms < 30 * DAY_MS


@pytest.mark.parametrize("a_day", [1, 5, 20])
def test_at_low_volume_the_clock_keeps_up(a_day):
    times = START_MS + np.random.default_rng(0).exponential(DAY_MS / a_day, 500).cumsum().astype(int)
    stamps = judge(times)[10:]
    assert (stamps["clock_ms"] == times[10:]).mean() > 0.95
    assert (stamps["time_ms"] == times[10:]).all()


def test_an_old_payment_is_late_and_keeps_its_time():
    times = STEADY[:100].copy()
    times[80] -= 3 * DAY_MS
    stamps = judge(times)
    assert stamps["late"].nonzero()[0].tolist() == [80]
    assert (stamps["time_ms"] == times).all()


@given(st.lists(st.integers(1, 4 * 10**12), max_size=60), st.integers(0, 60))
def test_batching_does_not_matter(times, cut):
    times, keeper = np.array(times, np.int64), Timekeeper()
    parts = [keeper.judge(part, np.zeros_like(part)) for part in (times[:cut], times[cut:])]
    assert np.concatenate(parts).tolist() == judge(times).tolist()
