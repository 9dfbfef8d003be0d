import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pehra_sim import Simulation, load_scenario
from pehra_sim.clock import DAY_MS, HOUR_MS, IST_OFFSET_MS
from pehra_sim.scenario import SCENARIOS

RING = load_scenario("ring")
HOUR = (pl.col("time_ms") + IST_OFFSET_MS) % DAY_MS // HOUR_MS


@pytest.fixture(scope="module")
def ring():
    return Simulation(RING, seed=3).advance(28 * DAY_MS).payments


def test_merchant_share_and_mean_amounts_match_upi(ring):
    means_paise = dict(ring.group_by("kind").agg(pl.col("amount_paise").mean()).rows())
    assert (ring["kind"] == "p2m").mean() == pytest.approx(0.59, rel=0.15)
    assert means_paise == pytest.approx({"p2m": 62_700, "p2p": 266_600}, rel=0.15)


def test_the_busiest_hours_are_upi_s_two_peaks(ring):
    busiest = ring.group_by(hour=HOUR).len().top_k(7, by="len")["hour"]
    assert set(busiest) == {10, 11, 12, 17, 18, 19, 20}


def test_amounts_are_heavy_tailed_and_within_limits(ring):
    amounts = ring["amount_paise"]
    assert amounts.quantile(0.999) > 50 * amounts.median()
    assert 100 <= amounts.min() < amounts.max() <= 500_000_00
    assert ring.filter(kind="p2p")["amount_paise"].max() <= 100_000_00


def test_volume_and_fraud_rate_are_as_set(ring):
    assert len(ring) / 28 == pytest.approx(RING.payments_per_day, rel=0.03)
    assert ring["fraud"].mean() == pytest.approx(RING.fraud_rate, rel=0.15)


def test_ids_are_unique_and_time_never_goes_back(ring):
    assert ring["id"].is_unique().all()
    assert ring["id"].str.len_chars().max() <= 35
    assert ring["time_ms"].is_sorted()
    assert not (ring["payer"] == ring["payee"]).any()


def test_mules_rotate_and_take_good_payments_too(ring):
    fraud = ring.filter("fraud")
    lives_ms = fraud.group_by("payee").agg(pl.col("time_ms").max() - pl.col("time_ms").min())["time_ms"]
    assert lives_ms.quantile(0.95) < 2.1 * DAY_MS
    assert len(ring.filter(~pl.col("fraud")).join(fraud, on="payee", how="semi")) > len(fraud) / 4


def test_honest_new_accounts_draw_crowds_of_strangers(ring):
    def crowded(payments):
        """Payees that open after the first week and have 25 payers within two days, none of them victims."""
        opened_ms = pl.col("time_ms").min().over("payee")
        early = payments.filter(
            opened_ms > pl.col("time_ms").min() + 7 * DAY_MS, pl.col("time_ms") < opened_ms + 2 * DAY_MS
        )
        payees = early.group_by("payee").agg(pl.col("payer").n_unique(), pl.col("fraud").any())
        return len(payees.filter(pl.col("payer") >= 25, ~pl.col("fraud")))

    plain = Simulation(RING.changed(look_alikes=[]), seed=3).advance(28 * DAY_MS).payments
    assert crowded(ring) >= crowded(plain) + 15


def test_a_million_payers_at_upi_s_own_fraud_rate():
    scenario = RING.changed(payers=1_000_000, fraud_rate=1e-5)
    payments = Simulation(scenario).advance(10 * HOUR_MS).payments
    assert payments["payer"].n_unique() > 200_000
    assert 0 < payments["fraud"].sum() < 70


def test_a_festival_lifts_good_spending_and_leaves_fraud_alone():
    scenario = load_scenario("festival").changed(festival={"day": 1, "days": 1})
    simulation = Simulation(scenario)
    before, during, after = (simulation.advance(DAY_MS).payments for _ in range(3))
    assert len(during) > 1.4 * max(len(before), len(after))
    assert during["amount_paise"].mean() > 1.6 * before["amount_paise"].mean()
    assert during["fraud"].mean() < scenario.fraud_rate


@pytest.mark.parametrize("name", SCENARIOS)
def test_every_scenario_makes_fraud_and_reports(name):
    payments, labels = Simulation(load_scenario(name)).advance(DAY_MS)
    assert 30 < payments["fraud"].sum() < 140
    assert len(labels) > 5


@settings(max_examples=10)
@given(st.lists(st.integers(0, 9 * HOUR_MS), min_size=1, max_size=8), st.booleans())
def test_traffic_does_not_depend_on_the_steps(steps_ms, weekday_batch):
    reports = {"feed": "everything", "delay_hours": 1, "weekday_batch": weekday_batch}
    scenario = load_scenario("mixed").changed(payers=500, fraud_rate=0.05, move_days=[0.3], reports=reports)
    stepped, at_once = Simulation(scenario), Simulation(scenario)
    ticks = [stepped.advance(step_ms) for step_ms in steps_ms]
    whole = at_once.advance(sum(steps_ms))
    assert pl.concat(tick.payments for tick in ticks).equals(whole.payments)
    assert pl.concat(tick.labels for tick in ticks).equals(whole.labels)
    assert stepped.moves == at_once.moves
