import numpy as np
import polars as pl
import pytest

from pehra.errors import PehraError
from pehra.replay.feed import choose_feed
from pehra.replay.files import labels_from_frame, payments_from_frame
from pehra.replay.ground_truth import find_ground_truth
from pehra.settings import Settings
from pehra.units import DAY_MS

START_MS = 1_800_000_000_000


def payments(count=10, **columns):
    """One a day."""
    days = pl.int_range(count, eager=True)
    usual = {"id": days.cast(pl.String), "time_ms": START_MS + days * DAY_MS, "payer": "a@b", "payee": "c@d"}
    return payments_from_frame(pl.DataFrame(usual | columns).with_columns(amount_paise=100), Settings())


def labels(*rows):
    """Each is a payment's number, whether it is fraud, and the day that the label came."""
    timed = [(str(number), fraud, START_MS + day * DAY_MS if day else 0) for number, fraud, day in rows]
    return labels_from_frame(pl.DataFrame(timed, ["id", "fraud", "time_ms"], orient="row"), Settings())


def test_a_fraud_column_with_no_delay_is_a_week_late_and_says_so():
    feed = choose_feed(payments(2, fraud=[1, 0]), None)
    assert (feed.time_ms - feed.payments.time_ms).tolist() == [7 * DAY_MS] * 2
    assert "7 days after its payment (assumed" in feed.about


def test_beside_a_labels_file_the_fraud_column_only_grades():
    feed = choose_feed(payments(3, fraud=[1, 1, 0]), labels((2, True, 3)))
    assert feed.positions.tolist() == [2]
    assert find_ground_truth(feed).fraud.tolist() == [1, 1, 0]


def test_a_repeated_row_is_no_further_report():
    in_a_file = choose_feed(payments(), labels((1, True, 3), (1, True, 3), (2, True, 4), (1, True, 9)))
    in_a_column = choose_feed(payments(3, id=["a", "a", "b"], fraud=[1, 1, 1]), None, 2 * DAY_MS)
    for feed in (in_a_file, in_a_column):
        assert feed.reports_by(START_MS + 10 * DAY_MS) == 2
        assert feed.delays_ms.tolist() == [2 * DAY_MS] * 2


def test_a_label_on_a_shared_id_grades_none_of_its_payments():
    file = payments(6, id=list("112233"), payee=["a", "b", "a", "a", "a", "b"])
    feed = choose_feed(file, labels((1, True, 2), (2, True, 4), (9, False, 30), (9, False, 30)))
    assert find_ground_truth(feed).fraud.tolist() == [-1, -1, 1, 0, 0, 0]


def test_payments_too_young_to_be_reported_are_not_graded():
    feed = choose_feed(payments(), labels((1, True, 3), (6, True, 8), (8, True, 8), (5, False, 8)))
    assert find_ground_truth(feed).fraud.tolist() == [0, 1, 0, 0, 0, 0, 1, -1, -1, -1]


def test_the_latest_label_is_the_truth_and_a_failed_payments_silence_is_none():
    file = payments(4, outcome=["success", "success", "failed", "failed"])
    feed = choose_feed(file, labels((0, False, 9), (0, True, 1), (3, True, 4), (1, False, 9)))
    assert find_ground_truth(feed).fraud.tolist() == [0, 0, -1, 1]


@pytest.mark.parametrize(
    ("trusted", "truth"),
    [(["chargeback"], [1, 0, 0, 1, 1]), (["analyst"], [0, 0, 0, 0, 1]), ([], [0, 0, 0, 1, 1])],
)
def test_of_labels_that_disagree_the_more_trusted_is_the_truth(trusted, truth):
    said = [
        *[("0", True, 5, "Chargeback"), ("0", False, 6, "analyst")],
        *[("1", True, 5, "chargeback"), ("1", False, 6, "chargeback")],
        *[("2", True, 5, "chargeback"), ("2", False, 6, None)],
        *[("3", False, 5, "analyst"), ("3", True, 6, "chargeback")],
        *[("4", True, 30, "analyst"), ("4", True, 31, "analyst")],
    ]
    frame = pl.DataFrame(said, ["id", "fraud", "time_ms", "source"], orient="row")
    frame = frame.with_columns(time_ms=START_MS + pl.col("time_ms") * DAY_MS)
    feed = choose_feed(payments(5), labels_from_frame(frame, Settings(labels={"sources": trusted})))
    assert find_ground_truth(feed).fraud.tolist() == truth


def test_the_last_answer_among_a_payments_rows_is_its_truth():
    file = payments(
        9,
        id=list("abcdabcda"),
        payer=list("xxxxxxxxy"),
        payee=list("yyyyyyyyx"),
        fraud=[0, None, 1, 1, 1, 0, None, 0, 0],
    )
    truth = find_ground_truth(choose_feed(file, None), repeats=np.arange(4, 8))
    assert truth.fraud[[0, 1, 2, 3, 8]].tolist() == [1, 0, 1, 0, 0]
    assert "empty" not in truth.about


@pytest.mark.parametrize(("cells", "truth"), [([1, None, None], [1, 0, 0]), ([1, None, 0], [1, -1, 0])])
def test_empty_cells_are_good_only_in_a_column_that_marks_only_fraud(cells, truth):
    assert find_ground_truth(choose_feed(payments(3, fraud=cells), None)).fraud.tolist() == truth


def test_labels_with_no_time_take_the_delay():
    feed = choose_feed(payments(), labels((4, True, None), (1, True, 5)), 2 * DAY_MS)
    assert ((feed.time_ms - START_MS) // DAY_MS).tolist() == [5, 6]


def test_a_delay_that_would_do_nothing_is_refused():
    with pytest.raises(PehraError, match="--column fraud=HEADER"):
        choose_feed(payments(), None, DAY_MS)
    with pytest.raises(PehraError, match="Give --labels alone"):
        choose_feed(payments(), labels((1, True, 5)), DAY_MS)
