"""The topics that the simulator touches, and the check that they are its own to write."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from pehra_sim.errors import SimulatorError

MARK = "pehra-sim"
"""The header on every simulated message. It holds the payment time that the run had reached."""
TIMEOUT_S = 10.0
_TAIL_OFFSETS = 32
"""Transaction markers take offsets too, so the last record may lie some way before the end."""

ClientConfig = Mapping[str, Any]


class Topics(NamedTuple):
    transactions: str = "transactions"
    labels: str = "labels"
    scores: str = "scores"


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise SimulatorError(
            f"Cannot {doing}: {error.args[0].str()}. Check the brokers, and this client's rights."
        ) from None


def open_reader(config: ClientConfig, topic: str, **settings: Any) -> Consumer:
    """A consumer for assigned partitions. It never joins the group that librdkafka makes it name."""
    return Consumer(
        {
            **config,
            "group.id": f"{topic}.simulator",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 10,
            "fetch.queue.backoff.ms": 10,
            **settings,
        }
    )


def offset_ranges(reader: Consumer, topic: str) -> dict[int, range]:
    """The offsets that each partition holds."""
    deadline_s = time.monotonic() + TIMEOUT_S
    while True:
        try:
            return _offset_ranges(reader, topic)
        except KafkaException:  # A topic that was just created has no leaders for a moment.
            if time.monotonic() > deadline_s:
                raise
            time.sleep(0.1)


def time_reached_ms(config: ClientConfig, topic: str) -> int:
    """How far earlier runs got on this topic, or 0. Refuses a topic that holds other traffic."""
    settings = {"enable.partition.eof": True, "isolation.level": "read_uncommitted"}
    with explained(f"read {topic}"), closing(open_reader(config, topic, **settings)) as reader:
        marks = [dict(record.headers() or ()).get(MARK) for record in _outer_records(reader, topic)]
    if not all(mark and mark.isdigit() for mark in marks):
        raise SimulatorError(
            f"The topic {topic} holds traffic that the simulator did not write, and made-up payments must "
            "never train a real model. Use topics of its own, with --prefix sim."
        )
    return max((int(mark or 0) for mark in marks), default=0)


def _offset_ranges(reader: Consumer, topic: str) -> dict[int, range]:
    found = reader.list_topics(topic, timeout=TIMEOUT_S).topics[topic]
    if found.error:
        raise KafkaException(found.error)
    return {
        number: range(*reader.get_watermark_offsets(TopicPartition(topic, number), timeout=TIMEOUT_S))
        for number in found.partitions
    }


def _outer_records(reader: Consumer, topic: str) -> Iterator[Message]:
    """The first record and the last few of each partition."""
    for number, offsets in offset_ranges(reader, topic).items():
        for part in (offsets[:1], offsets[-_TAIL_OFFSETS:]):
            if part:
                reader.assign([TopicPartition(topic, number, part.start)])
                yield from _records_until(reader, part[-1])


def _records_until(reader: Consumer, last_offset: int) -> Iterator[Message]:
    while (record := reader.poll(TIMEOUT_S)) is not None:
        if error := record.error():
            if error.code() == KafkaError._PARTITION_EOF:
                return
            raise KafkaException(error)
        yield record
        if (record.offset() or 0) >= last_offset:
            return
    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
