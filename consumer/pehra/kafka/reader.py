"""Reading partitions outside any consumer group: for restores, broadcasts and the operator's commands."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from threading import Event
from types import TracebackType
from typing import Any, Self, TypeVar

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from pehra.kafka.clients import REQUEST_TIMEOUT_S, SPOILT, look_up, refuse_if_denied, waiting
from pehra.kafka.large_values import Reassembly

Answer = TypeVar("Answer")

_TRY_S = 1.0
"""The longest that a cancelled reader goes on waiting for an answer."""

_HELD_UP_S = 15.0  # by when the broker has timed out a dead writer's transaction
_FIRST_SPAN = 1024


class Cancelled(Exception):
    """Nobody wants what was being read any more."""


class Reader:
    """Sees committed records only."""

    def __init__(self, config: dict[str, Any], cancel: Event | None = None) -> None:
        config = config | {"auto.offset.reset": "earliest"}
        self._consumer = Consumer(config)
        self._probe = Consumer(config | {"isolation.level": "read_uncommitted"})
        self._cancel = cancel or Event()
        self._topic, self._partition = "", 0
        self._beside: Sequence[str] = ()
        self.position = 0
        self._reassembly = Reassembly()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        self._consumer.close()
        self._probe.close()

    def bounds(self, topic: str, partition: int, timeout_s: float = REQUEST_TIMEOUT_S) -> tuple[int, int]:
        """The first offset, and the one after the last, open transactions included."""
        where = TopicPartition(topic, partition)
        return self._ask(lambda s: self._probe.get_watermark_offsets(where, s), topic, timeout_s)

    def committed_end(self, topic: str, partition: int) -> int:
        """Where the first open transaction begins."""
        where = TopicPartition(topic, partition)
        return self._ask(lambda s: self._consumer.get_watermark_offsets(where, s), topic)[1]

    def partitions(self, topic: str, timeout_s: float = REQUEST_TIMEOUT_S) -> int:
        return self._ask(
            lambda s: len(self._probe.list_topics(topic, s).topics[topic].partitions), topic, timeout_s
        )

    def offset_at(self, topic: str, partition: int, time_ms: int) -> int:
        end, where = self.bounds(topic, partition)[1], [TopicPartition(topic, partition, time_ms)]
        [found] = self._ask(lambda s: _checked(self._probe.offsets_for_times(where, s)), topic)
        return found.offset if found.offset >= 0 else end

    def await_decided(self, partitions: list[TopicPartition], timeout_s: float = REQUEST_TIMEOUT_S) -> None:
        """Wait until no open transaction holds the group's offsets for these partitions."""
        topics = sorted({partition.topic for partition in partitions})
        try:
            self._ask(lambda s: _checked(self._consumer.committed(partitions, s)), topics[0], timeout_s)
        except KafkaException as failure:
            if failure.args[0].code() != KafkaError._TIMED_OUT:
                raise
            raise _held_up(f"the group's offsets for {', '.join(topics)}") from None

    def read(
        self, topic: str, partition: int = 0, start: int = 0, stop: int | None = None
    ) -> Iterator[list[Message]]:
        """Batches of records before `stop`. By default that is the end, once open transactions are decided.

        The last offsets may be taken by transaction markers, so this never waits for a record there.
        """
        first, end = self.bounds(topic, partition)
        stop, self.position = end if stop is None else min(stop, end), max(start, first)
        if self.position < stop:
            self.follow(topic, self.position, partition)
        moved_s = time.monotonic()
        while self.position < stop:
            if self._cancel.is_set():
                raise Cancelled
            if records := [record for record in self.more(0.005) if (record.offset() or 0) < stop]:
                yield records
                moved_s = time.monotonic()
            elif time.monotonic() - moved_s > _HELD_UP_S:
                waiting(_held_up(f"{topic} partition {partition}"))

    def latest(self, topic: str, partition: int = 0) -> dict[bytes, bytes]:
        """The last value of each key in a compacted topic."""
        return _living(_by_key(self.read(topic, partition)))

    def newest(self, topic: str, keys: Set[bytes], stop: int | None = None) -> dict[bytes, bytes]:
        """Like `latest`, but it reads backwards from `stop`, and only until it has found these keys."""
        first, end = self.bounds(topic, 0)
        stop, span, values = end if stop is None else stop, _FIRST_SPAN, dict[bytes, bytes | None]()
        while stop > first and not keys <= values.keys():
            start = max(stop - span, first)
            values = _by_key(self.read(topic, 0, start, stop)) | values
            stop, span = start, 8 * span
        return _living(values)

    def rest(self) -> None:
        """Stop fetching."""
        self._consumer.unassign()

    def follow(self, topic: str, start: int, partition: int = 0, beside: Sequence[str] = ()) -> None:
        """Make `more` go on from this offset. It also gives the small topics `beside`, from their start."""
        for name in {topic, *beside} - {self._topic}:
            look_up(self._consumer, name)
        self._topic, self._partition, self.position, self._beside = topic, partition, start, beside
        others = [TopicPartition(other, 0, OFFSET_BEGINNING) for other in beside]
        self._consumer.assign([TopicPartition(topic, partition, start), *others])

    def more(self, timeout_s: float = 0) -> list[Message]:
        """The records that have come since the last call."""
        self._probe.poll(0)  # its errors queue up until then
        records = []
        for record in self._consumer.consume(2000, timeout_s):
            error = record.error()
            if error is None or error.code() == KafkaError._PARTITION_EOF:
                if error is None and self._reassembly.completes(record):
                    records.append(record)
                if not self._beside or record.topic() == self._topic:
                    self.position = (record.offset() or 0) + (error is None)
            else:
                refuse_if_denied(error, f"Read topic {record.topic() or self._topic}")
                waiting(error)
                if error.code() in SPOILT:
                    self.follow(self._topic, self.position, self._partition, self._beside)
                    break
        return records

    def _ask(
        self, request: Callable[[float], Answer | None], topic: str, timeout_s: float = REQUEST_TIMEOUT_S
    ) -> Answer:
        """librdkafka neither retries these requests nor looks again when a leader is new or has moved."""
        deadline_s, error = time.monotonic() + timeout_s, KafkaError(KafkaError._TIMED_OUT)
        while (left_s := deadline_s - time.monotonic()) > 0:
            try:
                if answer := request(min(left_s, _TRY_S)):
                    return answer
            except KafkaException as failure:
                error = failure.args[0]
                refuse_if_denied(error, f"Describe topic {topic}")
            if time.monotonic() < deadline_s:
                look_up(self._consumer, topic)
                look_up(self._probe, topic)
            if self._cancel.wait(0.05):
                raise Cancelled
        raise KafkaException(error)


def _by_key(batches: Iterable[list[Message]]) -> dict[bytes, bytes | None]:
    return {record.key() or b"": record.value() for records in batches for record in records}


def _living(values: dict[bytes, bytes | None]) -> dict[bytes, bytes]:
    return {key: value for key, value in values.items() if value is not None}


def _held_up(what: str) -> KafkaException:
    why = f"no answer on {what}. If the brokers are up, a transaction is still open; see the runbook"
    return KafkaException(KafkaError(KafkaError._TIMED_OUT, why))


def _checked(partitions: list[TopicPartition]) -> list[TopicPartition]:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return partitions
