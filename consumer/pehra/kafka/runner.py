"""The Kafka runner. A turn gathers records, steps each stage in order, and ends with one transaction."""

import logging
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from threading import Event

from confluent_kafka import Consumer, KafkaException, TopicPartition

from pehra.errors import DamagedCache
from pehra.kafka.assignment import Assignment
from pehra.kafka.clients import waiting
from pehra.kafka.contract import Runnable
from pehra.kafka.end_watch import EndWatch
from pehra.kafka.intake import InputMoved
from pehra.kafka.job import Job
from pehra.kafka.membership import Membership, Peers
from pehra.kafka.reader import Cancelled, Reader
from pehra.kafka.relay import Relay
from pehra.kafka.restore import Restorer
from pehra.kafka.task import Task, dealt_records, transaction_of
from pehra.kafka.topic_ids import TopicIds
from pehra.kafka.transactions import Aborted, InDoubt, Transactions
from pehra.messages.formats.schema import RegistryDown

_PAUSE_S = 0.05
_RESTORING_TURN_MS = 5
_HOP_S = 0.03
"""How long a turn waits to read back what it has relayed. Any that take longer go in the next turn."""

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, service: Runnable, stop: Event) -> None:
        self._service, self._cluster, self._monitor = service, service.cluster, service.monitor
        self._stop, cluster, name = stop, service.cluster, service.name
        # The id has the host's name too, because a volume may have been copied with the identity in it.
        writer = f"{cluster.group(name)}.{socket.gethostname()}.{service.state_dir.identity}"
        self._transactions = Transactions(cluster.producer_config(writer), stop)
        self._relay = Relay(cluster.relay_config(), stop)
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
            self._membership = Membership(
                self._cluster, self._service.name, self._peers, list(self._jobs), self._hand_over
            )
            stack.callback(self._membership.leave)
            self._watch = EndWatch(reader)
            while not self._stop.is_set():
                self._guarded_turn(reader)
            self._hand_over()

    def _start(self, reader: Reader) -> None:
        """Do all that is slow before joining the group, because its other members pause during a join."""
        while not self._stop.is_set():
            try:
                self._transactions.open()
                if hops := [topic for topic, job in self._jobs.items() if job.is_hop]:
                    self._relay.open(hops)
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

    def _guarded_turn(self, reader: Reader) -> None:
        try:
            self._turn(reader)
        except Aborted as cause:
            self._monitor.transaction("aborted")
            log.warning("A write failed, and will be tried again: %s", cause)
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

    def _turn(self, reader: Reader) -> None:
        self._follow_group()
        tasks, pace = [*self._assignment.tasks.values()], self._service.pace
        # What a failed turn left comes first, or the outboxes would grow for as long as commits fail.
        self._commit([task for task in tasks if task.outbox or task.undealt])
        is_full_turn = self._assignment.intake.gather(
            pace if self._assignment.ready else pace._replace(turn_ms=_RESTORING_TURN_MS)
        )
        self._service.listen(reader.more())
        now_ms = _now_ms()
        chores = is_full_turn and now_ms - self._chores_ms >= pace.chores_ms
        for job in self._jobs.values():
            if is_full_turn or job.is_hop:
                self._run(job, [task for task in tasks if task.job is job], now_ms, chores)
        if any(task.must_commit(now_ms) for task in tasks):
            # Idle tasks join in now and then, so that a restore finds their checkpoints near the topic's end.
            self._commit([task for task in tasks if chores or task.joins_commit(now_ms)])
        if chores:
            self._chores_ms = now_ms
            self._do_chores()

    def _run(self, job: Job, tasks: Sequence[Task], now_ms: int, even_if_idle: bool) -> None:
        """Step the job's tasks, and pass their payments on in time for the next job of this turn."""
        intake, marks_ms = self._assignment.intake, self._service.pace.marks_ms
        batches = intake.take(job, tasks, now_ms)
        for task in tasks:
            positions = (
                self._watch.positions(task.key, task.offset, now_ms, marks_ms) if job.watches_end else []
            )
            if (records := batches.get(task.key, ())) or positions or even_if_idle:
                try:
                    task.advance(records, now_ms, positions)
                except RegistryDown:
                    self._assignment.postpone(task)
        if relaying := [task for task in tasks if task.undealt and task.may_relay]:
            offsets = self._relay.send(dealt_records(relaying, job.relay_key))
            for task in relaying:
                task.undealt = []
            intake.await_offsets(offsets, _HOP_S)

    def _do_chores(self) -> None:
        self._assignment.resume()
        self._service.chores()
        if self._assignment.ready:
            self._service.tidy(self._assignment.tasks.keys())
        self._report()
        self._check_topics()

    def _follow_group(self) -> None:
        if self._membership.poll():
            self._assignment.own(self._membership.partitions)
            if not self._admitted and self._membership.partitions is not None:
                with suppress(KafkaException):
                    self._peers.refuse_disagreement()  # Another may have started at the same moment.
                    self._admitted = True
        self._transactions.open()  # This ends a transaction in doubt, whose result the restore must see.
        self._assignment.tend()
        self._acknowledge([task for task in self._assignment.tasks.values() if task.found_committed])

    def _check_topics(self) -> None:
        known = {topic: t.topic_id for (topic, _), t in self._assignment.tasks.items() if t.topic_id}
        for topic in self._topic_ids.replaced(known):
            raise InputMoved(f"{topic} is another topic now")

    def _hand_over(self) -> None:
        """Commit now, or the next owner would redo the last rows, perhaps under other settings."""
        try:
            self._commit([task for task in self._assignment.tasks.values() if task.steps])
        except (Aborted, InDoubt):
            self._assignment.suspend()

    def _commit(self, tasks: list[Task]) -> None:
        if tasks:
            outputs, offsets = transaction_of(tasks, self._peers.writer), [task.position() for task in tasks]
            self._transactions.commit(outputs, offsets, self._membership.generation)
            self._monitor.transaction("committed")
            self._acknowledge(tasks)

    def _acknowledge(self, tasks: list[Task]) -> None:
        now_ms = _now_ms()
        for task in tasks:
            for messages, outcome in task.committed(now_ms):
                self._monitor.committed(task.job.name, messages, outcome, now_ms)

    def _report(self) -> None:
        self._monitor.beat(self._service.name, self._assignment.ready)
        for key, task in self._assignment.tasks.items():
            _, end = self._consumer.get_watermark_offsets(TopicPartition(*key), cached=True) or (0, 0)
            lag = max(end - task.offset, 0)
            self._monitor.status(task.job.name, task.partition, {"lag_offsets": lag, **task.stage.status()})
            self._service.show(task.stage)


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
