import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pehra.messages.clock import DOUBT_MS, LOST_AFTER_PAYMENTS, MAX_LAG_PAYMENTS, Clock
from pehra.units import DAY_MS, MINUTE_MS
from tests.support.events import START_MS

STEADY = START_MS + np.arange(3000) * MINUTE_MS
YEAR_MS = 365 * DAY_MS


@pytest.mark.parametrize("error_ms", [-50 * YEAR_MS, 30 * DAY_MS, 70 * YEAR_MS])
@pytest.mark.parametrize("wrong", [slice(500, 520), slice(1, None, 10), slice(0, 1)])
def test_wrong_dates_do_not_move_it(error_ms, wrong):
    times = STEADY.copy()
    times[wrong] += error_ms
    readings = Clock().advance(times)
    assert (readings <= STEADY).all()
    assert STEADY[-1] - readings[-1] < 15 * MINUTE_MS


@pytest.mark.parametrize("gap_ms", [DAY_MS, 60 * YEAR_MS])
def test_it_follows_a_real_gap(gap_ms):
    times = np.concatenate([STEADY[:100], STEADY[100 : 100 + MAX_LAG_PAYMENTS] + gap_ms])
    assert Clock().advance(times)[-1] > STEADY[99] + gap_ms


@pytest.mark.parametrize(
    ("error_ms", "late", "back"),
    [(70 * YEAR_MS, True, True), (30 * DAY_MS, False, True), (30 * DAY_MS, True, False)],
)
def test_it_comes_back_from_a_stretch_of_wrong_dates_but_not_from_an_uneven_backlog(error_ms, late, back):
    clock, times = Clock(), START_MS + np.arange(LOST_AFTER_PAYMENTS + 20) * MINUTE_MS
    clock.advance(STEADY + error_ms)
    assert (times[-10] < clock.advance(times, late)[-1] <= times[-1]) == back


@pytest.mark.parametrize("leap_at", range(1000, 6000, 700))
def test_a_leap_is_doubted_for_days_and_then_believed(leap_at):
    clock, times = Clock(), START_MS + np.arange(20_000) * MINUTE_MS
    times[leap_at:] += YEAR_MS
    doubt = DOUBT_MS // MINUTE_MS
    clock.advance(times[: leap_at + doubt])
    assert clock.now_ms - clock.sure_ms == pytest.approx(YEAR_MS, abs=15 * MINUTE_MS)
    clock.advance(times[leap_at + doubt : leap_at + 2 * doubt + MAX_LAG_PAYMENTS])
    assert clock.sure_ms == clock.now_ms


def test_doubt_does_not_pile_up_on_traffic_that_comes_one_day_a_week():
    clock = Clock()
    for week in range(100):
        clock.advance(STEADY[:500] + week * 7 * DAY_MS)
    assert 0 < clock.now_ms - clock.sure_ms < 50 * DAY_MS


@given(st.lists(st.integers(1, 4 * 10**12), max_size=60), st.integers(0, 60))
def test_batching_does_not_matter(times, cut):
    times, clock = np.array(times, np.int64), Clock()
    assert [*clock.advance(times[:cut]), *clock.advance(times[cut:])] == Clock().advance(times).tolist()
