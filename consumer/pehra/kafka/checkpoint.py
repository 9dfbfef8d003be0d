"""What each task commits to `pehra.checkpoints`, and under which key."""

from typing import Literal

from confluent_kafka import Message
from msgspec import Struct

from pehra.kafka.cluster import Cluster
from pehra.kafka.topic_ids import TopicId


class Landmark(Struct, frozen=True):
    """The last record read. A topic that was deleted and made again has another one at that offset."""

    offset: int
    time_ms: int

    @classmethod
    def of(cls, record: Message) -> "Landmark":
        return cls(record.offset() or 0, record.timestamp()[1])


class Checkpoint(Struct, frozen=True, tag="checkpoint"):
    """How far a task has read. The group's offsets say that too, but Kafka drops them after an idle week."""

    offset: int
    state: bytes = b""
    landmark: Landmark | None = None
    topic_id: TopicId | None = None
    writer: str = ""
    """The transactional id that committed it."""
    serial: int = 0
    """Counts the partition's commits, so that no two checkpoints are alike."""
    partitions: int = 0
    """The `kafka.partitions` of its writer, by which a process that slept through a resize is stopped."""
    sender: int = 0
    """A random number that marks the rows which this task sends to the next hop."""


def checkpoint_key(cluster: Cluster, source: str, partition: int | Literal["start"]) -> str:
    return f"{cluster.name(source).removeprefix(cluster.settings.kafka.prefix)}/{partition}"
