"""Bringing one task back to its checkpoint: load what its stage saved, and redo the input since."""

import logging
import time
from collections.abc import Mapping
from typing import Any

from pehra.kafka.checkpoint import Checkpoint, Landmark, checkpoint_key
from pehra.kafka.cluster import Cluster
from pehra.kafka.contract import Observer
from pehra.kafka.job import Job
from pehra.kafka.reader import Reader
from pehra.kafka.start import skipped
from pehra.kafka.task import Task
from pehra.kafka.topic_ids import TopicId, TopicIds
from pehra.messages import wire
from pehra.stages.fold import Stage

_REPORT_EVERY_S = 5.0

log = logging.getLogger(__name__)


class Rebuilder:
    def __init__(
        self, cluster: Cluster, reader: Reader, monitor: Observer, checkpoints: Mapping[bytes, bytes]
    ) -> None:
        """`checkpoints` is the latest value of each key in `pehra.checkpoints`."""
        self._cluster, self._reader, self._monitor, self._checkpoints = cluster, reader, monitor, checkpoints

    def task(self, job: Job, partition: int) -> Task:
        """The task as it was at its last commit. If its input has gone, it starts at what is left."""
        cluster, topic = self._cluster, self._cluster.name(job.source)
        topic_id = (
            TopicIds(cluster.admin).of(topic) if job.reads_users_topic and not cluster.embedded else None
        )
        first, end = self._reader.bounds(topic, partition)
        stored = self._checkpoints.get(checkpoint_key(cluster, job.source, partition).encode())
        checkpoint = wire.decode(stored, Checkpoint) if stored else self._beginning(job, partition, first)
        if checkpoint.partitions not in (0, cluster.settings.kafka.partitions):
            raise cluster.other_partitions(checkpoint.partitions)
        replaced = checkpoint.offset > end or (
            job.reads_users_topic and self._is_another(topic, partition, topic_id, checkpoint)
        )
        stage = self._stage(job, partition, checkpoint)
        if replaced:
            self._monitor.replaced(topic, partition)
        elif checkpoint.offset < first:
            self._monitor.lost(topic, partition, checkpoint.offset, first)
        # With other input, the same positions would mean other rows, so the task becomes a new sender.
        at = Checkpoint(first) if replaced or checkpoint.offset < first else checkpoint
        place = at.offset, at.landmark, topic_id
        return Task(cluster, job, partition, stage, *place, stored, checkpoint.serial, at.sender)

    def _beginning(self, job: Job, partition: int, first: int) -> Checkpoint:
        """Records that left a user's topic before Pehra first read it do not count as lost."""
        if not job.reads_users_topic:
            return Checkpoint(0)
        return Checkpoint(max(first, skipped(self._cluster, job.source, partition, self._checkpoints)))

    def _is_another(self, topic: str, partition: int, topic_id: TopicId | None, at: Checkpoint) -> bool:
        """Whether the topic was made anew. With no ids to go by, compare the last record that was read."""
        if topic_id and topic_id.comparable(at.topic_id):
            return topic_id != at.topic_id
        mark = at.landmark
        batches = self._reader.read(topic, partition, mark.offset, mark.offset + 1) if mark else ()
        return any(Landmark.of(batch[0]) != mark for batch in batches)

    def _stage(self, job: Job, partition: int, checkpoint: Checkpoint) -> Stage[Any]:
        stage = job.open(partition, checkpoint.offset)
        try:
            for saved in job.saved(self._reader, partition):
                stage.load(saved)
            if checkpoint.state:
                start = stage.redo_from(checkpoint.state)
                if start is not None and start < checkpoint.offset:
                    self._redo(job, partition, stage, range(start, checkpoint.offset))
                stage.resume(checkpoint.state)
        except BaseException:
            stage.close()
            raise
        return stage

    def _redo(self, job: Job, partition: int, stage: Stage[Any], offsets: range) -> None:
        topic, reader = self._cluster.name(job.source), self._reader
        first = reader.bounds(topic, partition)[0]
        if first > offsets.start and not job.input_expires:
            self._monitor.lost(topic, partition, offsets.start, first)
        count = max(offsets.stop - max(first, offsets.start), 0)
        reported_s = time.monotonic()
        batches = map(job.current, reader.read(topic, partition, offsets.start, offsets.stop))
        for number, records in enumerate(batches):
            if not number:  # After a clean stop the offsets hold only transaction markers, and so no batch.
                log.info("Restoring %s %d from %d offsets of %s", job.name, partition, count, topic)
            stage.redo(job.decode(records), [record.offset() or 0 for record in records])
            left = max(offsets.stop - reader.position, 0)
            self._monitor.status(job.name, partition, {"restore_offsets": left})
            if time.monotonic() - reported_s > _REPORT_EVERY_S:
                log.info("Restoring %s %d: %d offsets to go", job.name, partition, left)
                reported_s = time.monotonic()
        self._monitor.status(job.name, partition, {"restore_offsets": 0})
