"""Bringing partitions back to their last commit, on a thread of its own so that the others keep working."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from queue import SimpleQueue
from threading import Event, Thread

from confluent_kafka import KafkaException, TopicPartition

from pehra.errors import DamagedCache
from pehra.kafka.checkpoint import Checkpoint, Landmark, checkpoint_key
from pehra.kafka.clients import REQUEST_TIMEOUT_S, waiting
from pehra.kafka.cluster import Cluster
from pehra.kafka.contract import Observer
from pehra.kafka.job import Job, Key
from pehra.kafka.membership import Peers
from pehra.kafka.reader import Cancelled
from pehra.kafka.rebuild import Rebuilder
from pehra.kafka.start import skipped
from pehra.kafka.task import Task
from pehra.kafka.topic_ids import TopicId, TopicIds
from pehra.kafka.transactions import connected
from pehra.messages import wire
from pehra.stages.fold import Stream

_LIVING_WRITER_S = 0.25
"""A transaction that is still open this long after a rebalance belongs to a dead or frozen process."""

log = logging.getLogger(__name__)


class Restorer:
    """Runs one restore at a time. It keeps its connections between them, since payments wait meanwhile."""

    def __init__(self, cluster: Cluster, service: str, peers: Peers, monitor: Observer) -> None:
        self._cluster, self._service, self._writer, self._monitor = cluster, service, peers.writer, monitor
        self._results: SimpleQueue[Task | Exception] = SimpleQueue()
        self._cancel = Event()
        self._thread: Thread | None = None
        self._reader = cluster.reader(service, self._cancel, hurried=True)

    def start(self, wanted: dict[Key, Job], suspended: dict[Key, Task]) -> None:
        """Each suspended task is taken out of its dictionary as it is resumed, or closed for being stale."""
        self._thread = Thread(target=self._run, args=(wanted, suspended), name="restore", daemon=True)
        self._thread.start()

    def finished(self) -> Iterator[Task]:
        while not self._results.empty():
            if isinstance(result := self._results.get(), Exception):
                raise result
            yield result

    def cancel(self) -> list[Task]:
        """Returns the tasks that were finished but not collected. The next restore meets any error again."""
        if self._thread:
            self._cancel.set()
            self._thread.join()
            self._cancel.clear()
        results = [self._results.get() for _ in range(self._results.qsize())]
        return [task for task in results if isinstance(task, Task)]

    def close(self) -> None:
        self._reader.close()

    def _run(self, wanted: dict[Key, Job], suspended: dict[Key, Task]) -> None:
        try:
            while not self._attempt(wanted, suspended) and not self._cancel.wait(0.1):
                pass
        except Cancelled:
            pass
        except Exception as error:
            self._results.put(error)
        self._reader.rest()

    def _attempt(self, wanted: dict[Key, Job], suspended: dict[Key, Task]) -> bool:
        names = {
            key: checkpoint_key(self._cluster, job.source, key[1]).encode() for key, job in wanted.items()
        }
        try:
            checkpoints = self._final_checkpoints(names)
            for key in suspended.keys() & wanted.keys():
                if (task := suspended.pop(key)).continues(checkpoints.get(names[key])):
                    self._results.put(task)
                    del wanted[key]
                else:
                    task.stage.close()
            for key, job in list(wanted.items()):
                self._results.put(self._restore(job, key[1], checkpoints.get(names[key]), checkpoints))
                del wanted[key]
        except KafkaException as failure:
            waiting(failure)
            self._reader.close()  # after a broker's restart, a client can stay stuck
            self._reader = self._cluster.reader(self._service, self._cancel, hurried=True)
        except DamagedCache as damage:
            log.warning("%s", damage)
        return not wanted

    def _final_checkpoints(self, names: Mapping[Key, bytes]) -> dict[bytes, bytes]:
        """Wait for the previous owner's open transaction to end, since it may yet commit a checkpoint."""
        topic, keys = self._cluster.name(Stream.CHECKPOINTS), set(names.values())
        partitions = [TopicPartition(*key) for key in names]
        if not self._decided_soon(partitions):
            earlier = self._reader.newest(topic, keys, self._reader.committed_end(topic, 0))
            owned = defaultdict(list)
            for key, name in names.items():
                if name in earlier:
                    owned[wire.decode(earlier[name], Checkpoint).writer].append(TopicPartition(*key))
            for writer in owned.keys() - {"", self._writer}:
                if not self._decided_soon(owned[writer]):
                    Thread(target=self._fence, args=[writer], name="fence", daemon=True).start()
            self._reader.await_decided(partitions)
        return self._reader.newest(topic, keys)

    def _decided_soon(self, partitions: list[TopicPartition]) -> bool:
        with suppress(KafkaException):
            self._reader.await_decided(partitions, _LIVING_WRITER_S)
            return True
        return False

    def _fence(self, writer: str) -> None:
        """End a dead process's transaction, which would hold up every reader until it timed out.

        If the process lives after all, it finds its commit in doubt, and goes on with a new producer.
        """
        with suppress(KafkaException):
            connected(self._cluster.producer_config(writer)).init_transactions(REQUEST_TIMEOUT_S)

    def _restore(self, job: Job, partition: int, stored: bytes | None, others: Mapping[bytes, bytes]) -> Task:
        topic, users = self._cluster.name(job.source), job.partitions is None
        topic_id = TopicIds(self._cluster.admin).of(topic) if users and not self._cluster.embedded else None
        first, end = self._reader.bounds(topic, partition)
        if stored:
            checkpoint: Checkpoint = wire.decode(stored, Checkpoint)
        elif users:  # a user's topic may have had a past that was never Pehra's to read
            checkpoint = Checkpoint(max(first, skipped(self._cluster, job.source, partition, others)))
        else:
            checkpoint = Checkpoint(0)
        if checkpoint.partitions not in (0, self._cluster.settings.kafka.partitions):
            raise self._cluster.other_partitions(checkpoint.partitions)
        replaced = checkpoint.offset > end or (
            users and self._is_another(topic, partition, topic_id, checkpoint)
        )
        stage = Rebuilder(self._cluster, self._reader, self._monitor).stage(job, partition, checkpoint)
        if replaced:
            self._monitor.replaced(topic, partition)
        elif checkpoint.offset < first:
            self._monitor.lost(topic, partition, checkpoint.offset, first)
        # With other input, the same positions would mean other rows, so the task becomes a new sender.
        at = Checkpoint(first) if replaced or checkpoint.offset < first else checkpoint
        place = at.offset, at.landmark, topic_id
        return Task(self._cluster, job, partition, stage, *place, stored, checkpoint.serial, at.sender)

    def _is_another(self, topic: str, partition: int, topic_id: TopicId | None, at: Checkpoint) -> bool:
        """Whether the topic was made anew. With no ids to go by, compare the last record that was read."""
        if topic_id and topic_id.comparable(at.topic_id):
            return topic_id != at.topic_id
        mark = at.landmark
        batches = self._reader.read(topic, partition, mark.offset, mark.offset + 1) if mark else ()
        return any(Landmark.of(batch[0]) != mark for batch in batches)
