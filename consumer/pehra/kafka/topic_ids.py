"""Tells a user's topic from another that was made under the same name."""

import time
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient
from msgspec import Struct

from pehra.kafka.clients import refuse_if_denied

_TIMEOUT_S = 2.0
_LOOK_EVERY_S = 5.0


class TopicId(Struct, frozen=True, array_like=True):
    cluster: str
    topic: str

    def comparable(self, other: "TopicId | None") -> bool:
        """A topic that was mirrored to another cluster has a new id, though it holds the same records."""
        return other is not None and other.cluster == self.cluster


class TopicIds:
    def __init__(self, admin: AdminClient) -> None:
        self._admin = admin
        self._asked: dict[str, Future[Any]] = {}
        self._asked_s = time.monotonic()

    def of(self, topic: str) -> TopicId | None:
        """None before Kafka 2.8, whose topics have no ids."""
        try:
            return self._id_in(self._ask([topic])[topic])
        except KafkaException as failure:
            refuse_if_denied(failure.args[0], f"Describe topic {topic}")
            raise

    def replaced(self, known: dict[str, TopicId]) -> list[str]:
        """Those of these topics that have another id now. It asks every few seconds, and never waits."""
        answered = {topic: self._asked.pop(topic) for topic in [*self._asked] if self._asked[topic].done()}
        if known and time.monotonic() - self._asked_s > _LOOK_EVERY_S:
            self._asked, self._asked_s = self._ask(known), time.monotonic()
        return [
            topic
            for topic, answer in answered.items()
            if topic in known and not answer.exception() and self._name_in(answer) != known[topic].topic
        ]

    def _ask(self, topics: Iterable[str]) -> dict[str, Future[Any]]:
        return self._admin.describe_topics(TopicCollection([*topics]), request_timeout=_TIMEOUT_S)

    def _id_in(self, answer: Future[Any]) -> TopicId | None:
        if not answer.result().topic_id.get_most_significant_bits():
            return None
        return TopicId(self._admin.cluster_id(_TIMEOUT_S) or "", self._name_in(answer))

    @staticmethod
    def _name_in(answer: Future[Any]) -> str:
        return str(answer.result().topic_id)
