"""The partitions that this process owns. Each is restored first, and only then fetched and given a task."""

import logging
from collections.abc import Collection

from confluent_kafka import Consumer, TopicPartition

from pehra.kafka.clients import look_up
from pehra.kafka.contract import Observer
from pehra.kafka.intake import Intake
from pehra.kafka.job import Job, Key
from pehra.kafka.restore import Restorer
from pehra.kafka.task import Task

log = logging.getLogger(__name__)


class Assignment:
    """Whenever it is unsure what Kafka holds, it suspends its tasks rather than dropping them.

    A suspended task goes on at once if its partition's last checkpoint turns out to be its own. So a
    rebalance or a broker's failure costs a restore only for partitions that really changed hands.
    """

    def __init__(
        self, fetcher: Consumer, jobs: dict[str, Job], restorer: Restorer, monitor: Observer
    ) -> None:
        self.tasks: dict[Key, Task] = {}
        self.intake = Intake(fetcher, self.tasks)
        self._fetcher, self._jobs, self._restorer, self._monitor = fetcher, jobs, restorer, monitor
        self._owned: list[Key] | None = None
        self._suspended: dict[Key, Task] = {}
        self._looked_up: set[Key] = set()
        self._paused: list[TopicPartition] = []
        self._restoring = False

    @property
    def ready(self) -> bool:
        return self._owned is not None and len(self.tasks) == len(self._owned)

    def own(self, partitions: Collection[Key] | None) -> None:
        """Take the group's word on what belongs here. None means that it has not decided."""
        self.suspend()
        previous, self._owned = {*(self._owned or ()), *self._suspended}, None
        if partitions is not None:
            self._owned = [
                (topic, number)
                for topic, job in self._jobs.items()
                for number in sorted(number for name, number in partitions if name == topic)
                if job.uses(number)
            ]
        self._release(previous - set(self._suspended if self._owned is None else self._owned))

    def tend(self) -> None:
        """Start the tasks that have been restored, and a restore if one is needed."""
        if self._owned and not self._restoring:
            self._restoring = True
            self._restorer.start({key: self._jobs[key[0]] for key in self._owned}, self._suspended)
        for task in self._restorer.finished():
            self.tasks[task.key] = task
            if task.key not in self._looked_up:
                self._looked_up.add(task.key)
                look_up(self._fetcher, task.key[0])
            self._fetcher.incremental_assign([task.position()])
            if self.ready:
                log.info("Ready, with %d partitions over all its stages", len(self.tasks))

    def postpone(self, task: Task) -> None:
        """Fetch the task's last records again, but not before `resume`. The other tasks go on."""
        task.put_back()
        self.intake.drop([task.key])
        self._paused.append(task.position())
        self._fetcher.pause([task.position()])
        self._fetcher.seek(task.position())

    def resume(self) -> None:
        if self._paused:
            self._fetcher.resume(self._paused)
            self._paused = []

    def suspend(self) -> None:
        """Stop all work until the next `tend` has compared each task with Kafka."""
        self.resume()
        self.intake.drop(self.tasks)
        self._suspended |= self.tasks | {task.key: task for task in self._restorer.cancel()}
        self._fetcher.incremental_unassign([task.position() for task in self.tasks.values()])
        self.tasks.clear()
        self._restoring = False

    def forget(self) -> None:
        """Drop all that is in memory. The next `tend` restores it from Kafka."""
        self.suspend()
        self._release(set(self._suspended))

    def _release(self, keys: set[Key]) -> None:
        """What these tasks have not committed, their next owner will do again."""
        for topic, partition in keys:
            if task := self._suspended.pop((topic, partition), None):
                task.stage.close()
            self._monitor.released(self._jobs[topic].name, partition)
