"""Following every partition of some topics from near their ends, outside any consumer group."""

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from pehra.kafka.clients import refuse_if_denied, waiting
from pehra.kafka.cluster import Cluster

_BATCH = 2000


class Tail:
    """Sees committed records only."""

    def __init__(self, cluster: Cluster) -> None:
        self._reader = cluster.reader("score")
        self._consumer = Consumer(cluster.consumer_config("score") | {"auto.offset.reset": "earliest"})
        self._widths: dict[str, int] = {}
        self._behind: set[tuple[str | None, int | None]] = set()

    def close(self) -> None:
        with self._reader:
            self._consumer.close()

    @property
    def caught_up(self) -> bool:
        """Whether each partition has been read to its end once."""
        return not self._behind

    def follow(self, topic: str, back: int = 0) -> None:
        """Begin about `back` offsets before the end, over all the topic's partitions."""
        width = self._widths[topic] = self._reader.partitions(topic)
        starts = [max(self._reader.committed_end(topic, p) - back // width, 0) for p in range(width)]
        self._consumer.incremental_assign([TopicPartition(topic, p, start) for p, start in enumerate(starts)])
        self._behind |= {(topic, partition) for partition in range(width)}

    def follow_new_partitions(self) -> None:
        """This waits for the brokers, so a caller that must stay responsive runs it on another thread."""
        for topic, width in self._widths.items():
            if added := range(width, self._reader.partitions(topic)):
                self._consumer.incremental_assign([TopicPartition(topic, p, OFFSET_BEGINNING) for p in added])
                self._widths[topic] = added.stop

    def more(self, timeout_s: float = 0) -> list[Message]:
        """The records that have come since the last call."""
        records = []
        for record in self._consumer.consume(_BATCH, timeout_s):
            if (error := record.error()) is None:
                records.append(record)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._behind.discard((record.topic(), record.partition()))
            else:
                refuse_if_denied(error, f"Read each of {', '.join(self._widths)}")
                waiting(error)
        return records
