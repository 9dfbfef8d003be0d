"""The partitions that this process owns. Each is restored first, and only then fetched and given a task."""

import logging
from collections.abc import Callable, Sequence

from confluent_kafka import Consumer, TopicPartition

from pehra.kafka.contract import Observer
from pehra.kafka.restore import Restore
from pehra.kafka.task import Job, Task

Key = tuple[str, int]
"""A topic and a partition."""

log = logging.getLogger(__name__)


class Assignment:
    """librdkafka keeps what the group gave apart from what is fetched, so nothing needs a pause or a seek."""

    def __init__(
        self,
        consumer: Consumer,
        jobs: dict[str, Job],
        restore: Callable[[Sequence[tuple[Job, int]]], Restore],
        monitor: Observer,
    ) -> None:
        self.tasks: dict[Key, Task] = {}
        self._consumer, self._jobs, self._start_restore, self._monitor = consumer, jobs, restore, monitor
        self._joined = False
        self._waiting: set[Key] = set()
        self._restore: Restore | None = None

    @property
    def ready(self) -> bool:
        return self._joined and not self._waiting

    def subscribe(self) -> None:
        self._consumer.subscribe(list(self._jobs), self._assigned, self._revoked, self._lost)

    def tend(self) -> None:
        """Start the tasks that have been restored, and a restore if one is needed."""
        while self._restore and not self._restore.results.empty():
            result = self._restore.results.get()
            if isinstance(result, Exception):
                raise result
            self._start(result)
        if self._waiting and not self._restore:
            order = list(self._jobs)
            keys = sorted(self._waiting, key=lambda key: (order.index(key[0]), key[1]))
            self._restore = self._start_restore([(self._jobs[topic], number) for topic, number in keys])

    def forget(self) -> None:
        """Drop all that is in memory. The next `tend` restores it from Kafka."""
        keys = self.tasks.keys() | self._waiting
        self._drop(keys)
        self._waiting = keys

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([])  # or else the client would start to fetch them all
        self._joined = True
        if keys := {(p.topic, p.partition) for p in partitions if self._jobs[p.topic].uses(p.partition)}:
            self._cancel_restore()  # a quick restore must not queue behind one that takes hours
            self._waiting |= keys

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        """What these tasks have not committed, their next owner will do again."""
        self._drop({(p.topic, p.partition) for p in partitions} & (self.tasks.keys() | self._waiting))

    def _lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        log.warning("The group has not heard from this process in time, and has taken its partitions")
        self._joined = False
        self._revoked(consumer, partitions)

    def _start(self, task: Task) -> None:
        position = task.position()
        self.tasks[position.topic, position.partition] = task
        self._waiting.remove((position.topic, position.partition))
        self._consumer.incremental_assign([position])
        if not self._waiting:
            self._restore = None
            log.info("Ready, with %d partitions", len(self.tasks))

    def _drop(self, keys: set[Key]) -> None:
        if keys & self._waiting:
            self._cancel_restore()
            self._waiting -= keys
        tasks = [self.tasks.pop(key) for key in keys & self.tasks.keys()]
        for task in tasks:
            task.stage.close()
        for topic, partition in keys:
            self._monitor.released(self._jobs[topic].name, partition)
        self._consumer.incremental_unassign([task.position() for task in tasks])

    def _cancel_restore(self) -> None:
        if self._restore:
            self._restore.cancel()
            self._restore = None
