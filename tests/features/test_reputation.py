import numpy as np
import pytest

from pehra.features.reputation import ROLES, Reputation
from pehra.messages.events import FRAUD, GOOD, UNKNOWN
from pehra.messages.internal import EXAMPLE, SCORED
from pehra.units import DAY_MS
from tests.support.events import START_MS


def tell(reputation, days, now, was=UNKNOWN, delay_days=0):
    examples = np.zeros(len(days), EXAMPLE)
    times_ms = START_MS + np.array(days) * DAY_MS
    examples["payment"]["payee"], examples["payment"]["time_ms"] = 7, times_ms
    examples["payment"]["payer"] = np.array(days) + 100
    examples["was"], examples["now"], examples["updates_reputation"] = was, now, True
    examples["label_ms"] = times_ms + delay_days * DAY_MS
    reputation.learn(examples)


def standing(reputation, day):
    payments = np.zeros(1, SCORED)
    payments["payee"], payments["time_ms"] = 7, START_MS + day * DAY_MS
    return reputation.standings(payments)[ROLES.index("payee"), 0]


def test_a_reversal_undoes_its_report():
    plain, wronged = Reputation(), Reputation()
    for reputation in (plain, wronged):
        tell(reputation, [0, 1], FRAUD)
        tell(reputation, [2], GOOD)
    tell(plain, [3], GOOD)
    tell(wronged, [3], FRAUD)
    tell(wronged, [3], GOOD, was=FRAUD)
    assert standing(wronged, 5).item() == pytest.approx(standing(plain, 5).item(), rel=1e-5)


def test_the_reversal_of_an_only_report_leaves_no_row():
    reputation = Reputation()
    tell(reputation, [0], FRAUD)
    tell(reputation, [0], GOOD, was=FRAUD)
    assert len(reputation) == 0


def test_a_long_run_of_fraud_keeps_its_start_until_a_good_payment_ends_it():
    reputation = Reputation()
    tell(reputation, range(20), FRAUD)
    assert standing(reputation, 20)["streak_days"] == 20
    tell(reputation, [20], GOOD)
    tell(reputation, range(21, 41), FRAUD)
    assert standing(reputation, 41)["streak_days"] == 20


def test_silence_ends_no_run_before_a_report_could_have_come():
    reputation = Reputation()
    tell(reputation, [0], FRAUD, delay_days=7)
    tell(reputation, [1, 2, 3], GOOD)
    assert [standing(reputation, day)["goods_since"] for day in (7, 9.5, 11)] == [0, 2, 3]


def test_an_old_reputation_leaves():
    reputation = Reputation()
    tell(reputation, [0], FRAUD)
    assert len(reputation.prune(START_MS + 89 * DAY_MS)) == 0
    assert len(reputation.prune(START_MS + 91 * DAY_MS)) == 2
    assert len(reputation) == 0


def test_the_reversal_of_a_report_that_was_never_told_spares_the_others():
    reputation = Reputation()
    tell(reputation, [0], FRAUD)
    tell(reputation, [1], GOOD, was=FRAUD)
    assert standing(reputation, 2)["reports"] == 1
