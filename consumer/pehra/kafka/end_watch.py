"""Tells a stage, about once a second, whether it has read its partition to the end."""

from confluent_kafka import KafkaException

from pehra.kafka.job import Key
from pehra.kafka.reader import Reader
from pehra.stages.fold import Position

_TIMEOUT_S = 0.5
_COUNT_EVERY_MS = 30_000


class EndWatch:
    """A busy partition is never at its end, so "caught up" means past where the end was a moment ago."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._goals: dict[Key, int] = {}
        """Where each partition ended when it was last asked, until it has been read that far."""
        self._asked_ms: dict[Key, int] = {}
        self._partitions: dict[str, int] = {}
        self._counted_ms: dict[str, int] = {}

    def positions(self, key: Key, read_to: int, now_ms: int, every_ms: int) -> list[Position]:
        """One position as soon as the goal is reached, or when it is time to ask again. Otherwise none."""
        (topic, partition), behind = key, False
        if now_ms - self._asked_ms.get(key, 0) >= every_ms:
            behind = self._goals.pop(key, None) is not None
            self._asked_ms[key] = now_ms
            try:
                self._count_partitions(topic, now_ms)
                self._goals[key] = self._reader.bounds(topic, partition, _TIMEOUT_S)[1]
            except KafkaException:
                return []  # With no mark, JOIN waits, and does not take a missing report for silence.
        caught_up = key in self._goals and read_to >= self._goals[key]
        if caught_up:
            del self._goals[key]
        partitions = max(self._partitions.get(topic, 0), partition + 1)
        return [Position(caught_up, partitions)] if caught_up or behind else []

    def _count_partitions(self, topic: str, now_ms: int) -> None:
        if now_ms - self._counted_ms.get(topic, 0) > _COUNT_EVERY_MS:
            self._partitions[topic] = self._reader.partitions(topic, _TIMEOUT_S)
            self._counted_ms[topic] = now_ms
