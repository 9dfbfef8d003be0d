import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pehra.features.scales import HIGHEST, LOWEST
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.fold import Turn
from tests.support.events import payment, payments


def codes_of(pipeline, messages):
    return np.concatenate([block.codes for block in pipeline.score(payments(messages))[1]])


def features(history, **last):
    """The features of one payer's last payment, after those of `history`. Times are hours in UTC."""
    pipeline = Pipeline(Settings(timezone="UTC"))
    messages = [
        payment(f"T{i}", **{"payer": "asha@bank"} | fields) for i, fields in enumerate([*history, last])
    ]
    coded = zip(pipeline.basis.features, codes_of(pipeline, messages)[-1].tolist(), strict=True)
    return {f.name: f.scale.value_at((code - LOWEST) / (HIGHEST - LOWEST)) for f, code in coded if code}


def test_a_payer_who_always_pays_99_is_not_alarming_at_100():
    history = [{"hours": 24 * day, "amount": 99} for day in range(60)]
    assert 0 < features(history, hours=24 * 60, amount=100)["amount_z"] < 0.2


def test_midnight_is_usual_for_a_night_owl_and_noon_is_not():
    midnight = 24 - 14  # the tests' time starts at 14:00
    history = [{"hours": midnight + 24 * day + day % 3 - 1} for day in range(30)]
    usual, odd = (features(history, hours=midnight + 24 * 30 + hour) for hour in (0, 12))
    assert (usual["hour"], odd["hour"]) == pytest.approx((0, 12), abs=0.01)
    assert usual["hour_z"] < 0.5 < 5 < odd["hour_z"]


def test_a_fraud_does_not_become_the_payers_usual_amount():
    history = [{"hours": day, "amount": 100} for day in range(20)] + [{"hours": 20, "amount": 90_000}]
    found = features(history, hours=21, amount=100)
    assert found["amount_over_usual"] == pytest.approx(1, rel=0.1)
    assert found["week_outliers"] == pytest.approx(1, rel=0.02)


def test_a_payee_stays_new_for_a_while():
    history = [{"hours": 0}, {"hours": 48, "payee": "mule@bank"}]
    new_payee = [
        features(history, hours=48.25, payee=f"{p}@bank")["new_payee"] for p in ("x", "mule", "shop")
    ]
    assert new_payee == pytest.approx([1, 15, 10_000], rel=0.01)


@pytest.mark.parametrize(("hours", "minutes", "days"), [(0.5, 0, 0), (1 + 24 * 8, 10_000, 8)])
def test_ages_stay_in_their_range_for_a_payment_out_of_order_or_long_after(hours, minutes, days):
    pipeline, new = Pipeline(Settings()), {"payer": "asha@bank", "payee": "new@bank", "device": "new"}
    sent = [payment("T1", 0, payer="asha@bank", device="old"), payment("T2", 1, **new)]
    scores, _ = pipeline.score(payments([*sent, payment("T3", hours, **new)]))
    found = dict(zip(pipeline.basis.names, scores.inputs[:, -1], strict=True))
    assert (found["new_payee"], found["days_since_new_device"]) == (minutes, days)


def test_counts_decay_and_leave_out_nothing():
    found = features([{"hours": 0}] * 3, hours=1)
    assert found["payments_1h"] == pytest.approx(1 + 3 / np.e, rel=0.01)


@pytest.mark.parametrize("stray_hours", [-25, -24 * 365 * 50, 46, 24 * 365 * 70])
def test_one_wrong_date_leaves_the_payers_velocity_as_it_was(stray_hours):
    burst = [{"hours": minute / 60} for minute in range(40)]
    clean = features(burst, hours=0.7)["payments_1h"]
    assert features([*burst, {"hours": stray_hours}], hours=0.7)["payments_1h"] == pytest.approx(
        clean, abs=1.1
    )


def test_a_payer_who_reuses_an_id_for_another_payee_gets_a_score():
    sent = [payment("T1", payee=payee) for payee in ("shop@bank", "mule@bank", "shop@bank")]
    block, pipeline = payments(sent), Pipeline(Settings())
    assert pipeline.score(block)[0].rows["payee"].tolist() == block.rows["payee"][:2].tolist()
    # After a resize only the payer's profile remembers them.
    assert pipeline.scorer.step([payments(sent)], Turn(0)).counts["repeats", "score"] == 3


def test_a_resend_is_known_by_a_profile_that_kept_its_id_alone():
    pipeline, resend = Pipeline(Settings()), payments([payment("T1")])
    table = pipeline.scorer.memory.trackers["payer"].table
    table.rows["ids"][table.slots(resend.rows["payer"]), 0] = resend.rows["id"][:, 0]
    assert pipeline.score(resend)[0].ids == []


@given(
    st.lists(st.tuples(st.integers(0, 3), st.floats(0, 500), st.integers(0, 10**5)), min_size=2, max_size=40),
    st.sets(st.integers(1, 39)),
)
def test_features_do_not_depend_on_batching(drawn, cuts):
    messages = [
        payment(
            f"T{i % 30}", hours, payer=f"p{payer}@bank", payee=f"s{amount % 5}", amount=amount, device=i % 4
        )
        for i, (payer, hours, amount) in enumerate(drawn)
    ]
    whole, pipeline = Pipeline(Settings()).score(payments(messages))[1], Pipeline(Settings())
    batches = [batch.tolist() for batch in np.split(np.array(messages), sorted(cuts)) if len(batch)]
    parts = [block.codes for batch in batches for block in pipeline.score(payments(batch))[1]]
    assert np.array_equal(np.concatenate(parts), whole[0].codes)
