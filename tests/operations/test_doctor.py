"""`pehra doctor`. Its check of rights is in tests/kafka/test_security.py."""

import time
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka.admin import NewTopic

from pehra.kafka import broker_version
from pehra.kafka.cluster import Cluster
from pehra.service import manifest
from pehra.service.doctor import examine
from pehra.settings import Settings
from tests.support.events import payment
from tests.support.wait import wait_until


def cluster_of(deployment, **settings):
    return Cluster(
        Settings(kafka={"bootstrap": deployment.bootstrap, "prefix": deployment.prefix}, **settings)
    )


def faults(cluster):
    found = [(check, finding) for check, finding in examine(cluster) if finding.verdict != "ok"]
    return "\n".join(f"{verdict} {check}: {text}" for check, (verdict, text) in found)


def test_on_an_empty_cluster_it_passes_and_creates_nothing(deployment):
    done = deployment.run("doctor")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "a first start can create them" in " ".join(done.stdout.split())
    assert not [name for name in cluster_of(deployment).existing_topics() if deployment.prefix in name]


def test_each_fault_is_named_with_its_remedy(deployment, monkeypatch):
    cluster, prefix = cluster_of(deployment), deployment.prefix
    late = {"cleanup.policy": "compact"}
    made = [NewTopic(f"{prefix}transactions", 1), NewTopic(f"{prefix}pehra.checkpoints", 1, config=late)]
    for answer in cluster.admin.create_topics(made).values():
        answer.result()
    cluster.prepare()
    manifest.agree(cluster)
    deployment.send("labels", [{"id": "T1", "fraud": True}, {"id": "T2"}, b"{"])
    monkeypatch.setattr(broker_version, "_SINCE_4_3", 1)  # which every broker has

    with ThreadPoolExecutor() as threads:
        examined = threads.submit(faults, cluster_of(deployment, timezone="UTC", labels={"window": "400d"}))

        def pay_from_a_slow_clock():
            deployment.send("transactions", [payment("T1")], timestamp=int(1000 * (time.time() - 3)))
            return examined.done()

        wait_until(pay_from_a_slow_clock, "the findings", 120)
    for expected in (
        "warn version: The broker answers like Kafka 4.3",
        f"fail topics: Topic {prefix}pehra.ledger has retention.ms=",
        f"--topic {prefix}pehra.checkpoints --add-config delete.retention.ms=600000",
        "fail settings: The setting timezone is UTC",
        "s ahead of the producer's",
        f"fail input: Of the newest 3 messages in {prefix}labels, 1 can be used",
    ):
        assert expected in examined.result()
    assert f"in {prefix}transactions" not in examined.result()
