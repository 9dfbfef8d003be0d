"""Finishes the work that a stopped deployment has under way, so that no payment is left between stages."""

import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from pehra.errors import DamagedCache, PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.job import Job
from pehra.kafka.reader import Reader
from pehra.kafka.rebuild import Rebuilder
from pehra.kafka.records import Records
from pehra.kafka.task import Task, transaction_of
from pehra.kafka.transactions import connected, produce
from pehra.monitor.monitor import Monitor
from pehra.stages.fold import Stream
from pehra.stages.hops import READ_FROM
from pehra.stages.recall import Recall
from pehra.units import MINUTE_MS

INNER_TOPICS = (*READ_FROM.values(), Stream.LEDGER)
"""The inputs of the stages that have `kafka.partitions` partitions, in the order that a payment passes."""

_LONGEST_TRANSACTION_MS = 15 * MINUTE_MS  # the most that brokers allow by default
_TIMEOUT_S = 120

log = logging.getLogger(__name__)


class SoleWriter:
    """Commits for the deployment, and refuses to while a scorer or a learner runs."""

    def __init__(self, cluster: Cluster) -> None:
        """Making one aborts the transaction of an earlier resize that was killed."""
        self._cluster, self.id = cluster, f"{cluster.group('learn')}.resize"
        patient = {"transaction.timeout.ms": _LONGEST_TRANSACTION_MS}
        self._producer = connected(cluster.producer_config(self.id) | patient)
        self._producer.init_transactions(_TIMEOUT_S)
        self._refuse_if_running()

    def commit(self, outputs: Iterable[Records]) -> None:
        self._producer.begin_transaction()
        try:
            for records in outputs:
                produce(self._producer, records)
            self._refuse_if_running()
        except BaseException:
            self._producer.abort_transaction(_TIMEOUT_S)
            raise
        self._producer.commit_transaction(_TIMEOUT_S)

    def _refuse_if_running(self) -> None:
        for service in ("score", "learn"):
            if self._cluster.members(service):
                raise PehraError(
                    f"A `pehra {service}` is running. Stop every scorer and learner, then resize."
                )


class Drain:
    def __init__(self, cluster: Cluster, reader: Reader, writer: SoleWriter, stack: ExitStack) -> None:
        self._cluster, self._reader, self._writer, self._stack = cluster, reader, writer, stack
        checkpoints = reader.latest(cluster.name(Stream.CHECKPOINTS))
        self._rebuilder = Rebuilder(cluster, reader, Monitor(cluster.settings), checkpoints)

    def inner_stages(self, jobs: Sequence[Job]) -> dict[str, list[Any]]:
        """The stages of each of INNER_TOPICS, once they have committed all of their input."""
        job_of, tasks = {job.source: job for job in jobs}, {}
        for topic in INNER_TOPICS:
            log.info("Restoring %s", job_of[topic].name)
            partitions = range(self._cluster.settings.kafka.partitions)
            tasks[topic] = [self._restored(job_of[topic], partition) for partition in partitions]
            if topic == Stream.BY_PAYEE:
                self._finish_routing(job_of[Stream.TRANSACTIONS], tasks[topic])
            for task in tasks[topic]:
                self._run(task)
        return {topic: [task.stage for task in each] for topic, each in tasks.items()}

    def _finish_routing(self, route: Job, first_hop: Sequence[Task]) -> None:
        """A killed scorer has sent payments past its checkpoint, which new partitions would take again."""
        highest = []
        for task in first_hop:
            self._run(task)
            assert isinstance(task.stage, Recall)
            highest.append(task.stage.memory.resends.highest)
        for partition in range(self._reader.partitions(self._cluster.name(route.source))):
            task = self._restored(route, partition)
            self._run(task, stop=1 + max(each.get(task.sender, -1) for each in highest))

    def _restored(self, job: Job, partition: int) -> Task:
        try:
            task = self._rebuilder.task(job, partition)
        except DamagedCache:  # The damaged cache has been deleted, so this rebuilds it.
            task = self._rebuilder.task(job, partition)
        self._stack.callback(task.stage.close)
        return task

    def _run(self, task: Task, stop: int | None = None) -> None:
        for records in self._reader.read(*task.key, task.offset, stop):
            now_ms = time.time_ns() // 1_000_000
            task.advance(task.take(records), now_ms)
            self._writer.commit(transaction_of([task], self._writer.id))
            task.committed(now_ms)
