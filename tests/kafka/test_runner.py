"""A scorer on a thread, with commits that fail to order."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from confluent_kafka import Consumer, TopicPartition

from pehra.kafka import task
from pehra.kafka.cluster import Cluster
from pehra.kafka.records import Records
from pehra.kafka.runner import Runner
from pehra.kafka.transactions import Aborted, InDoubt, Transactions
from pehra.monitor.monitor import Monitor
from pehra.service.scoring import Scoring
from pehra.stages.fold import Stream
from tests.support.events import payment
from tests.support.wait import wait_until


@pytest.fixture
def cluster(trial):
    trial.cluster.prepare()
    return Cluster(trial.cluster.settings.model_copy(update={"state_dir": trial.folder}))


def test_a_member_that_has_left_its_group_commits_nothing(trial, cluster):
    source, member = cluster.name(Stream.TRANSACTIONS), Consumer(cluster.consumer_config("score"))

    def assigned():
        member.poll(0.01)
        return member.assignment()

    member.subscribe([source])
    wait_until(assigned, "an assignment")
    generation = member.consumer_group_metadata()
    transactions = Transactions(cluster.producer_config(f"{trial.prefix}writer"), Event())

    def commit(value):
        output = Records(cluster.name(Stream.SCORES), 0, [None], [value])
        transactions.commit([output], [TopicPartition(source, 0, 0)], generation)

    commit(b"as a member")
    member.close()
    with pytest.raises(Aborted):
        commit(b"as a stranger")
    assert [record.value() for record in trial.records("scores")] == [b"as a member"]


def test_failed_commits_lose_and_double_nothing_and_a_stop_leaves_nothing_to_redo(
    trial, cluster, monkeypatch
):
    faults, commit = [(True, InDoubt), (False, InDoubt), (False, Aborted)], Transactions.commit

    def failing(self, outputs, *place):
        has_scores = any(records.topic == cluster.name(Stream.SCORES) for records in outputs)
        lands, failure = faults.pop() if faults and has_scores else (True, None)
        if lands:
            commit(self, outputs, *place)
        if failure:
            raise failure("to order")

    monkeypatch.setattr(Transactions, "commit", failing)
    # With no chores and no timer, only the stop can commit the payments that ROUTE has relayed.
    monkeypatch.setattr(task, "_RELAY_COMMIT_MS", 10**13)
    monitor, stop = Monitor(cluster.settings), Event()
    scoring = Scoring(cluster, monitor)
    scoring.usual_pace = scoring.usual_pace._replace(chores_ms=10**13)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(Runner(scoring, stop).run)
        try:
            for count in (1, 2, 3):
                trial.send("transactions", [payment(f"T{count}")], partition=0)
                wait_until(lambda n=count: running.done() or len(trial.scores()) >= n, "a score", 90)
        finally:
            stop.set()
        running.result()
    assert not faults
    assert Counter(score["id"] for score in trial.scores()) == {"T1": 1, "T2": 1, "T3": 1}
    assert trial.checkpoints(Stream.TRANSACTIONS)[0].offset == 3
