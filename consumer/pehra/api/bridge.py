"""Request and reply over Kafka. All of it runs on the event loop, so no call here may wait for a broker."""

import asyncio
import secrets
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, KafkaException, Message
from msgspec import json

from pehra.api.problems import Problem
from pehra.api.recent_scores import REMEMBERED, UNTAGGED, PaymentKey, RecentScores
from pehra.arrays import shards
from pehra.compiled import Array
from pehra.errors import FormatError
from pehra.kafka.clients import REQUEST_TIMEOUT_S, refuse_if_denied, waiting
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.kafka.records import ANY_PARTITION, Records, label_records, records_of
from pehra.kafka.tail import Tail
from pehra.kafka.transactions import connected
from pehra.messages import wire
from pehra.messages.avro_scores import as_json
from pehra.messages.events import FAILED, LABEL, LET_THROUGH, Labels, Payments
from pehra.messages.hashing import hash_ids
from pehra.messages.parties import PARTIES_HEADER, ApiInUse, party_tags
from pehra.messages.questions import MOST_IDS, NO_ANSWER, RESIZED, Answer, Explain, Explanation
from pehra.stages.fold import Send, Stream

_POLL_EVERY_S = 0.002
_NEW_PARTITIONS_EVERY_S = 10.0
_OVERDUE_EVERY_S = 0.02
_OVERDUE = "overdue"
"""The token of questions about overdue scores. Every replica reads the answers, as any may get the retry."""
_MOST_REPORTED = 250_000
_PATIENCE_S = 5.0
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
        self._producer = connected(cluster.producer_config() | _PRODUCER | {"error_cb": waiting})
        self._tail, self._scores_topic = Tail(cluster), cluster.name(Stream.SCORES)
        self._partitions = cluster.settings.kafka.partitions
        self._resized_to = self._partitions
        """The latest number of partitions, which counts only once the producer knows of them."""
        self._overdue: list[PaymentKey] = []
        """Payments that got the fallback, of which the learners have not been told yet."""
        self._reported: deque[PaymentKey] = deque(maxlen=_MOST_REPORTED)
        self._asked: dict[bytes, asyncio.Future[Answer]] = {}

    def catch_up(self) -> None:
        """Read the latest scores again, so that a new replica answers a retry as an old one would."""
        publish(self._cluster, [Send(Stream.MODEL, ApiInUse(), key="api")])
        self._tail.follow(self._scores_topic, back=REMEMBERED)
        self._tail.follow(self._cluster.name(Stream.ANSWERS))
        # Fetch each topic's metadata now, so that the first request does not wait for it.
        for stream in (Stream.TRANSACTIONS, Stream.LABELS, Stream.LEDGER):
            self._producer.list_topics(self._cluster.name(stream), REQUEST_TIMEOUT_S)
        while not self._tail.caught_up:
            self._receive(self._tail.more(0.05))

    def close(self) -> None:
        self._report_overdue()
        self._producer.flush(_LAST_FLUSH_S)
        self._tail.close()

    async def poll_forever(self) -> None:
        while True:
            self._producer.poll(0)
            self._receive(records := self._tail.more())
            await asyncio.sleep(0 if records else _POLL_EVERY_S)

    async def report_overdue_forever(self) -> None:
        while True:
            await asyncio.sleep(_OVERDUE_EVERY_S)
            with suppress(KafkaException):  # the producer logs an outage
                await self._follow_resize()
            self._report_overdue()

    async def follow_new_partitions_forever(self) -> None:
        while True:
            await asyncio.sleep(_NEW_PARTITIONS_EVERY_S)
            with suppress(KafkaException):  # the producer logs an outage
                await asyncio.to_thread(self._tail.follow_new_partitions)

    async def score(self, payment: Payments, body: bytes, timeout_s: float) -> bytes | None:
        """The score message of one payment. A retry is written too, because it may bring a new outcome."""
        key = PaymentKey(payment.ids[0].encode(), *party_tags(payment.rows))
        by_payer = f"{payment.rows['payer'][0]:016x}"  # One partition keeps a payer's payments in order.
        self._write(Records(self._cluster.name(Stream.TRANSACTIONS), ANY_PARTITION, [by_payer], [body]))
        if not (score := await self._scores.wait_for(key, timeout_s)):
            self._overdue.append(key)
        return score

    def _report_overdue(self) -> None:
        """Tell the learners what the fallback did with these payments, and ask them for the scores.

        Only a learner can answer the retry of a payment that is too old for any replica to remember.
        """
        self._reported += self._overdue
        ids, self._overdue = [key.id.decode() for key in self._overdue], []
        if not ids:
            return
        rows = np.zeros(len(ids), LABEL)
        rows["id"] = hash_ids(ids)
        rows["verdict"] = FAILED if self._cluster.settings.api.fallback == "block" else LET_THROUGH
        with suppress(Problem):  # Kafka takes no messages, and callers are being told so.
            for partition, which in self._ledger_shards(ids):
                for entry in (Labels(rows.take(which)), Explain(_OVERDUE, [ids[i] for i in which])):
                    self._write(records_of(self._cluster, Send(Stream.LEDGER, entry, partition)))

    async def explain(self, id: str) -> Explanation | None:
        token, [(partition, _)] = secrets.token_hex(8), self._ledger_shards([id])
        self._write(records_of(self._cluster, Send(Stream.LEDGER, Explain(token, [id]), partition)))
        answer = self._asked[token.encode()] = asyncio.get_running_loop().create_future()
        try:
            return next(iter((await asyncio.wait_for(answer, _PATIENCE_S)).explanations), None)
        except TimeoutError:
            raise Problem(HTTPStatus.SERVICE_UNAVAILABLE, NO_ANSWER) from None
        finally:
            del self._asked[token.encode()]

    def _ledger_shards(self, ids: list[str]) -> Iterator[tuple[int, Array]]:
        return shards(hash_ids(ids)[:, 0], self._partitions, MOST_IDS)

    async def label(self, labels: Sequence[bytes]) -> None:
        """Returns once Kafka has them all."""
        deliveries: asyncio.Queue[KafkaError | None] = asyncio.Queue()

        def delivered(error: KafkaError | None, record: Message) -> None:
            _report_failure(error, record)
            deliveries.put_nowait(error)

        self._write(label_records(self._cluster.name(Stream.LABELS), labels), delivered)
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_S):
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
            key, value = record.key() or b"", record.value() or b""
            if record.topic() == self._scores_topic:
                tag: Any = dict(record.headers() or ()).get(PARTIES_HEADER, UNTAGGED)
                self._scores.add(key, tag, as_json(value))
            else:
                with suppress(FormatError):  # a learner of a newer release must not stop the scores
                    self._take_answer(key, wire.decode(value, Answer))

    def _take_answer(self, token: bytes, answer: Answer) -> None:
        if token == RESIZED.encode():
            self._resized_to = answer.partitions
        elif token == _OVERDUE.encode():
            for found, tag in zip(answer.explanations, answer.tags, strict=True):
                self._scores.add(found.id.encode(), tag, json.encode(found.served()))
        elif (waiter := self._asked.get(token)) and not waiter.done():
            waiter.set_result(answer)

    async def _follow_resize(self) -> None:
        """Fallbacks that were reported during the resize went to the old partitions, so report them again."""
        if (partitions := self._resized_to) == self._partitions:
            return
        # Until it fetches the topic's metadata again, the producer refuses to write to a new partition.
        ledger = self._cluster.name(Stream.LEDGER)
        await asyncio.to_thread(self._producer.list_topics, ledger, REQUEST_TIMEOUT_S)
        self._partitions = partitions
        self._overdue += [key for key in self._reported if not self._scores.find(key)]
        self._reported.clear()
