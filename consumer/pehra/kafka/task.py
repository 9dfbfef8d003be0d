"""One stage at work on one partition."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from confluent_kafka import Message, TopicPartition
from msgspec import Struct

from pehra.kafka.cluster import Cluster
from pehra.kafka.reader import Reader
from pehra.kafka.records import Records, dead_letter, records_of
from pehra.kafka.topic_ids import TopicId
from pehra.stages.fold import Outcome, Send, Stage, Stream, Turn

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
    """A stream, or another key of the cluster's topics."""
    decode: Callable[[Sequence[Message]], list[Any]]
    open: Callable[[int, int], Stage[Any]]
    """Makes the stage, given its partition and the committed offset."""
    saved: Callable[[Reader, int], Iterable[Any]] = lambda reader, partition: ()
    """Reads back what the stage saved for a partition."""
    partitions: int | None = None
    """How many of the topic's partitions are in use. None means all."""
    watches_end: bool = False
    """Whether the stage is told, about once a second, if it has read its partition to the end."""
    input_expires: bool = False
    """Whether the stage forgets old input anyway, so that a rebuild does not miss what Kafka has dropped."""

    gate: Gate | None = None
    """Decides when the records that have been fetched may reach the stage."""

    def uses(self, partition: int) -> bool:
        return self.partitions is None or partition < self.partitions


class Landmark(Struct, frozen=True):
    """The last record read. A topic that was deleted and made again has another one at that offset."""

    offset: int
    time_ms: int

    @classmethod
    def of(cls, record: Message) -> "Landmark":
        return cls(record.offset() or 0, record.timestamp()[1])


class Checkpoint(Struct, frozen=True, tag="checkpoint"):
    """A task's place. The group's offsets would do, but Kafka drops them after an idle week."""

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


class Step(NamedTuple):
    messages: list[Any]
    outcome: Outcome


@dataclass
class Task:
    """The stage runs ahead of Kafka by exactly what is in the outbox, so an abort needs no rollback."""

    cluster: Cluster
    job: Job
    partition: int
    stage: Stage[Any]
    offset: int
    """The next input offset."""
    landmark: Landmark | None = None
    topic_id: TopicId | None = None
    stored: bytes | None = None
    """The last checkpoint that is known to be committed."""
    serial: int = 0
    outbox: list[Records] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    """What the outbox holds, for the monitor to count once it is committed."""
    landed: bool = False
    """Whether a commit that was in doubt has been found in Kafka, so that `committed` is due."""
    _before: tuple[int, Landmark | None] = (0, None)
    _offered: bytes | None = None
    _stepped_to: int | None = None

    @property
    def key(self) -> Key:
        return self.cluster.name(self.job.source), self.partition

    def take(self, records: list[Message]) -> list[Message]:
        """Move past these records. Leaves out any seen before, as a new leader can cause a refetch."""
        fresh = records_from(records, self.offset)
        if fresh:
            self._before = self.offset, self.landmark
            self.landmark = Landmark.of(fresh[-1])
            self.offset = self.landmark.offset + 1
        return fresh

    def put_back(self) -> None:
        """Undo the last `take`, whose records the stage could not step over just now."""
        self.offset, self.landmark = self._before

    def advance(self, records: Sequence[Message], now_ms: int, also: Sequence[Any] = ()) -> None:
        """Step the stage over the records that led up to `offset`."""
        messages = [*(self.job.decode(records) if records else ()), *also]
        turn = Turn(now_ms, self.offset)
        outcome = self.stage.step(messages, turn)
        self.outbox += [records_of(self.cluster, send) for send in outcome.sends + self.stage.save(turn)]
        self.outbox += [dead_letter(self.cluster, records[r.index], r) for r in outcome.rejections]
        if self.outbox or self.offset != self._stepped_to:
            self._stepped_to = self.offset
            self.steps.append(Step(messages, outcome))

    def position(self) -> TopicPartition:
        return TopicPartition(*self.key, self.offset)

    def checkpoint(self, writer: str) -> Records:
        state, key = self.stage.checkpoint(), checkpoint_key(self.cluster, self.job.source, self.partition)
        stamp = writer, self.serial + 1, self.cluster.settings.kafka.partitions
        checkpoint = Checkpoint(self.offset, state, self.landmark, self.topic_id, *stamp)
        records = records_of(self.cluster, Send(Stream.CHECKPOINTS, checkpoint, key=key))
        [self._offered] = records.values
        return records

    def committed(self) -> list[Step]:
        self.stage.committed()
        self.stored, self.serial, self._offered, self.landed = self._offered, self.serial + 1, None, False
        steps, self.steps, self.outbox = self.steps, [], []
        return steps

    def continues(self, latest: bytes | None) -> bool:
        """Whether it can go on from Kafka's latest checkpoint, because no other process has committed."""
        self.landed = latest is not None and latest == self._offered
        return self.landed or latest == self.stored


def records_from(records: list[Message], offset: int) -> list[Message]:
    return records[bisect_left(records, offset, key=lambda record: record.offset() or 0) :]


def checkpoint_key(cluster: Cluster, source: str, partition: int | Literal["start"]) -> str:
    return f"{cluster.name(source).removeprefix(cluster.settings.kafka.prefix)}/{partition}"
