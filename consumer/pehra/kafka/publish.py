"""Writing outside any transaction: the manifest, and operators' commands."""

from collections.abc import Iterable

from confluent_kafka import KafkaError, Message

from pehra.errors import PehraError
from pehra.kafka.clients import refuse_if_denied
from pehra.kafka.cluster import Cluster
from pehra.kafka.records import Records, records_of
from pehra.kafka.transactions import connected, produce
from pehra.stages.fold import Send


def publish(cluster: Cluster, sends: Iterable[Send]) -> int:
    """Returns, once all is durable, the offset of the last record."""
    return publish_records(cluster, (records_of(cluster, send) for send in sends))


def publish_records(cluster: Cluster, outputs: Iterable[Records]) -> int:
    failures: list[tuple[KafkaError, str | None]] = []
    offset = 0

    def delivered(error: KafkaError | None, record: Message) -> None:
        nonlocal offset
        offset = record.offset() or 0
        if error:
            failures.append((error, record.topic()))

    producer = connected(cluster.producer_config() | {"message.timeout.ms": 60_000, "on_delivery": delivered})
    for records in outputs:
        produce(producer, records)
    producer.flush()
    for error, topic in failures:
        refuse_if_denied(error, f"Write to topic {topic}")
        raise PehraError(f"Cannot write to topic {topic}: {error.str()}")
    return offset
