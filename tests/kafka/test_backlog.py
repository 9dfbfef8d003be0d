"""A first start on topics that are already full."""

import polars as pl
from sklearn.metrics import average_precision_score

from pehra.kafka.cluster import Cluster
from pehra.messages.hashing import hash_ids
from pehra.settings import Settings
from pehra.stages.fold import Stream
from pehra.units import DAY_MS
from pehra_sim import Simulation, label_messages, load_scenario, payment_messages
from tests.support.backtests import backtest
from tests.support.trial import Trial

PARTITIONS = 12


def test_a_backlog_is_learnt_as_a_replay_learns_it(broker, prefix, tmp_path):
    simulation = Simulation(load_scenario("ring").changed(days=21, payers=4000), 0)
    payments, labels = simulation.advance(21 * DAY_MS)
    usual = {"labels__window": "45d", "labels__hold": "3d", "labels__guard": True}
    with Trial(broker.bootstrap, prefix, tmp_path, kafka__partitions=PARTITIONS, **usual) as trial:
        kafka = {"bootstrap": broker.bootstrap, "prefix": prefix, "partitions": PARTITIONS}
        Cluster(Settings(kafka=kafka)).prepare()
        trial.pay(payment_messages(payments), payments["payer"].to_list())
        trial.send("labels", label_messages(labels))
        learner, scorer = trial.start("learn").ready(), trial.start("score")
        scorer.wait_for(lambda: scorer.metric("scores") == len(payments), "every score", 240)
        old = (payments["time_ms"] < payments["time_ms"].max() - DAY_MS).sum()
        learner.wait_for(
            lambda: learner.metric("waiting_payments") <= len(payments) - old, "them to mature", 30
        )
        trial.settle(Stream.EXAMPLES)
        learnt = {
            row[0]
            for block in trial.examples()
            for row in block.rows["payment"]["id"][block.rows["updates_weights"]].tolist()
        }
        live = pl.DataFrame(trial.scores(), schema=["id", "score"], orient="row")

    assert learnt >= set(hash_ids(payments["id"][:old].to_list())[:, 0].tolist())
    graded = payments.with_columns(replay=backtest(payments, labels).scores).join(live, on="id")
    graded = graded.filter(pl.col("time_ms") >= simulation.start_ms + 7 * DAY_MS)
    backlog, replay = (average_precision_score(graded["fraud"], graded[name]) for name in ("score", "replay"))
    print(
        f"Average precision on days 8 to 21 of {len(payments):,} payments: {backlog:.3f}, replay {replay:.3f}"
    )
    assert abs(backlog - replay) < 0.05
