"""The topics that Pehra needs: their names, how they are created, and what makes an existing one unsafe."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, ResourceType

from pehra.errors import PehraError
from pehra.kafka.clients import REQUEST_TIMEOUT_S, lacking
from pehra.settings import Settings
from pehra.stages.fold import Stream
from pehra.units import DAY_MS, HOUR_MS

DEAD_LETTER_BYTES = 8 * 2**20
USERS = (Stream.TRANSACTIONS, Stream.LABELS, Stream.SCORES, Stream.DEAD_LETTERS)


class Topic(NamedTuple):
    name: str
    partitions: int
    config: Mapping[str, str | int]
    needs: Mapping[str, str | int]
    """What an existing topic must have: that very word, or at least that number."""


def plan(settings: Settings) -> dict[Stream, Topic]:
    def topic(stream: Stream, partitions: int, needs: Mapping[str, str | int], **more: str | int) -> Topic:
        name = getattr(settings.topics, stream) if stream in USERS else f"pehra.{stream}"
        config = {**needs, **{key.replace("_", "."): value for key, value in more.items()}}
        return Topic(settings.kafka.prefix + name, partitions, config, needs)

    def log(stream: Stream, partitions: int, least_ms: int, spare_ms: int) -> Topic:
        needs: dict[str, str | int] = own | {
            "cleanup.policy": "delete",
            "retention.ms": least_ms,
            "retention.bytes": -1,
        }
        return topic(stream, partitions, needs, retention_ms=least_ms + spare_ms)

    def compacted(stream: Stream, partitions: int = 1, segment_mib: int = 8) -> Topic:
        # Small segments, because the newest one is never compacted and every restore reads it.
        needs = own | {"cleanup.policy": "compact"}
        return topic(stream, partitions, needs, segment_bytes=segment_mib * 2**20, segment_ms=HOUR_MS)

    wide = settings.kafka.partitions
    own: dict[str, str | int] = {"max.message.bytes": 1_000_012, "unclean.leader.election.enable": "false"}
    topics = {
        Stream.TRANSACTIONS: topic(Stream.TRANSACTIONS, wide, {}, message_timestamp_type="LogAppendTime"),
        Stream.LABELS: topic(Stream.LABELS, wide, {}, message_timestamp_type="LogAppendTime"),
        Stream.SCORES: topic(Stream.SCORES, wide, {}),
        Stream.DEAD_LETTERS: topic(
            Stream.DEAD_LETTERS,
            1,
            {"max.message.bytes": DEAD_LETTER_BYTES, "cleanup.policy": "delete"},
            retention_ms=30 * DAY_MS,
        ),
        Stream.BY_PAYEE: log(Stream.BY_PAYEE, wide, DAY_MS, 6 * DAY_MS),
        Stream.PAYMENTS: log(Stream.PAYMENTS, wide, DAY_MS, 6 * DAY_MS),
        Stream.LEDGER: log(Stream.LEDGER, wide, settings.labels.window_ms, 7 * DAY_MS),
        Stream.EXAMPLES: log(Stream.EXAMPLES, 1, DAY_MS, 6 * DAY_MS),
        Stream.PAYEES: compacted(Stream.PAYEES, wide, segment_mib=64),
        Stream.PROFILES: compacted(Stream.PROFILES, wide, segment_mib=64),
    }
    topics |= {stream: compacted(stream) for stream in Stream if stream not in topics}
    if len({topic.name for topic in topics.values()}) < len(topics):
        raise PehraError(
            "Two of the names under [topics] are the same, or one is that of a topic of Pehra's own."
        )
    return topics


def create_missing(admin: AdminClient, topics: list[Topic]) -> None:
    cluster = admin.list_topics(timeout=REQUEST_TIMEOUT_S)
    replicas = min(len(cluster.brokers), 3)
    durable = {"min.insync.replicas": 2} if replicas == 3 else {}
    missing = [
        NewTopic(name, partitions, replicas, config={k: str(v) for k, v in {**config, **durable}.items()})
        for name, partitions, config, _ in topics
        if name not in cluster.topics
    ]
    for name, created in (admin.create_topics(missing, request_timeout=30) if missing else {}).items():
        try:
            created.result()
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise PehraError(
                    f"Topic {name} is missing, or Pehra lacks the right to Describe it, and it cannot be "
                    f"created ({failure.args[0].str()}). `pehra topics` prints what to ask for."
                ) from None


def check_existing(admin: AdminClient, topics: list[Topic]) -> None:
    """Refuse settings under which Kafka would drop or reject what Pehra stores."""
    checked = {ConfigResource(ResourceType.TOPIC, topic.name): topic for topic in topics if topic.needs}
    for resource, described in admin.describe_configs(
        list(checked), request_timeout=REQUEST_TIMEOUT_S
    ).items():
        topic = checked[resource]
        try:
            actual = {name: entry.value for name, entry in described.result().items()}
        except KafkaException as failure:
            if failure.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise lacking(f"DescribeConfigs on topic {topic.name}") from None
            raise
        if unsafe := list(_unsafe(topic, actual)):
            has = ", ".join(f"{name}={actual[name]}" for name in unsafe)
            fix = ",".join(f"{name}={topic.config[name]}" for name in unsafe)
            raise PehraError(
                f"Topic {topic.name} has {has}, which could lose data. "
                f"Fix it with: kafka-configs.sh --alter --topic {topic.name} --add-config {fix}"
            )


def _unsafe(topic: Topic, actual: Mapping[str, str | None]) -> Iterator[str]:
    for name, needed in topic.needs.items():
        value = actual.get(name)
        if value is None or value in (str(needed), "-1"):  # -1 is "no limit"
            continue
        if isinstance(needed, str) or needed == -1 or int(value) < needed:
            yield name
