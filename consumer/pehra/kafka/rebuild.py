"""Bringing one stage back to a checkpoint: load what it saved, and go over the input that came since."""

import logging
import time
from typing import Any

from pehra.kafka.checkpoint import Checkpoint
from pehra.kafka.cluster import Cluster
from pehra.kafka.contract import Observer
from pehra.kafka.job import Job
from pehra.kafka.reader import Reader
from pehra.stages.fold import Stage

_REPORT_EVERY_S = 5.0

log = logging.getLogger(__name__)


class Rebuilder:
    def __init__(self, cluster: Cluster, reader: Reader, monitor: Observer) -> None:
        self._cluster, self._reader, self._monitor = cluster, reader, monitor

    def stage(self, job: Job, partition: int, checkpoint: Checkpoint) -> Stage[Any]:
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
