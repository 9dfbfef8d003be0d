"""The commit protocol: outputs, state and offsets become visible together, or not at all."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from threading import Event, Thread
from typing import Any, NoReturn

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from pehra.errors import PehraError
from pehra.kafka.clients import refuse_if_denied, waiting
from pehra.kafka.records import Records

_CALL_TIMEOUT_S = 3.0
_FIRST_OFFSETS_TIMEOUT_S = 1.5
PATIENCE_S = 15.0  # By then the broker has timed the transaction out.
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_ID_EXPIRED = KafkaError.INVALID_PRODUCER_ID_MAPPING
"""The broker forgets a transactional id after an idle week. Only a new producer can register it again."""


class Aborted(Exception):
    """Nothing was committed. The same work can be offered again."""


class InDoubt(Exception):
    """The transaction may or may not have been committed. The checkpoints in Kafka will tell."""


class Transactions:
    def __init__(self, config: dict[str, Any], stop: Event) -> None:
        self._config, self._stop = config, stop
        self._producer: Producer | None = None
        self._failed: Producer | None = None
        self._trying_since_s: float | None = None

    def open(self) -> Producer:
        """Also ends whatever transaction an earlier producer with this id left open."""
        if self._producer is None:
            producer = connected(self._config)
            try:
                self._retrying(producer.init_transactions, "Write with its transactional id")
            except KafkaException as failure:
                raise InDoubt(failure.args[0].str()) from None
            self._producer = producer
        return self._producer

    def commit(self, outputs: Sequence[Records], offsets: list[TopicPartition], group: object) -> None:
        """Send the offsets first, since that is when the group refuses a member that has lost its place."""
        producer = self.open()
        written = ", ".join(sorted({records.topic for records in outputs}))
        self._trying_since_s = self._trying_since_s or time.monotonic()
        try:
            producer.begin_transaction()
            self._send_offsets(producer, offsets, group, time.monotonic() - self._trying_since_s)
            for records in outputs:
                produce(producer, records)
            self._retrying(producer.commit_transaction, f"Write to each of {written}")
        except KafkaException as failure:
            self._abandon(producer, failure.args[0], written)
        self._trying_since_s = None

    def _send_offsets(
        self, producer: Producer, offsets: list[TopicPartition], group: object, failing_s: float
    ) -> None:
        """Once a coordinator has gone away, this call can hang for ever (librdkafka issues 5456 and 5511).

        So it runs on a thread that can be left behind, and is never tried twice on one producer. The next
        producer's `init_transactions` aborts what this one began. It gives up early, so as to find the new
        coordinator soon, unless the failures last so long that the cluster may just be slow.
        """
        sent: Future[KafkaError | None] = Future()

        def send() -> None:
            try:
                producer.send_offsets_to_transaction(offsets, group, _CALL_TIMEOUT_S)
            except KafkaException as failure:
                sent.set_result(failure.args[0])
            else:
                sent.set_result(None)

        Thread(target=send, name="offsets", daemon=True).start()
        try:
            error = sent.result(_FIRST_OFFSETS_TIMEOUT_S if failing_s < PATIENCE_S else 2 * _CALL_TIMEOUT_S)
        except TimeoutError:
            self._producer = None
            raise Aborted("the group's coordinator does not answer") from None
        if error:
            refuse_if_denied(error, "Read its input topics")
            if not error.retriable():
                raise KafkaException(error)
            self._producer = None
            raise Aborted(error.str())

    def _abandon(self, producer: Producer, error: KafkaError, written: str) -> NoReturn:
        if error.code() == KafkaError._STATE:
            error = _failure_of(producer) or error
        refuse_if_hopeless(error, written)
        try:
            if error.fatal() or error.retriable() or error.code() == _ID_EXPIRED:
                raise KafkaException(error)
            self._retrying(producer.abort_transaction, f"Write to each of {written}")
        except KafkaException:
            # Destroying a producer that has only just been fenced, while the replies to its last requests are
            # still coming in, was followed by a corrupt heap. So it is kept until the next one fails.
            self._failed, self._producer = producer, None
            raise InDoubt(error.str()) from None
        raise Aborted(error.str())

    def _retrying(self, call: Callable[[float], None], right: str) -> None:
        """Ride out a short outage. After a restart of its broker, a producer can stay stuck for ever."""
        deadline_s = time.monotonic() + PATIENCE_S
        while True:
            try:
                return call(_CALL_TIMEOUT_S)
            except KafkaException as failure:
                refuse_if_denied(failure.args[0], right)
                if not failure.args[0].retriable() or self._stop.is_set() or time.monotonic() > deadline_s:
                    raise
                waiting(failure)
                self._stop.wait(0.05)


def refuse_if_hopeless(error: KafkaError, written: str) -> None:
    """Stop at a failure to write to these topics that no retry can cure."""
    refuse_if_denied(error, f"Write to each of {written}")
    if error.code() in _TOO_LARGE:
        raise PehraError(
            f"One of {written} refuses a message as too large. Raise its max.message.bytes to 1 MB."
        )


def connected(config: dict[str, Any], topics: Iterable[str] = ()) -> Producer:
    """A producer that is not yet connected sleeps for up to a second before it looks anything up."""
    producer = Producer(config)
    with suppress(KafkaException):
        producer.cluster_id(_CALL_TIMEOUT_S)
        for topic in topics:
            producer.list_topics(topic, _CALL_TIMEOUT_S)
    return producer


def _failure_of(producer: Producer) -> KafkaError | None:
    """Why its transaction has failed. `produce` only says that it has; a transactional call says why."""
    try:
        producer.begin_transaction()
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        return error
    return None


def produce(producer: Producer, records: Records) -> None:
    send, (topic, partition, keys, values, headers) = producer.produce, records
    for key, value, header in zip(keys, values, headers or [{}] * len(keys), strict=True):
        while True:
            try:
                if header:
                    send(topic, value, key, partition, headers=header)
                else:
                    send(topic, value, key, partition)
                break
            except BufferError:
                producer.poll(0.1)
