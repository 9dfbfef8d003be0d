"""Sends payments to the next hop with no transaction. That hop drops any that come twice."""

import time
from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from threading import Event
from typing import Any

from confluent_kafka import KafkaError, Message, Producer

from pehra.kafka.job import Key
from pehra.kafka.records import Records
from pehra.kafka.transactions import PATIENCE_S, Aborted, connected, produce, refuse_if_hopeless


class Relay:
    """The next hop would take a record that comes after a later one for a resend, and drop it.

    So a partition is sent a record only once it has acknowledged the one before, which no retry can reorder.
    """

    def __init__(self, config: dict[str, Any], stop: Event) -> None:
        self._config, self._stop = config | {"on_delivery": self._delivered}, stop
        self._producer: Producer | None = None
        self._offsets: dict[Key, int] = {}
        self._error: KafkaError | None = None

    def open(self, topics: Iterable[str] = ()) -> Producer:
        if self._producer is None:
            self._producer = connected(self._config, topics)
        return self._producer

    def send(self, outputs: Iterable[Records]) -> dict[Key, int]:
        """Returns, once all are durable, the offset of the last in each partition. Raises `Aborted`."""
        queues: dict[Key, list[Records]] = defaultdict(list)
        for records in outputs:
            queues[records.topic, records.partition].append(records)
        producer, self._offsets, self._error = self.open(), {}, None
        for one_for_each in zip_longest(*queues.values()):
            for records in filter(None, one_for_each):
                produce(producer, records)
            if error := self._flush(producer):
                self._producer = None  # after a restart of its broker, a producer can stay stuck for ever
                refuse_if_hopeless(error, ", ".join(sorted({topic for topic, _ in queues})))
                raise Aborted(error.str())
        return self._offsets

    def _flush(self, producer: Producer) -> KafkaError | None:
        deadline_s = time.monotonic() + PATIENCE_S
        while producer.flush(1):
            if self._stop.is_set() or time.monotonic() > deadline_s:
                return KafkaError(KafkaError._TIMED_OUT, "the next hop's topic does not answer")
        return self._error

    def _delivered(self, error: KafkaError | None, record: Message) -> None:
        self._error = self._error or error
        self._offsets[record.topic() or "", record.partition() or 0] = record.offset() or 0
