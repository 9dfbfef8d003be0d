"""`pehra resize`, with work waiting at every stage."""

import json
import signal

import numpy as np
import polars as pl
import pytest

from pehra.kafka.cluster import Cluster
from pehra.kafka.rebuild import Rebuilder
from pehra.messages import wire
from pehra.messages.events import Payments
from pehra.monitor.monitor import Monitor
from pehra.service.scoring import Scoring
from pehra.settings.api import Api
from pehra.stages.fold import Stream
from pehra.units import DAY_MS
from tests.support.audit import audit_once_each
from tests.support.forked import Forked
from tests.support.http import replica, request
from tests.support.trial import Trial
from tests.support.wait import wait_until

AGGREGATE = {"name": "by_device", "by": "device", "op": "count", "window": "30d"}
EARLY = {
    "id": "EARLY",
    "time": "2024-01-04T12:00:00+05:30",
    "payer": "a@bank",
    "payee": "b@bank",
    "amount": 5,
}
BUSY = {"payer": "busy@bank", "time": "2024-01-01T00:00:00+05:30"}
RESENT = 40  # more than a payer's profile remembers


def start(trial, *arguments):
    return trial.start(*arguments, module="tests.support.faulty", popen=Forked)


def score_a_day(trial):
    """Ends in a crash, which leaves payments between the stages."""
    scorer = start(trial, "score")
    trial.play(DAY_MS)
    trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
    trial.strike([scorer], "SIGKILL", "half_routed", meanwhile=lambda: trial.play(DAY_MS // 24))
    scorer.popen.wait(60)


def resize(trial, partitions, exit_code=0):
    wait_until(lambda: not trial.cluster.members("score"), "the dead scorer to be expelled", 60)
    process = start(trial, "resize", str(partitions))
    assert process.popen.wait(240) == exit_code, process.log()
    if not exit_code:
        trial.settings["kafka__partitions"] = partitions
        kafka = trial.cluster.settings.kafka.model_copy(update={"partitions": partitions})
        trial.cluster = Cluster(trial.cluster.settings.model_copy(update={"kafka": kafka}))
    return process.log()


def payments_in_profiles(trial):
    monitor = Monitor(trial.cluster.settings)
    cluster = Cluster(trial.cluster.settings.model_copy(update={"state_dir": trial.folder}))
    checkpoints = trial.reader.latest(cluster.name(Stream.CHECKPOINTS))
    rebuilder, job = (
        Rebuilder(cluster, trial.reader, monitor, checkpoints),
        Scoring(cluster, monitor).jobs[-1],
    )
    stages = [rebuilder.task(job, partition).stage for partition in range(4)]
    rows = np.concatenate([stage.memory.trackers["payer"].table.rows for stage in stages])
    return dict(rows[["key", "payments"]][rows["key"] != 0].tolist())


@pytest.fixture
def trial(broker, prefix, tmp_path):
    with Trial(broker.bootstrap, prefix, tmp_path, aggregates=[AGGREGATE]) as deployment:
        yield deployment


def test_to_twelve_partitions_and_back_keeps_all_state_even_if_it_is_killed(trial):
    trial.cluster.prepare()
    learner = start(trial, "learn").ready()
    trial.send("labels", [{"id": "EARLY", "fraud": True}])
    trial.pay(
        [json.dumps(EARLY | BUSY | {"id": f"B{n}"}).encode() for n in range(RESENT)], [BUSY["payer"]] * RESENT
    )
    trial.play(DAY_MS)
    score_a_day(trial)
    assert "is running" in resize(trial, 12, exit_code=1)
    assert learner.stop() == 0

    (trial.folder / "die").touch()
    resize(trial, 12, exit_code=-signal.SIGKILL)
    with replica(Cluster(trial.cluster.settings.model_copy(update={"api": Api(port=0)}))) as api:
        assert "payer profiles" in resize(trial, 12)
        assert "pehra resize" in trial.run("score", kafka__partitions=4).stderr
        learner = start(trial, "learn")
        score_a_day(trial)
        trial.settle(Stream.LEDGER)
        ids = [json.loads(message)["id"] for message in trial.payments[:8]]
        assert [request(f"{api}/v1/payments/{id}").status for id in ids] == [200] * 8
    assert learner.stop() == 0
    resize(trial, 4)
    for record in trial.records("pehra.by-payee")[-8:]:  # as a scorer would that had slept through it
        if record.key():
            trial.send("pehra.by-payee", [record.value()], key=record.key(), partition=record.partition() % 4)

    start(trial, "score")
    start(trial, "learn")
    trial.play(DAY_MS)
    for message in trial.payments[:RESENT]:
        trial.post("transactions", message, key=json.loads(message)["payer"])
    trial.pay([json.dumps(EARLY).encode()], [EARLY["payer"]])
    trial.verdicts["EARLY"] = True
    trial.close_books()
    assert audit_once_each(trial) == {}

    # A stage that had forgotten a key, or counted a payment twice, would break the run 1, 2, 3...
    passed = Payments.join([wire.decode(value, Payments) for value in trial.committed(Stream.PAYMENTS)])
    _, first = np.unique(passed.recalled["origin"], return_index=True)
    assert passed.rows["repeat"][first].sum() == RESENT
    passed = passed.take(first[~passed.rows["repeat"][first]])
    aggregate = passed.recalled[trial.cluster.settings.aggregates[0].table]
    counts = pl.DataFrame(
        {name: passed.rows[name] for name in ("payer", "payee", "device")}
        | {"of_payee": passed.recalled["payee"]["earlier_payments"] + 1, "of_device": aggregate}
    )
    unshared = counts.filter(pl.col("device") != 0, pl.col("payer").n_unique().over("device") == 1)
    for by, rows in {"payee": counts, "device": unshared}.items():
        runs = rows.sort(f"of_{by}").select(pl.col(f"of_{by}") == pl.int_range(1, pl.len() + 1).over(by))
        assert len(rows) > 1000 and runs.to_series().all(), by
    assert payments_in_profiles(trial) == dict(counts["payer"].value_counts().iter_rows())
