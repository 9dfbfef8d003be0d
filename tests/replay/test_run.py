import numpy as np
import polars as pl
import pytest

from pehra.messages.internal import BLOCK
from pehra.replay.codes_file import CodesFile
from pehra.replay.periods import Periods
from pehra.settings import Settings
from pehra.units import DAY_MS, HOUR_MS
from tests.support.backtests import backtest, history


@pytest.fixture(scope="module")
def whole():
    return backtest(*history())


@pytest.mark.parametrize("days", [1.5, 5.77])
def test_removing_labels_after_a_time_changes_no_score_before_it(whole, days):
    payments, labels = history()
    cut_ms = payments["time_ms"].min() + round(days * DAY_MS)
    cut = backtest(payments, labels.filter(pl.col("time_ms") < cut_ms))
    before = whole.payments.time_ms <= cut_ms
    np.testing.assert_array_equal(cut.scores[before], whole.scores[before])
    np.testing.assert_array_equal(cut.actions[before], whole.actions[before])
    assert (cut.scores[~before] != whole.scores[~before]).mean() > 0.5


@pytest.mark.parametrize("later", [1, 40, 3500])
def test_a_label_that_arrives_after_n_later_payments_changes_none_of_their_scores(later):
    payments, labels = history()
    payments, place = payments.head(6000), 100
    arrival_ms = payments["time_ms"][place + later]
    report = pl.DataFrame({"id": [payments["id"][place]], "fraud": [True], "time_ms": [arrival_ms]})
    changed = backtest(payments, report).scores != backtest(payments, labels.clear()).scores
    assert not changed[: place + later + 1].any()
    assert changed.any()


def test_blocks_are_marked_but_history_is_learnt_as_it_happened():
    blocking = {"enabled": True, "threshold": 0.3, "max_share": 0.02, "explore_rupees_per_day": 1e6}
    calm = {"on_drift": "nothing"}  # a block is also an alert, so drift is found at another time
    blocked, whole = (backtest(*history(), blocking=rules, learning=calm) for rules in (blocking, {}))
    assert (blocked.actions == BLOCK).sum() > 50
    np.testing.assert_array_equal(blocked.scores, whole.scores)


def test_the_kept_weights_and_features_give_the_scores_that_were_served(whole):
    starts = whole.periods.starts
    codes = whole.codes[starts]
    margins = [model.margins(codes)[period] for period, model in enumerate(whole.committees[:-1])]
    assert len(whole.committees) == len(starts) + 1 == 9
    np.testing.assert_allclose(1 / (1 + np.exp(-np.array(margins))), whole.scores[starts], rtol=1e-5)


def test_features_on_disk_are_read_back_across_gaps_and_mappings():
    positions = np.array([1, 2, 5, 65_535, 65_536, 200_000])
    codes, file = np.arange(1, 19, dtype=np.uint16).reshape(6, 3), CodesFile(3)
    file[positions[:3]], file[positions[3:]] = codes[:3], codes[3:]
    np.testing.assert_array_equal(file[positions], codes)
    assert file[np.array([3, 5])].tolist() == [[0, 0, 0], [7, 8, 9]]
    assert file[positions[:0]].shape == (0, 3)


def test_days_begin_at_local_midnight_and_wild_dates_add_none():
    midnight_ms = 1_704_047_400_000  # 1 January 2024 in India
    times_ms = np.array([1, *(midnight_ms + HOUR_MS * np.arange(5, 240)), 4_102_444_800_000])
    periods = Periods.of(times_ms, Settings().timezone)
    assert periods.starts_ms.tolist() == [midnight_ms + day * DAY_MS for day in range(10)]
    assert periods.sums(np.arange(len(times_ms))).tolist() == [20, *[24] * 8, 25]
