"""Tells the label router, about once a second, whether it has read its partition to the end."""

from confluent_kafka import KafkaException

from pehra.kafka.reader import Reader
from pehra.stages.fold import Position

_TIMEOUT_S = 0.5
_COUNT_EVERY_MS = 30_000


class EndWatch:
    """A busy partition is never at its end, so "caught up" means past where the end was a moment ago."""

    def __init__(self, reader: Reader, every_ms: int) -> None:
        self._reader, self._every_ms = reader, every_ms
        self._goals: dict[int, int] = {}
        self._asked_ms: dict[int, int] = {}
        self._partitions, self._counted_ms = 0, 0

    def positions(self, topic: str, partition: int, read_to: int, now_ms: int) -> list[Position]:
        behind = False
        if now_ms - self._asked_ms.get(partition, 0) >= self._every_ms:
            behind = self._goals.pop(partition, None) is not None
            self._asked_ms[partition] = now_ms
            try:
                if now_ms - self._counted_ms > _COUNT_EVERY_MS:
                    self._partitions, self._counted_ms = self._reader.partitions(topic, _TIMEOUT_S), now_ms
                self._goals[partition] = self._reader.bounds(topic, partition, _TIMEOUT_S)[1]
            except KafkaException:
                return []  # with no word, JOIN takes nothing for silence
        caught_up = partition in self._goals and read_to >= self._goals[partition]
        if caught_up:
            del self._goals[partition]
        return [Position(caught_up, max(self._partitions, partition + 1))] if caught_up or behind else []
