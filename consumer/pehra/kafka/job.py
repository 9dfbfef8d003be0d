"""How a service tells the runner to run one of its stages."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from confluent_kafka import Message

from pehra.kafka.reader import Reader
from pehra.stages.fold import Stage

Key = tuple[str, int]
"""A topic and a partition."""


class Queue(NamedTuple):
    records: list[Message]
    unfetched: int
    """How many offsets of the partition lie beyond them."""


class Gate(Protocol):
    def admit(self, queues: Mapping[Key, Queue], now_ms: int) -> Mapping[Key, int]:
        """How many records at the front of each queue may pass now."""


class Job(NamedTuple):
    """How to run a stage on the partitions of its input."""

    name: str
    source: str
    """Its input topic, as a key of `Cluster.topics`."""
    decode: Callable[[Sequence[Message]], list[Any]]
    open: Callable[[int, int], Stage[Any]]
    """Makes the stage, given its partition and the committed offset."""
    saved: Callable[[Reader, int], Iterable[Any]] = lambda reader, partition: ()
    """Reads back what the stage saved for a partition."""
    partitions: int | None = None
    """How many of the topic's partitions are in use. None means all, as in a user's topic."""
    watches_end: bool = False
    """Whether the stage is told, about once a second, if it has read its partition to the end."""
    input_expires: bool = False
    """Whether the stage forgets old input anyway, so that a rebuild does not miss what Kafka has dropped."""
    gate: Gate | None = None
    """Decides when the records that have been fetched may reach the stage."""
    relays: bool = False
    """Whether the stage's payments go to the next hop with no transaction."""
    is_hop: bool = False
    """Whether its input comes from a stage that relays."""
    relay_key: str = ""
    """The key of every relayed record, coming or going. A record that was committed has none."""

    @property
    def reads_users_topic(self) -> bool:
        return self.partitions is None

    def current(self, records: list[Message]) -> list[Message]:
        """Leave out records with an old key. They are from a process that slept through a resize."""
        if not self.is_hop:
            return records
        return [record for record in records if record.key() in (None, self.relay_key.encode())]

    def uses(self, partition: int) -> bool:
        return self.partitions is None or partition < self.partitions


def count_before(records: list[Message], offset: int) -> int:
    """How many of one partition's records come before this offset."""
    return bisect_left(records, offset, key=lambda record: record.offset() or 0)
