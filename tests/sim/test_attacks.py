import polars as pl

from pehra_sim import Simulation, load_scenario
from pehra_sim.clock import DAY_MS, HOUR_MS, IST_OFFSET_MS

RING = load_scenario("ring").changed(payers=500, fraud_rate=0.06, days=12, move_days=[8])
HOUR = (pl.col("time_ms") + IST_OFFSET_MS) % DAY_MS // HOUR_MS


def run(blocks):
    """Play the ring against a defence that blocks the payments that match an expression."""
    simulation, ticks = Simulation(RING), []
    for tick in simulation.ticks(6 * HOUR_MS):
        simulation.stopped(tick.payments.filter(blocks)["id"])
        ticks.append(tick)
    return simulation, pl.concat(tick.payments for tick in ticks).filter("fraud")


def moves(simulation):
    return [((move.time_ms - simulation.start_ms) // DAY_MS, move.cause) for move in simulation.moves]


def test_an_unblocked_ring_changes_hours_amounts_and_mules_on_schedule():
    simulation, fraud = run(blocks=False)
    before, after = fraud.with_columns(
        hour=HOUR, moved=pl.col("time_ms") >= simulation.moves[0].time_ms
    ).partition_by("moved")
    assert moves(simulation) == [(8, "schedule")]
    assert before["hour"].median() == 2
    assert 11 <= after["hour"].median() < 16
    assert before["amount_paise"].median() < 50_00 < 10_000_00 < after["amount_paise"].median()
    assert after["payee"].is_in(before["payee"].implode()).mean() < 0.15  # Rented accounts can recur.


def test_a_blocked_ring_moves_as_soon_as_it_can_and_drops_its_schedule():
    simulation, _ = run(blocks=pl.col("fraud"))
    assert moves(simulation) == [(5, "blocked"), (10, "blocked")]


def test_a_ring_stays_with_a_tactic_that_gets_through():
    simulation, _ = run(blocks=pl.col("fraud") & (pl.col("amount_paise") < 500_00))
    assert moves(simulation) == [(5, "blocked")]


def test_a_few_stops_and_stops_of_good_payments_do_not_move_it():
    simulation, _ = run(blocks=~pl.col("fraud") | pl.col("id").str.ends_with("7"))
    assert moves(simulation) == [(8, "schedule")]


def test_blocked_payments_are_never_reported():
    scenario = RING.changed(reports={"feed": "everything", "share": 1, "sources": [{"name": "bank"}]})
    simulation = Simulation(scenario)
    first_day = simulation.advance(DAY_MS)
    unlabelled = set(first_day.payments["id"]) - set(first_day.labels["id"])
    blocked = {id_ for id_ in unlabelled if id_[-1] in "02468"}
    simulation.stopped([*blocked, "someone else's id"])
    assert set(simulation.advance(10 * DAY_MS).labels["id"]) & unlabelled == unlabelled - blocked


def test_each_gang_of_mules_uses_its_own_kind_of_account():
    simulation = Simulation(load_scenario("mules").changed(payers=2000, fraud_rate=0.02))
    payments = simulation.advance(18 * DAY_MS).payments
    time_ms = pl.col("time_ms")
    mules = (
        payments.filter("fraud")
        .group_by("attack", "payee")
        .agg(
            first_ms=time_ms.min(), life_ms=time_ms.max() - time_ms.min(), victims=pl.col("payer").n_unique()
        )
        .join(payments.group_by(payee="payer").agg(paid_ms=time_ms.min()), on="payee", how="left")
    )
    aged, slow, passing, scam = (mules.filter(attack=attack.name) for attack in simulation.scenario.attacks)
    assert (aged["paid_ms"] < aged["first_ms"]).mean() > 0.85
    assert slow["life_ms"].median() > 3 * DAY_MS > 3 * passing["life_ms"].max() / 2
    assert (passing["paid_ms"] < passing["first_ms"] + 2 * HOUR_MS).fill_null(False).all()
    assert scam["first_ms"].min() > simulation.start_ms + 14 * DAY_MS
    assert scam["victims"].max() > 25
