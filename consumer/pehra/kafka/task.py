"""One stage at work on one partition."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from confluent_kafka import Message, TopicPartition

from pehra.kafka.checkpoint import Checkpoint, Landmark, checkpoint_key
from pehra.kafka.cluster import Cluster
from pehra.kafka.job import Job, Key
from pehra.kafka.records import Records, dead_letter, records_of
from pehra.kafka.topic_ids import TopicId
from pehra.stages.dealing import deal
from pehra.stages.fold import BY_KEY, Outcome, Send, Stage, Stream, Turn

_SENDER_BITS = 52  # A sender travels as a float, which holds so many bits exactly.
_RELAY_COMMIT_MS = 250
"""No payment waits for the checkpoint of a task that relays. It only shortens the redo after a crash."""
_SILENT_COMMIT_MS = 2000
"""Any other task that has sent nothing waits this long for a transaction that it can join."""


class Step(NamedTuple):
    messages: list[Any]
    outcome: Outcome


@dataclass
class Task:
    """The stage runs ahead of Kafka by exactly what is in the outbox, so an abort needs no rollback."""

    cluster: Cluster
    job: Job
    partition: int
    stage: Stage[Any]
    offset: int
    """The next input offset."""
    landmark: Landmark | None = None
    topic_id: TopicId | None = None
    stored: bytes | None = None
    """The last checkpoint that is known to be committed."""
    serial: int = 0
    sender: int = 0
    outbox: list[Records] = field(default_factory=list)
    undealt: list[Send] = field(default_factory=list)
    """Blocks of payments, which are joined with other tasks' before they are split among partitions."""
    steps: list[Step] = field(default_factory=list)
    """The steps since the last commit, for the monitor to count after the next."""
    found_committed: bool = False
    """Whether a commit that was in doubt has been found in Kafka, so that `committed` is due."""
    committed_ms: int = 0
    _repeatable: bool = True
    """Whether a redo from the last checkpoint would send the same rows, as the same sender."""
    _before: tuple[int, Landmark | None] = (0, None)
    """The offset and the landmark before the last `take`."""
    _uncommitted: bytes | None = None
    """The checkpoint in the last transaction that was tried."""
    _stepped_to: int | None = None
    """The offset at the last step. A step that has neither read nor sent anything needs no commit."""

    def __post_init__(self) -> None:
        self.key: Key = self.cluster.name(self.job.source), self.partition
        if not self.sender:
            self.sender, self._repeatable = 1 + secrets.randbits(_SENDER_BITS), False

    @property
    def may_relay(self) -> bool:
        """Whether its payments can go on now. If not, they wait for its next transaction."""
        return self.job.relays and self._repeatable

    def must_commit(self, now_ms: int) -> bool:
        if self.outbox or self.undealt:
            return True
        wait_ms = _RELAY_COMMIT_MS if self.job.relays else _SILENT_COMMIT_MS
        return bool(self.steps) and now_ms - self.committed_ms > wait_ms

    def joins_commit(self, now_ms: int) -> bool:
        """Whether it takes part in a transaction that another task needs."""
        return self.must_commit(now_ms) or (bool(self.steps) and not self.job.relays)

    def take(self, records: list[Message]) -> list[Message]:
        """Move past these records. Returns those that are for the stage."""
        if records:
            self._before = self.offset, self.landmark
            self.landmark = Landmark.of(records[-1])
            self.offset = self.landmark.offset + 1
        return self.job.current(records)

    def put_back(self) -> None:
        """Undo the last `take`, whose records the stage could not step over just now."""
        self.offset, self.landmark = self._before

    def advance(self, records: Sequence[Message], now_ms: int, also: Sequence[Any] = ()) -> None:
        """Step the stage over the records that led up to `offset`."""
        messages = [*(self.job.decode(records) if records else ()), *also]
        turn = Turn(now_ms, self.offset, self.sender)
        outcome = self.stage.step(messages, turn)
        for send in outcome.sends + self.stage.save(turn):
            if send.partition == BY_KEY:
                self.undealt.append(send)
            else:
                self.outbox.append(records_of(self.cluster, send))
        if outcome.rejections:
            # With corrected settings a redo might accept these records. Had later rows been relayed by then,
            # the next hop would drop them as resends, and they would be neither scored nor dead letters.
            self._repeatable = False
            self.outbox += [dead_letter(self.cluster, records[r.index], r) for r in outcome.rejections]
        if self.outbox or self.offset != self._stepped_to:
            self._stepped_to = self.offset
            self.steps.append(Step(messages, outcome))

    def position(self) -> TopicPartition:
        return TopicPartition(*self.key, self.offset)

    def checkpoint(self, writer: str) -> Records:
        state, key = self.stage.checkpoint(), checkpoint_key(self.cluster, self.job.source, self.partition)
        stamp = writer, self.serial + 1, self.cluster.settings.kafka.partitions
        checkpoint = Checkpoint(self.offset, state, self.landmark, self.topic_id, *stamp, self.sender)
        records = records_of(self.cluster, Send(Stream.CHECKPOINTS, checkpoint, key=key))
        [self._uncommitted] = records.values
        return records

    def committed(self, now_ms: int) -> list[Step]:
        self.stage.committed()
        self.committed_ms, self._repeatable = now_ms, True
        self.stored, self.serial = self._uncommitted, self.serial + 1
        self._uncommitted, self.found_committed = None, False
        steps, self.steps, self.outbox, self.undealt = self.steps, [], [], []
        return steps

    def continues(self, latest: bytes | None) -> bool:
        """Whether it can go on from Kafka's latest checkpoint, because no other process has committed."""
        self.found_committed = latest is not None and latest == self._uncommitted
        return self.found_committed or latest == self.stored


def dealt_records(tasks: Sequence[Task], key: str | None = None) -> list[Records]:
    """What these tasks have yet to deal out, as records for each partition."""
    sends = [send for task in tasks for send in task.undealt]
    if not sends:
        return []
    cluster = tasks[0].cluster
    dealt = deal(sends, cluster.settings.kafka.partitions)
    return [records_of(cluster, send._replace(key=key)) for send in dealt]


def transaction_of(tasks: Sequence[Task], writer: str) -> list[Records]:
    """All that these tasks have to commit. Payments come first, since the outbox may hold labels for them."""
    return [
        *dealt_records(tasks),
        *(each for task in tasks for each in (*task.outbox, task.checkpoint(writer))),
    ]
