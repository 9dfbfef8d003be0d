"""Bringing partitions back to their last commit, on a thread of its own so that the others keep working."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from queue import SimpleQueue
from threading import Event, Thread

from confluent_kafka import KafkaException, TopicPartition

from pehra.errors import DamagedCache
from pehra.kafka.checkpoint import Checkpoint, checkpoint_key
from pehra.kafka.clients import REQUEST_TIMEOUT_S, waiting
from pehra.kafka.cluster import Cluster
from pehra.kafka.contract import Observer
from pehra.kafka.job import Job, Key
from pehra.kafka.membership import Peers
from pehra.kafka.reader import Cancelled
from pehra.kafka.rebuild import Rebuilder
from pehra.kafka.task import Task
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
            rebuilder = Rebuilder(self._cluster, self._reader, self._monitor, checkpoints)
            for key, job in list(wanted.items()):
                self._results.put(rebuilder.task(job, key[1]))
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
