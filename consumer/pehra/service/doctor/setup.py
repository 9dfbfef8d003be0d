"""Checks of the brokers, and of what is set up on them."""

from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, TopicCollection

from pehra.kafka import provision
from pehra.kafka.broker_version import is_4_3_or_later
from pehra.kafka.clients import REQUEST_TIMEOUT_S, lacking
from pehra.kafka.cluster import Cluster
from pehra.kafka.topics import INPUTS, role
from pehra.service import keys, manifest
from pehra.service.doctor.finding import Finding
from pehra.service.rights import grants
from pehra.stages.fold import Stream

_DENIED = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)


def version(cluster: Cluster) -> Iterator[Finding]:
    if is_4_3_or_later(cluster.settings):
        yield Finding(
            "warn",
            "The broker answers like Kafka 4.3 or later. 4.3.0 to 4.4.0 can leave a commit unmarked for ever "
            "(KAFKA-20734). Ask for its exact version, and if it is one of those, change it.",
        )
    else:
        yield Finding("ok", "The broker does not answer like Kafka 4.3.0 to 4.4.0, which can lose a commit.")


def rights(cluster: Cluster) -> Iterator[Finding]:
    how: dict[str, Any] = {"include_authorized_operations": True, "request_timeout": REQUEST_TIMEOUT_S}
    missing = []
    for grant in grants(cluster):
        if grant.resource == "topic":
            answers = cluster.admin.describe_topics(TopicCollection(grant.names), **how)
        elif grant.resource == "group":
            answers = cluster.admin.describe_consumer_groups(grant.names, **how)
        else:
            continue
        for name, answer in answers.items():
            if denied := _denied(grant.operations, answer):
                missing.append(f"{' and '.join(denied)} {grant.resource} {name}")
    if missing:
        raise lacking(", ".join(missing))
    yield Finding("ok", "Topics and groups are allowed. A transactional id cannot be tried without writing.")


def _denied(operations: tuple[str, ...], answer: Future[Any]) -> list[str]:
    if failure := answer.exception():
        return list(operations) if failure.args[0].code() in _DENIED else []
    if (allowed := answer.result().authorized_operations) is None:  # before Kafka 2.3
        return []
    names = {operation.name.replace("_", "") for operation in allowed}
    return [operation for operation in operations if operation.upper() not in names]


def topics(cluster: Cluster) -> Iterator[Finding]:
    metadata = cluster.admin.list_topics(timeout=REQUEST_TIMEOUT_S)
    present = [topic for topic in cluster.topics.values() if topic.name in metadata.topics]
    findings = []
    if missing := [topic for topic in cluster.topics.values() if topic not in present]:
        provision.create_missing(cluster.admin, missing, pretend=True)
        findings.append(Finding("ok", f"{len(missing)} are missing, and a first start can create them."))
    for key, topic in cluster.topics.items():
        if role(key) in INPUTS and topic in missing:
            remedy = "If you write to it already, check kafka.prefix and the names under [topics]."
            findings.append(Finding("warn", f"There is no topic {topic.name}. {remedy}"))
    for topic, actual in provision.settings_of(cluster.admin, [topic for topic in present if topic.needs]):
        if fault := provision.unsafe(topic, actual):
            findings.append(Finding("fail", fault))
        elif advice := provision.untuned(topic, actual):
            findings.append(Finding("warn", advice))
    yield from findings or [Finding("ok", f"All {len(present)} exist, with safe settings.")]
    cluster.check_partitions(metadata.topics)


def replication(cluster: Cluster) -> Iterator[Finding]:
    metadata, planned = cluster.admin.list_topics(timeout=REQUEST_TIMEOUT_S), list(cluster.topics.values())
    faults = [provision.weak_replication(metadata, planned)]
    if len(metadata.brokers) < provision.REPLICAS:
        faults.append(f"Brokers in service: {len(metadata.brokers)}. It takes three to outlive a failure.")
    present = [topic for topic in planned if topic.name in metadata.topics]
    partitions = {t.name: list(metadata.topics[t.name].partitions.values()) for t in present}
    if lagging := [
        name for name, all_ in partitions.items() if any(len(p.isrs) < len(p.replicas) for p in all_)
    ]:
        faults.append(
            f"Replicas of {', '.join(lagging)} are out of sync. Bring back the broker that holds them."
        )
    replicated = [t for t in present if t.needs and any(len(p.replicas) > 2 for p in partitions[t.name])]
    described = provision.settings_of(cluster.admin, replicated)
    if alone := [topic.name for topic, actual in described if actual.get("min.insync.replicas") == "1"]:
        faults.append(
            f"One broker alone can accept a write to {', '.join(alone)}. Set min.insync.replicas=2."
        )
    warnings = [Finding("warn", fault) for fault in faults if fault]
    yield from warnings or [Finding("ok", f"{len(metadata.brokers)} brokers, and every replica is in sync.")]


def settings(cluster: Cluster) -> Iterator[Finding]:
    if cluster.name(Stream.CHECKPOINTS) not in cluster.existing_topics() or not (
        theirs := manifest.read(cluster)
    ):
        yield Finding("ok", "Pehra has never run here, so any settings will do.")
        return
    manifest.checked_settings(cluster, theirs)
    if theirs.fixed["secret"] == keys.UNKEYED:
        yield Finding(
            "warn",
            "This deployment began with no key, so whoever reads its topics can test a guess at an address. "
            "Limit who may read them, or begin again from a warm start under another prefix.",
        )
    else:
        yield Finding("ok", "They match those with which the topics were written.")
