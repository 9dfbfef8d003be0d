"""The Kafka runner: poll, step every stage, commit all of it in one transaction, and again."""

import logging
import socket
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from itertools import groupby
from threading import Event
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from pehra.errors import DamagedCache
from pehra.kafka.assignment import Assignment
from pehra.kafka.clients import SPOILT, refuse_if_denied, waiting
from pehra.kafka.contract import Runnable
from pehra.kafka.end_watch import EndWatch
from pehra.kafka.membership import Membership, Peers
from pehra.kafka.reader import Cancelled, Reader
from pehra.kafka.restore import Restorer
from pehra.kafka.task import Key, Task
from pehra.kafka.topic_ids import TopicIds
from pehra.kafka.transactions import Aborted, InDoubt, Transactions
from pehra.messages.formats.schema import RegistryDown

_MAX_RECORDS = 10_000
_PAUSE_S = 0.05

log = logging.getLogger(__name__)


class InputMoved(Exception):
    """A topic no longer holds what a task expects of it. A restore finds out what was lost."""


class Runner:
    def __init__(self, service: Runnable, stop: Event) -> None:
        self._service, self._cluster, self._monitor = service, service.cluster, service.monitor
        self._stop, cluster, name = stop, service.cluster, service.name
        # The host too, because an image or a volume may have been copied with the identity in it.
        writer = f"{cluster.group(name)}.{socket.gethostname()}.{service.state_dir.identity}"
        self._transactions = Transactions(cluster.producer_config(writer), stop)
        self._peers = Peers(cluster, name, writer, service.shared_settings)
        self._consumer = Consumer(cluster.fetcher_config(name))
        self._jobs = {cluster.name(job.source): job for job in service.jobs}
        self._restorer = Restorer(cluster, name, self._peers, self._monitor)
        self._assignment = Assignment(self._consumer, self._jobs, self._restorer, self._monitor)
        self._topic_ids = TopicIds(cluster.admin)
        self._admitted = False
        self._chores_ms = 0

    def run(self) -> None:
        """Returns, with its last batch committed, once `stop` is set."""
        with ExitStack() as stack, suppress(Cancelled):
            for close in (self._consumer.close, self._restorer.close, self._assignment.forget):
                stack.callback(close)
            reader = stack.enter_context(self._cluster.reader(self._service.name, self._stop))
            self._start(reader)
            self._membership = Membership(self._cluster, self._service.name, self._peers, list(self._jobs))
            stack.callback(self._membership.leave)
            watch = EndWatch(reader)
            while not self._stop.is_set():
                self._guarded_turn(reader, watch)

    def _start(self, reader: Reader) -> None:
        """All that is slow comes before joining, because the group's other members pause for that."""
        while not self._stop.is_set():
            try:
                self._transactions.open()
                self._peers.await_agreement(self._stop)
                self._service.catch_up(reader)
            except (KafkaException, InDoubt) as failure:
                waiting(failure)
                self._stop.wait(_PAUSE_S)
            except RegistryDown:
                self._stop.wait(self._service.pace.chores_ms / 1000)
            else:
                return
        raise Cancelled

    def _guarded_turn(self, reader: Reader, watch: EndWatch) -> None:
        try:
            self._turn(reader, watch)
        except Aborted as cause:
            self._monitor.transaction("aborted")
            log.warning("A transaction was aborted, and will be tried again: %s", cause)
        except InDoubt as cause:
            self._monitor.transaction("restarted")
            log.warning("Checking what was committed: %s", cause)
            self._assignment.suspend()
        except (InputMoved, DamagedCache) as cause:
            self._monitor.transaction("restarted")
            log.warning("Going back to the last commit: %s", cause)
            self._assignment.forget()
        else:
            return
        self._stop.wait(_PAUSE_S)

    def _turn(self, reader: Reader, watch: EndWatch) -> None:
        self._follow_group()
        if any(task.steps for task in self._assignment.tasks.values()):
            self._commit(everything=False)  # first, or the outboxes would grow for as long as commits fail
        batches = self._poll()
        self._service.listen(reader.more())
        now_ms, pace = _now_ms(), self._service.pace
        chores = now_ms - self._chores_ms >= pace.chores_ms
        for key, task in self._assignment.tasks.items():
            records, positions = batches.get(key, ()), []
            if task.job.watches_end:
                positions = watch.positions(key, task.offset, now_ms, pace.marks_ms)
            if records or positions or chores:
                try:
                    task.advance(records, now_ms, positions)
                except RegistryDown:
                    self._assignment.postpone(task)
        if chores:
            self._chores_ms = now_ms
            self._assignment.resume()
            self._service.chores()
            if self._assignment.ready:
                self._service.tidy(self._assignment.tasks.keys())
            self._report()
            self._check_topics()
        self._commit(everything=chores)

    def _follow_group(self) -> None:
        if self._membership.poll():
            self._assignment.own(self._membership.partitions)
            if not self._admitted and self._membership.partitions is not None:
                with suppress(KafkaException):
                    self._peers.refuse_disagreement()  # with one that started at the same moment
                    self._admitted = True
        self._transactions.open()  # first, for it decides a transaction that was in doubt
        self._assignment.tend()
        self._acknowledge([task for task in self._assignment.tasks.values() if task.landed])

    def _check_topics(self) -> None:
        known = {topic: t.topic_id for (topic, _), t in self._assignment.tasks.items() if t.topic_id}
        for topic in self._topic_ids.replaced(known):
            raise InputMoved(f"{topic} is another topic now")

    def _poll(self) -> dict[Key, list[Message]]:
        """Move each task's offset past its new records, and return them."""
        batches: dict[Key, list[Message]] = defaultdict(list)
        wait_s = self._service.pace.turn_ms / 1000 if self._assignment.ready else 0.005
        events: list[Message] = []
        for (error, topic, partition), run in groupby(self._consumer.consume(_MAX_RECORDS, wait_s), _origin):
            (events if error else batches[topic, partition]).extend(run)
        self._assignment.throttle.filter(batches, self._assignment.tasks, _now_ms())
        for key in batches.keys() & self._assignment.tasks.keys():
            batches[key] = self._assignment.tasks[key].take(batches[key])
        for event in events:
            self._on_event(event)
        return batches

    def _on_event(self, event: Message) -> None:
        error, topic = event.error(), event.topic() or ""
        assert error is not None
        if error.code() == KafkaError._PARTITION_EOF:
            key = topic, event.partition() or 0
            if (task := self._assignment.tasks.get(key)) and not self._assignment.throttle.holds(key):
                task.offset = max(task.offset, event.offset() or 0)  # step over transaction markers
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, *SPOILT):
            raise InputMoved(f"{topic}: {error.str()}")
        elif error.fatal():
            raise KafkaException(error)
        else:
            refuse_if_denied(error, f"Read topic {topic or ', '.join(self._jobs)}")
            waiting(error)

    def _commit(self, everything: bool) -> None:
        """Idle tasks join in now and then, so that a restore finds their checkpoints near the topic's end."""
        tasks = list(self._assignment.tasks.values())
        if not (busy := [task for task in tasks if task.steps]):
            return
        busy = tasks if everything else busy
        outputs = [records for t in busy for records in (*t.outbox, t.checkpoint(self._peers.writer))]
        self._transactions.commit(outputs, [task.position() for task in busy], self._membership.generation)
        self._monitor.transaction("committed")
        self._acknowledge(busy)

    def _acknowledge(self, tasks: list[Task]) -> None:
        now_ms = _now_ms()
        for task in tasks:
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
