"""Bringing a stage back to its last commit, on a thread of its own so that the others keep working."""

import logging
import time
from collections.abc import Mapping, Sequence
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any

from confluent_kafka import KafkaException, TopicPartition

from pehra.errors import DamagedCache
from pehra.kafka.clients import waiting
from pehra.kafka.cluster import Cluster
from pehra.kafka.contract import Observer
from pehra.kafka.reader import Cancelled, Reader
from pehra.kafka.start import skipped
from pehra.kafka.task import Checkpoint, Job, Landmark, Task, checkpoint_key
from pehra.messages import wire
from pehra.stages.fold import Stage, Stream

_REPORT_EVERY_S = 5.0

log = logging.getLogger(__name__)


class Restore(Thread):
    """Restores partitions that were assigned together. Each task, or an error, arrives in `results`."""

    def __init__(
        self, cluster: Cluster, service: str, monitor: Observer, wanted: Sequence[tuple[Job, int]]
    ) -> None:
        super().__init__(name=f"{service}-restore", daemon=True)
        self.results: SimpleQueue[Task | Exception] = SimpleQueue()
        self._cluster, self._service, self._monitor = cluster, service, monitor
        self._wanted = list(wanted)
        self._cancel = Event()
        self.start()

    def cancel(self) -> None:
        """Returns once nothing that it opened is open any more."""
        self._cancel.set()
        self.join()
        while not self.results.empty():
            if isinstance(task := self.results.get(), Task):
                task.stage.close()

    def run(self) -> None:
        try:
            while not self._attempt() and not self._cancel.wait(0.2):
                pass
        except Cancelled:
            pass
        except Exception as error:
            self.results.put(error)

    def _attempt(self) -> bool:
        try:
            with self._cluster.reader(self._service, self._cancel) as reader:
                # The previous owner may have a transaction open, with its offsets already accepted.
                reader.await_decided(
                    [TopicPartition(self._cluster.name(j.source), p) for j, p in self._wanted]
                )
                checkpoints = reader.latest(self._cluster.name(Stream.CHECKPOINTS))
                while self._wanted:
                    self.results.put(self._restore(reader, *self._wanted[0], checkpoints))
                    del self._wanted[0]
        except KafkaException as failure:
            waiting(failure)
        except DamagedCache as damage:
            log.warning("%s", damage)
        return not self._wanted

    def _restore(self, reader: Reader, job: Job, partition: int, checkpoints: Mapping[bytes, bytes]) -> Task:
        topic = self._cluster.name(job.source)
        first, end = reader.bounds(topic, partition)
        if stored := checkpoints.get(checkpoint_key(self._cluster, job.source, partition).encode()):
            checkpoint: Checkpoint = wire.decode(stored, Checkpoint)
        elif job.partitions is None:  # a user's topic may have had a past that was never Pehra's to read
            checkpoint = Checkpoint(max(first, skipped(self._cluster, job.source, partition, checkpoints)))
        else:
            checkpoint = Checkpoint(0)
        replaced = checkpoint.offset > end or (
            job.partitions is None and _has_moved(checkpoint.landmark, reader, topic, partition)
        )
        stage = self._rebuild(reader, job, partition, checkpoint)
        if replaced:
            self._monitor.replaced(topic, partition)
        elif checkpoint.offset < first:
            self._monitor.lost(topic, partition, checkpoint.offset, first)
        else:
            return Task(self._cluster, job, partition, stage, checkpoint.offset, checkpoint.landmark)
        return Task(self._cluster, job, partition, stage, first)

    def _rebuild(self, reader: Reader, job: Job, partition: int, checkpoint: Checkpoint) -> Stage[Any]:
        stage = job.open(partition, checkpoint.offset)
        try:
            for saved in job.saved(reader, partition):
                stage.load(saved)
            if checkpoint.state:
                start = stage.redo_from(checkpoint.state)
                if start is not None and start < checkpoint.offset:
                    self._redo(reader, job, partition, stage, range(start, checkpoint.offset))
                stage.resume(checkpoint.state)
        except BaseException:
            stage.close()
            raise
        return stage

    def _redo(self, reader: Reader, job: Job, partition: int, stage: Stage[Any], offsets: range) -> None:
        topic = self._cluster.name(job.source)
        first = reader.bounds(topic, partition)[0]
        if first > offsets.start and not job.input_expires:
            self._monitor.lost(topic, partition, offsets.start, first)
        count = max(offsets.stop - max(first, offsets.start), 0)
        log.info("Restoring %s %d from %d offsets of %s", job.name, partition, count, topic)
        reported_s = time.monotonic()
        for records in reader.read(topic, partition, offsets.start, offsets.stop):
            stage.redo(job.decode(records), [record.offset() or 0 for record in records])
            left = max(offsets.stop - reader.position, 0)
            self._monitor.status(job.name, partition, {"restore_offsets": left})
            if time.monotonic() - reported_s > _REPORT_EVERY_S:
                log.info("Restoring %s %d: %d offsets to go", job.name, partition, left)
                reported_s = time.monotonic()
        self._monitor.status(job.name, partition, {"restore_offsets": 0})


def _has_moved(landmark: Landmark | None, reader: Reader, topic: str, partition: int) -> bool:
    """One that is gone proves nothing: retention or compaction may have taken it."""
    batches = reader.read(topic, partition, landmark.offset, landmark.offset + 1) if landmark else ()
    return any(Landmark.of(batch[0]) != landmark for batch in batches)
