"""Request and reply over Kafka. All of it runs on the event loop, so no call here may wait for a broker."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from http import HTTPStatus

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from pehra.api.problems import Problem
from pehra.api.recent_scores import REMEMBERED, RecentScores
from pehra.kafka.clients import refuse_if_denied, waiting
from pehra.kafka.cluster import Cluster
from pehra.kafka.records import ANY_PARTITION, Records, label_records
from pehra.kafka.tail import Tail
from pehra.messages.avro_scores import as_json
from pehra.stages.fold import Stream

_POLL_EVERY_S = 0.002
_NEW_PARTITIONS_EVERY_S = 10.0
_LABEL_PATIENCE_S = 5.0
_LAST_FLUSH_S = 3.0
_PRODUCER = {"linger.ms": 1, "queue.buffering.max.kbytes": 65_536, "queue.buffering.max.messages": 100_000}

_Delivered = Callable[[KafkaError | None, Message], None]


def _report_failure(error: KafkaError | None, record: Message) -> None:
    if error:
        refuse_if_denied(error, f"Write to topic {record.topic()}")
        waiting(error)


class Bridge:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._scores = cluster, RecentScores()
        self._producer = Producer(cluster.producer_config() | _PRODUCER | {"error_cb": waiting})
        self._tail = Tail(cluster)

    def catch_up(self) -> None:
        """Read the latest scores again, so that a retry is answered alike by a replica that is new."""
        self._tail.follow(self._cluster.name(Stream.SCORES), back=REMEMBERED)
        while not self._tail.caught_up:
            self._receive(self._tail.more(0.05))

    def close(self) -> None:
        self._producer.flush(_LAST_FLUSH_S)
        self._tail.close()

    async def poll_forever(self) -> None:
        while True:
            self._producer.poll(0)
            self._receive(records := self._tail.more())
            await asyncio.sleep(0 if records else _POLL_EVERY_S)

    async def follow_new_partitions_forever(self) -> None:
        while True:
            await asyncio.sleep(_NEW_PARTITIONS_EVERY_S)
            with suppress(KafkaException):  # the producer logs an outage
                await asyncio.to_thread(self._tail.follow_new_partitions)

    async def score(self, id: str, payment: bytes, timeout_s: float) -> bytes | None:
        """The payment's score message. A retry is written too, because it may bring a new outcome."""
        self._write(Records(self._cluster.name(Stream.TRANSACTIONS), ANY_PARTITION, [id], [payment]))
        return await self._scores.wait_for(id.encode(), timeout_s)

    async def label(self, labels: Sequence[bytes]) -> None:
        """Returns once Kafka has them all."""
        deliveries: asyncio.Queue[KafkaError | None] = asyncio.Queue()

        def delivered(error: KafkaError | None, record: Message) -> None:
            _report_failure(error, record)
            deliveries.put_nowait(error)

        self._write(label_records(self._cluster.name(Stream.LABELS), labels), delivered)
        with suppress(TimeoutError):
            async with asyncio.timeout(_LABEL_PATIENCE_S):
                if not any([await deliveries.get() for _ in labels]):
                    return
        raise Problem(HTTPStatus.SERVICE_UNAVAILABLE, "Kafka has not confirmed the labels. Send them again.")

    def _write(self, records: Records, delivered: _Delivered = _report_failure) -> None:
        try:
            for key, value in zip(records.keys, records.values, strict=True):
                self._producer.produce(records.topic, value, key, records.partition, on_delivery=delivered)
        except (BufferError, KafkaException):
            raise Problem(HTTPStatus.SERVICE_UNAVAILABLE, "Kafka is not taking messages now.") from None

    def _receive(self, records: Sequence[Message]) -> None:
        for record in records:
            self._scores.add(record.key() or b"", as_json(record.value() or b""))
