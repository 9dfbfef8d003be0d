import numpy as np
import pytest

from pehra.features.payee import PayeeProfiles
from pehra.features.scales import MISSING
from pehra.messages.events import Payments
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.fold import Turn
from tests.support.events import payment, payments


def views(*messages):
    return PayeeProfiles().observe(
        payments([payment(f"T{i}", **fields) for i, fields in enumerate(messages)])
    )


def test_strangers_who_pay_one_account_are_counted_and_a_regular_is_not():
    strangers = [{"payer": f"victim{i}@bank", "payee": "mule@bank"} for i in range(14)]
    regular = [{"payer": "asha@bank", "payee": "grocer@bank"}] * 14
    seen = views(*strangers, *regular)
    assert seen[["payments_1h", "newcomers_1h"]][[13, 27]].tolist() == [(14, 14), (14, 1)]


def test_a_first_payment_finds_no_habits_and_the_next_finds_its_age_and_amount():
    first, second = views({"amount": 500}, {"hours": 6})
    assert np.isnan([first["usual_rupees"], first["minutes_since_last"]]).all()
    assert (second["age_days"], second["usual_rupees"], second["minutes_since_last"]) == (0.25, 500, 360)


def test_counts_are_the_same_whichever_payment_comes_first():
    early, later, last = ({"hours": hours} for hours in (0, 1, 2))
    for order in ((early, later, last), (later, early, last)):
        assert views(*order)[-1]["payments_1h"] == pytest.approx(1 + np.exp(-1) + np.exp(-2))


def test_a_payment_that_never_passed_the_payee_stage_is_scored_without_its_features():
    pipeline, left_by_an_upgrade = Pipeline(Settings()), payments([payment("old")])
    passed = pipeline.recallers[0].recall(payments([payment("new")]))
    scores, scored = pipeline.scorer.step([Payments.join([left_by_an_upgrade, passed])], Turn(0)).sends[:2]
    assert scores.message.ids == ["old", "new"]
    missing = scored.message.codes[:, pipeline.basis.names.index("payee_payments")] == MISSING
    assert missing.tolist() == [True, False]
