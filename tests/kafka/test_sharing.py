"""How several processes share a deployment, and which ones may not join it."""

import re
import signal
from collections import Counter

from confluent_kafka.admin import NewTopic

from pehra.stages.fold import Stream
from pehra.units import DAY_MS
from tests.support.audit import audit
from tests.support.wait import wait_until


def shares(process):
    """How many partitions of each stage it works on."""
    page = process.get("/metrics")[1]
    return Counter(re.findall(r'^pehra_lag_offsets\{.*stage="(\w+)"', page, re.MULTILINE))


def await_even_shares(processes, partitions):
    def even():
        held = [shares(process) for process in processes]
        counts = {stage: [share[stage] for share in held] for stage in sum(held, Counter())}
        whole = all(sum(counts.get(stage, ())) == number for stage, number in partitions.items())
        return whole and all(max(each) - min(each) <= 1 for each in counts.values())

    wait_until(even, f"even shares among {len(processes)}", 120)


def test_each_stage_is_shared_evenly_and_only_partitions_that_move_are_restored(trial):
    topic = trial.cluster.name(Stream.TRANSACTIONS)
    trial.cluster.admin.create_topics([NewTopic(topic, 6)])[topic].result()
    scorers, learners = [], []
    for _ in range(4):
        scorers.append(trial.start_faulty("score"))
        learners.append(trial.start_faulty("learn"))
        assert shares(scorers[-1].ready()), "it was ready before it had restored its share"
        trial.play(DAY_MS // 4)
        await_even_shares(scorers, {"route": 6, "score": 4})
        await_even_shares(learners, {"labels": 4, "join": 4, "train": 1})
        if len(scorers) == 2:
            assert "Restoring" not in scorers[0].log()
    trial.close_books()
    assert audit(trial) == {}


def test_a_successor_ends_a_dead_scorers_transaction_and_a_splitting_setting_is_refused(trial):
    trial.settings["kafka__client__transaction_timeout_ms"] = 900_000  # so that only fencing can end it
    scorers = [trial.start_faulty("score"), trial.start("score", decisions__budget=0.02)]
    await_even_shares(scorers, {"score": 4})
    stray = trial.start("score", topics__scores="elsewhere")
    trial.play(DAY_MS)
    trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
    assert stray.popen.wait(120) == 1
    assert "The setting topics.scores differs" in stray.log().splitlines()[-1]

    dead = trial.strike(scorers[:1], "SIGKILL", "all_written", meanwhile=lambda: trial.play(DAY_MS // 24))
    assert dead.popen.wait(60) == -signal.SIGKILL
    trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
    assert audit(trial, learning=False) == {}
    assert trial.records("elsewhere") == []

    assert scorers[1].stop() == 0
    assert not trial.cluster.members("score"), "it must leave the group, not wait to be expelled"
    trial.start("score", topics__scores="elsewhere").ready()
