"""Creating topics on a real broker, behind stand-ins that refuse what managed services are known to."""

from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException

from pehra.kafka import provision
from pehra.kafka.cluster import Cluster
from pehra.settings import Settings
from pehra.stages.fold import Stream

MSK_SERVERLESS = {
    "cleanup.policy",
    "max.message.bytes",
    "message.timestamp.type",
    "retention.bytes",
    "retention.ms",
}


def self_hosted(config):
    return None


def confluent_cloud(config):
    too_small = int(config.get("segment.bytes", 2**30)) < 52_428_800
    return KafkaError.POLICY_VIOLATION if too_small else None


def msk_serverless(config):
    return KafkaError.INVALID_CONFIG if config.keys() - MSK_SERVERLESS else None


@pytest.mark.parametrize(
    ("policy", "segment_mib", "markers_kept_ms"),
    [(self_hosted, 8, 600_000), (confluent_cloud, 50, 600_000), (msk_serverless, 1024, 86_400_000)],
)
def test_topics_are_as_well_tuned_as_the_service_allows(broker, prefix, policy, segment_mib, markers_kept_ms):
    cluster = Cluster(Settings(kafka={"bootstrap": broker.bootstrap, "prefix": prefix}))
    create, asked = cluster.admin.create_topics, []

    def create_if_allowed(topics, **how):
        asked.append(topics[0].replication_factor)
        refused = {topic.topic: Future() for topic in topics if policy(topic.config)}
        for topic in topics:
            if topic.topic in refused:
                refused[topic.topic].set_exception(KafkaException(KafkaError(policy(topic.config))))
        allowed = [topic for topic in topics if topic.topic not in refused]
        return refused | (create(allowed, **how) if allowed else {})

    cluster.admin.create_topics = create_if_allowed
    cluster.prepare()
    assert asked[0] == 3  # however few brokers are in sight
    topics = [cluster.topics[Stream.CHECKPOINTS], cluster.topics[Stream.SCORES]]
    actual = {
        topic.name.removeprefix(prefix): has for topic, has in provision.settings_of(cluster.admin, topics)
    }
    assert actual["pehra.checkpoints"]["segment.bytes"] == str(segment_mib * 2**20)
    assert actual["pehra.checkpoints"]["delete.retention.ms"] == str(markers_kept_ms)
    assert actual["scores"]["retention.ms"] == str(topics[1].config["retention.ms"])


@pytest.mark.parametrize(
    ("brokers", "replicas", "weak"), [(1, 1, False), (3, 2, True), (3, 3, False), (6, 3, False)]
)
def test_replication_is_weak_if_the_cluster_allows_more(brokers, replicas, weak):
    topic = Cluster(Settings()).topics[Stream.LEDGER]
    partitions = {0: SimpleNamespace(replicas=range(replicas))}
    metadata = SimpleNamespace(
        brokers=range(brokers), topics={topic.name: SimpleNamespace(partitions=partitions)}
    )
    assert (topic.name in (provision.weak_replication(metadata, [topic]) or "")) == weak
