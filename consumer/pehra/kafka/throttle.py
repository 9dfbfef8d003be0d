"""Holds fetched records back from their tasks for as long as their job's gate says."""

from collections.abc import Iterable, Mapping

from confluent_kafka import Consumer, Message, TopicPartition

from pehra.kafka.task import Key, Queue, Task, records_from

_MOST_HELD = 50_000
"""For each partition. Fetching pauses above this, and goes on at half of it."""


class Throttle:
    def __init__(self, fetcher: Consumer) -> None:
        self._fetcher = fetcher
        self._held: dict[Key, list[Message]] = {}
        self._paused: set[Key] = set()

    def holds(self, key: Key) -> bool:
        return key in self._held

    def filter(self, batches: dict[Key, list[Message]], tasks: Mapping[Key, Task], now_ms: int) -> None:
        """Replace the new records of each gated task with those that may pass now."""
        for key in [key for key in batches if key in tasks and tasks[key].job.gate]:
            held = self._held.setdefault(key, [])
            held += records_from(
                batches.pop(key), (held[-1].offset() or 0) + 1 if held else tasks[key].offset
            )
        for gate in filter(None, {tasks[key].job.gate for key in self._held}):
            keys = [key for key, held in self._held.items() if held and tasks[key].job.gate is gate]
            for key, count in gate.admit({key: self._queue(key) for key in keys}, now_ms).items():
                batches[key], self._held[key] = self._held[key][:count], self._held[key][count:]
        self.drop([key for key, held in self._held.items() if not held])

    def drop(self, keys: Iterable[Key]) -> None:
        """Forget what is held of these partitions. Their tasks' offsets have not moved past it."""
        for key in keys:
            self._held.pop(key, None)
        sizes = ((key, len(held) * (2 if key in self._paused else 1)) for key, held in self._held.items())
        if (full := {key for key, size in sizes if size > _MOST_HELD}) != self._paused:
            self._fetcher.pause([TopicPartition(*key) for key in full - self._paused])
            self._fetcher.resume([TopicPartition(*key) for key in self._paused - full])
            self._paused = full

    def _queue(self, key: Key) -> Queue:
        _, end = self._fetcher.get_watermark_offsets(TopicPartition(*key), cached=True) or (0, 0)
        return Queue(self._held[key], max(end - (self._held[key][-1].offset() or 0) - 1, 0))
