"""The Kafka runner: poll, step every stage, commit all of it in one transaction, and again."""

import logging
import socket
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from functools import partial
from itertools import groupby
from threading import Event
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from pehra.errors import DamagedCache
from pehra.kafka.assignment import Assignment, Key
from pehra.kafka.clients import SPOILT, refuse_if_denied, waiting
from pehra.kafka.contract import Runnable
from pehra.kafka.end_watch import EndWatch
from pehra.kafka.reader import Cancelled, Reader
from pehra.kafka.restore import Restore
from pehra.kafka.transactions import Aborted, InDoubt, Transactions

_MAX_RECORDS = 10_000
_MAX_ABORTS = 10
"""In a row. Each one leaves more in the outboxes, so past this the tasks start afresh."""

_PAUSE_S = 0.2

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, service: Runnable, stop: Event) -> None:
        self._service, self._cluster, self._monitor = service, service.cluster, service.monitor
        self._stop = stop
        self._consumer = Consumer(self._cluster.member_config(service.name))
        self._jobs = {self._cluster.name(job.source): job for job in service.jobs}
        restore = partial(Restore, self._cluster, service.name, self._monitor)
        self._assignment = Assignment(self._consumer, self._jobs, restore, self._monitor)
        # The host too, because an image or a volume may have been copied with the identity in it.
        transactional_id = (
            f"{self._cluster.group(service.name)}.{socket.gethostname()}.{service.state_dir.identity}"
        )
        self._transactions = Transactions(self._cluster.producer_config(transactional_id), stop)
        self._aborts = 0
        self._chores_ms = 0

    def run(self) -> None:
        """Returns, with its last batch committed, once `stop` is set."""
        with ExitStack() as stack, suppress(Cancelled):
            stack.callback(self._consumer.close)
            stack.callback(self._assignment.forget)
            reader = stack.enter_context(self._cluster.reader(self._service.name, self._stop))
            self._start(reader)
            watch = EndWatch(reader, self._service.pace.marks_ms)
            while not self._stop.is_set():
                self._guarded_turn(reader, watch)

    def _start(self, reader: Reader) -> None:
        while not self._stop.is_set():
            try:
                self._transactions.open()
                self._service.catch_up(reader)
            except (KafkaException, InDoubt) as failure:
                waiting(failure)
                self._stop.wait(_PAUSE_S)
            else:
                self._assignment.subscribe()
                return

    def _guarded_turn(self, reader: Reader, watch: EndWatch) -> None:
        try:
            self._turn(reader, watch)
        except Aborted as cause:
            self._aborts += 1
            self._monitor.transaction("aborted")
            log.warning("A transaction was aborted, and will be tried again: %s", cause)
            if self._aborts >= _MAX_ABORTS:
                self._restart()
        except (InDoubt, DamagedCache) as cause:
            self._monitor.transaction("restarted")
            log.warning("Going back to the last commit: %s", cause)
            self._restart()

    def _restart(self) -> None:
        self._aborts = 0
        self._assignment.forget()
        self._stop.wait(_PAUSE_S)

    def _turn(self, reader: Reader, watch: EndWatch) -> None:
        self._transactions.open()
        self._assignment.tend()
        batches = self._poll()
        # Taken now: a member that is expelled later has no generation, and Kafka does not fence those.
        generation = self._consumer.consumer_group_metadata()
        self._service.listen(reader.more())
        now_ms = _now_ms()
        chores = now_ms - self._chores_ms >= self._service.pace.chores_ms
        for key, task in self._assignment.tasks.items():
            records, positions = batches.get(key, ()), []
            if task.job.watches_end:
                positions = watch.positions(*key, task.offset, now_ms)
            if records or positions or chores:
                task.advance(records, now_ms, positions)
        if chores:
            self._chores_ms = now_ms
            self._service.chores()
            self._report()
        self._commit(generation)

    def _poll(self) -> dict[Key, list[Message]]:
        """Move each task's offset past its new records, and return them.

        Rebalances happen in here, so some records may be of partitions that have no task now.
        """
        batches: dict[Key, list[Message]] = defaultdict(list)
        wait_s = self._service.pace.turn_ms / 1000 if self._assignment.ready else 0.01
        events: list[Message] = []
        for (error, topic, partition), run in groupby(self._consumer.consume(_MAX_RECORDS, wait_s), _origin):
            (events if error else batches[topic, partition]).extend(run)
        for key in batches.keys() & self._assignment.tasks.keys():
            batches[key] = self._assignment.tasks[key].take(batches[key])
        for event in events:
            self._on_event(event)
        return batches

    def _on_event(self, event: Message) -> None:
        error, topic = event.error(), event.topic() or ""
        assert error is not None
        if error.code() == KafkaError._PARTITION_EOF:
            if task := self._assignment.tasks.get((topic, event.partition() or 0)):
                task.offset = max(task.offset, event.offset() or 0)  # step over transaction markers
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, *SPOILT):  # a restore finds what was lost
            raise InDoubt(f"{topic}: {error.str()}")
        elif error.fatal():
            raise KafkaException(error)
        else:
            refuse_if_denied(error, f"Read topic {topic or ', '.join(self._jobs)}")
            waiting(error)

    def _commit(self, generation: object) -> None:
        if not (busy := [task for task in self._assignment.tasks.values() if task.steps]):
            return
        outputs = [records for task in busy for records in (*task.outbox, task.checkpoint())]
        offsets = [task.position() for task in busy]
        self._transactions.commit(outputs, offsets, generation)
        self._aborts, now_ms = 0, _now_ms()
        self._monitor.transaction("committed")
        for task in busy:
            for messages, outcome in task.committed():
                self._monitor.committed(task.job.name, messages, outcome, now_ms)

    def _report(self) -> None:
        self._monitor.beat(self._service.name, self._assignment.ready)
        for key, task in self._assignment.tasks.items():
            _, end = self._consumer.get_watermark_offsets(TopicPartition(*key), cached=True) or (0, 0)
            lag = max(end - task.offset, 0)
            self._monitor.status(task.job.name, task.partition, {"lag_offsets": lag, **task.stage.status()})
            self._service.show(task.stage)


def _origin(record: Message) -> tuple[Any, ...]:
    return record.error() is not None, record.topic(), record.partition()


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
