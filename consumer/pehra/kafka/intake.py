"""Fetches records, and queues them by partition until their tasks take them."""

import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from pehra.kafka.clients import SPOILT, refuse_if_denied, waiting
from pehra.kafka.contract import Pace
from pehra.kafka.job import Job, Key, Queue, count_before
from pehra.kafka.task import Task

_MOST_AT_ONCE = 10_000
_MOST_QUEUED = 50_000
"""For each partition. Fetching pauses above this, and goes on at half of it."""


class InputMoved(Exception):
    """A topic no longer holds what a task expects of it. A restore finds out what was lost."""


class Intake:
    def __init__(self, fetcher: Consumer, tasks: Mapping[Key, Task]) -> None:
        self._fetcher, self._tasks = fetcher, tasks
        self._queues: dict[Key, list[Message]] = {}
        self._ends: dict[Key, int] = {}
        """How far each partition has been fetched. Transaction markers take offsets, but are not records."""
        self._paused: set[Key] = set()
        self._gathered_s = 0.0
        self._fetched = 0
        """How many records have come since the last turn, not counting relayed ones."""
        self._idle = False
        """Whether the last turn had no input. The next record then starts a turn at once."""

    def gather(self, pace: Pace) -> bool:
        """Wait for the next turn. Returns False if relayed rows ended the wait, and only hops should run."""
        # Turns fall on multiples of the wall clock, so that scorers pass each other payments at one moment.
        turn_s = pace.turn_ms / 1000
        due_s = self._gathered_s + turn_s - (self._gathered_s + time.time() - time.monotonic()) % turn_s
        self._fetch(0)
        while self._fetched < (1 if self._idle else pace.turn_records) and time.monotonic() < due_s:
            if any(self._tasks[key].job.is_hop for key in self._queues):
                return False
            self._fetch(due_s - time.monotonic())
        self._gathered_s, self._idle, self._fetched = time.monotonic(), not self._fetched, 0
        return True

    def await_offsets(self, offsets: Mapping[Key, int], timeout_s: float) -> None:
        """Fetch until the records at these offsets have come, in those of the partitions that have a task."""
        deadline_s, wanted = time.monotonic() + timeout_s, offsets.keys() & self._tasks.keys()
        while any(self._ends.get(key, 0) <= offsets[key] for key in wanted):
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return
            self._fetch(left_s)

    def take(self, job: Job, tasks: Sequence[Task], now_ms: int) -> dict[Key, list[Message]]:
        """The records that these tasks of one job may have now. Their offsets move past them."""
        counts: Mapping[Key, int] = {t.key: len(self._queues[t.key]) for t in tasks if t.key in self._queues}
        if job.gate and counts:
            counts = job.gate.admit({key: self._queue(key) for key in counts}, now_ms)
        batches = {}
        for key, count in counts.items():
            queue = self._queues.pop(key)
            batches[key] = self._tasks[key].take(queue[:count])
            if count < len(queue):
                self._queues[key] = queue[count:]
        for task in tasks:
            if task.key not in self._queues:
                task.offset = max(task.offset, self._ends.get(task.key, 0))
        self._pause_the_full()
        return batches

    def drop(self, keys: Iterable[Key]) -> None:
        """Forget what was fetched of these partitions. Their tasks' offsets have not moved past it."""
        for key in keys:
            self._queues.pop(key, None)
            self._ends.pop(key, None)
        self._pause_the_full()

    def _fetch(self, timeout_s: float) -> None:
        """`consume` waits until it has as many as it was asked for, so the wait is for just one."""
        first = self._fetcher.consume(1, max(timeout_s, 0.001)) if timeout_s else []
        records, start = first + self._fetcher.consume(_MOST_AT_ONCE, 0), 0
        topics, partitions = map(Message.topic, records), map(Message.partition, records)
        are_events = map(bool, map(Message.error, records))
        for (topic, partition, is_event), run in groupby(zip(topics, partitions, are_events, strict=True)):
            stop, key = start + len([*run]), (topic or "", partition or 0)
            (self._note_events if is_event else self._enqueue)(key, records[start:stop])
            start = stop

    def _enqueue(self, key: Key, records: list[Message]) -> None:
        """Leaves out any seen before, since a new leader can cause a refetch."""
        task = self._tasks.get(key)
        if task and (fresh := records[count_before(records, max(self._ends.get(key, 0), task.offset)) :]):
            self._queues.setdefault(key, []).extend(fresh)
            self._ends[key] = (fresh[-1].offset() or 0) + 1
            self._fetched += 0 if task.job.is_hop else len(fresh)

    def _note_events(self, key: Key, events: list[Message]) -> None:
        for event in events:
            error = event.error()
            assert error is not None
            if error.code() != KafkaError._PARTITION_EOF:
                _raise_if_grave(error, key[0] or ", ".join(sorted({topic for topic, _ in self._tasks})))
            elif key in self._tasks:
                self._ends[key] = max(self._ends.get(key, 0), event.offset() or 0)

    def _pause_the_full(self) -> None:
        full = {
            key
            for key, queue in self._queues.items()
            if len(queue) > (_MOST_QUEUED // 2 if key in self._paused else _MOST_QUEUED)
        }
        if full != self._paused:
            self._fetcher.pause([TopicPartition(*key) for key in full - self._paused])
            self._fetcher.resume([TopicPartition(*key) for key in self._paused - full])
            self._paused = full

    def _queue(self, key: Key) -> Queue:
        _, end = self._fetcher.get_watermark_offsets(TopicPartition(*key), cached=True) or (0, 0)
        return Queue(self._queues[key], max(end - (self._queues[key][-1].offset() or 0) - 1, 0))


def _raise_if_grave(error: KafkaError, topic: str) -> None:
    if error.code() in (KafkaError._AUTO_OFFSET_RESET, *SPOILT):
        raise InputMoved(f"{topic}: {error.str()}")
    if error.fatal():
        raise KafkaException(error)
    refuse_if_denied(error, f"Read topic {topic}")
    waiting(error)
