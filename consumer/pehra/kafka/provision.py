"""Creating the topics that are missing, and judging those that exist."""

import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import Future

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ClusterMetadata, ConfigResource, NewTopic, ResourceType

from pehra.errors import PehraError
from pehra.kafka.clients import REQUEST_TIMEOUT_S, lacking
from pehra.kafka.topics import Config, Topic
from pehra.units import HOUR_MS

REPLICAS = 3
_PORTABLE = (
    "cleanup.policy",
    "max.message.bytes",
    "message.timestamp.type",
    "retention.bytes",
    "retention.ms",
)
"""The settings that even MSK Serverless accepts. They are all that Pehra needs; the rest is tuning."""

_TUNING = {"segment.bytes", "delete.retention.ms"}
_MANAGED_LEAST = {"segment.bytes": 50 * 2**20, "segment.ms": 4 * HOUR_MS}
_REFUSED_SETTING = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)

log = logging.getLogger(__name__)


def portable(config: Config) -> Config:
    return {name: value for name, value in config.items() if name in _PORTABLE}


def _offers(topic: Topic, replicas: int) -> list[Config]:
    """A topic's settings, from the best to those that the strictest managed service allows."""
    best = {**topic.config, **({"min.insync.replicas": 2} if replicas == REPLICAS else {})}
    managed = {name: value for name, value in best.items() if name != "unclean.leader.election.enable"}
    managed |= {name: max(int(best[name]), least) for name, least in _MANAGED_LEAST.items() if name in best}
    return [best, managed, portable(best)]


def create_missing(admin: AdminClient, topics: list[Topic], pretend: bool = False) -> None:
    """It asks for three replicas however many brokers it sees, because one may be down just now."""
    existing = admin.list_topics(timeout=REQUEST_TIMEOUT_S).topics
    missing, replicas, offer = {t.name: t for t in topics if t.name not in existing}, REPLICAS, 0
    while missing:
        wanted = [_new_topic(topic, replicas, offer) for topic in missing.values()]
        answers = admin.create_topics(wanted, request_timeout=30, validate_only=pretend)
        errors = {name: error for name, answer in answers.items() if (error := _failure(answer))}
        missing = {name: missing[name] for name in errors}
        if not errors:
            if not pretend:
                _report(len(wanted), replicas, offer)
            return
        name, error = next(iter(errors.items()))
        if error.code() == KafkaError.INVALID_REPLICATION_FACTOR and replicas > 1:
            replicas -= 1
        elif error.code() in _REFUSED_SETTING and offer + 1 < len(_offers(missing[name], replicas)):
            offer += 1
        else:
            raise PehraError(
                f"Topic {name} is missing, or Pehra lacks the right to Describe it, and it cannot be "
                f"created ({error.str()}). `pehra topics` prints what to ask for."
            )


def _new_topic(topic: Topic, replicas: int, offer: int) -> NewTopic:
    config = {name: str(value) for name, value in _offers(topic, replicas)[offer].items()}
    return NewTopic(topic.name, topic.partitions, replicas, config=config)


def _failure(answer: Future[None]) -> KafkaError | None:
    failure = answer.exception()
    return failure.args[0] if failure and failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS else None


def _report(created: int, replicas: int, offer: int) -> None:
    if offer:
        log.info("The cluster limits topic settings, so some of Pehra's tuning is left out")
    if replicas < REPLICAS:
        log.info(
            "Created %d topics with replication %d, since the cluster has no more brokers", created, replicas
        )


def settings_of(admin: AdminClient, topics: list[Topic]) -> Iterator[tuple[Topic, dict[str, str | None]]]:
    asked = {ConfigResource(ResourceType.TOPIC, topic.name): topic for topic in topics}
    answers = admin.describe_configs(list(asked), request_timeout=REQUEST_TIMEOUT_S) if asked else {}
    for resource, answer in answers.items():
        try:
            yield asked[resource], {name: entry.value for name, entry in answer.result().items()}
        except KafkaException as failure:
            if failure.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise lacking(f"DescribeConfigs on topic {asked[resource].name}") from None
            raise


def unsafe(topic: Topic, actual: Mapping[str, str | None]) -> str | None:
    """The settings under which Kafka would drop or reject what Pehra stores, and their remedy."""
    if not (wrong := [name for name, needed in topic.needs.items() if not _meets(actual.get(name), needed)]):
        return None
    has = ", ".join(f"{name}={actual[name]}" for name in wrong)
    return f"Topic {topic.name} has {has}, which could lose data. {_how_to_set(topic, wrong)}"


def untuned(topic: Topic, actual: Mapping[str, str | None]) -> str | None:
    """The settings that keep a compacted topic longer than it need be, and their remedy."""
    most = {
        name: max(int(topic.config[name]), _MANAGED_LEAST.get(name, 0)) for name in _TUNING & {*topic.config}
    }
    if not (loose := sorted(name for name in most if int(actual.get(name) or 0) > most[name])):
        return None
    return f"Topic {topic.name} is compacted late, which slows every restore. {_how_to_set(topic, loose)}"


def _how_to_set(topic: Topic, names: list[str]) -> str:
    settings = ",".join(f"{name}={topic.config[name]}" for name in names)
    return f"Fix it with: kafka-configs.sh --alter --topic {topic.name} --add-config {settings}"


def _meets(value: str | None, needed: str | int) -> bool:
    if value is None or value in (str(needed), "-1"):  # -1 is "no limit"
        return True
    return isinstance(needed, int) and needed != -1 and int(value) >= needed


def weak_replication(cluster: ClusterMetadata, topics: list[Topic]) -> str | None:
    """The topics that have fewer replicas than the cluster could give them, and the remedy."""
    possible = min(len(cluster.brokers), REPLICAS)
    weak = [
        topic.name
        for topic in topics
        if topic.name in cluster.topics
        and any(
            len(partition.replicas) < possible for partition in cluster.topics[topic.name].partitions.values()
        )
    ]
    if not weak:
        return None
    return (
        f"Fewer than {possible} brokers hold {', '.join(weak)}, so one that fails "
        "can stop Pehra or lose data. Add replicas with kafka-reassign-partitions.sh."
    )
