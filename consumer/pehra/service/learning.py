"""The learning service: which stages it runs, and what it listens to besides."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from confluent_kafka import Message

from pehra.errors import DamagedCache, FormatError, PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.contract import Pace
from pehra.kafka.job import Job, Key
from pehra.kafka.topics import label_topics
from pehra.messages import wire
from pehra.messages.incoming import Parser
from pehra.messages.internal import LabelProgress
from pehra.monitor.monitor import Monitor
from pehra.service import decoding
from pehra.service.base import Service
from pehra.service.training import train_job
from pehra.settings.input import LabelTopic
from pehra.stages.answering import AnsweringJoin, LedgerEntry
from pehra.stages.commands import Inbox, Sent
from pehra.stages.fold import Stage, Stream
from pehra.stages.join import Join
from pehra.stages.live_blocks import LiveBlocks
from pehra.stages.route import RouteLabels
from pehra.stages.train import Train
from pehra.storage.folder import CacheFolder
from pehra.storage.join_state import JoinCheckpoint
from pehra.storage.migration import migrate
from pehra.storage.state_dir import MIN_FREE_BYTES

_BACKLOG_TURN_MS = 20


class Learning(Service):
    name, broadcast, usual_pace = "learn", Stream.CONTROL, Pace(turn_ms=250)
    users_topics = ("labels", "dead_letters")

    def __init__(self, cluster: Cluster, monitor: Monitor) -> None:
        super().__init__(cluster, monitor)
        self._inbox = Inbox()
        self._joins: WeakValueDictionary[int, Join] = WeakValueDictionary()
        self.jobs = [  # in the order of restoring: JOIN can take hours
            *(self._labels(key, layout) for key, layout in label_topics(self.settings).items()),
            train_job(cluster, self._inbox),
            Job(
                "join",
                Stream.LEDGER,
                partial(decoding.internal, LedgerEntry),
                self._join,
                partitions=self._partitions,
                input_expires=True,
            ),
        ]
        if self.settings.kafka.shadow:
            blocks = LiveBlocks(self._partitions)
            self.jobs.insert(1, Job("blocks", Stream.LIVE_SCORES, decoding.incoming, lambda *_: blocks))

    @property
    def shared_settings(self) -> dict[str, str]:
        """A mark lists the label topics, so learners whose lists differ would drop each other's progress."""
        return super().shared_settings | {"input.label_topics": " ".join(sorted(label_topics(self.settings)))}

    @property
    def pace(self) -> Pace:
        """Scorers wait for each step of a backlog to be learnt, so marks follow its payments at once."""
        states = [join.state for join in list(self._joins.values()) if join.state.in_backlog]
        if not states:
            return self.usual_pace
        awaits_mark = any(not state.idle_since_ms for state in states)
        return self.usual_pace._replace(
            turn_ms=_BACKLOG_TURN_MS, marks_ms=0 if awaits_mark else self.usual_pace.marks_ms
        )

    def listen(self, batch: Sequence[Message]) -> None:
        for record in batch:
            try:
                self._inbox.receive(record.offset() or 0, wire.decode(record.value() or b"", Sent))
            except FormatError as error:
                self.monitor.refused("command", f"Ignoring a command. {error}")

    def chores(self) -> None:
        if self.state_dir.moved():
            raise DamagedCache("The disk cache has been deleted; rebuilding it from the ledger.")
        free_bytes = self.state_dir.free_bytes()
        self.monitor.disk(self.state_dir.path, free_bytes)
        if free_bytes < MIN_FREE_BYTES:
            raise PehraError(
                f"The disk that holds {self.state_dir.path} has under {MIN_FREE_BYTES >> 20} MiB free. "
                "Nothing is lost: make room, or move state_dir, and start again."
            )

    def tidy(self, owned: Collection[Key]) -> None:
        ledger = self.cluster.name(Stream.LEDGER)
        self.state_dir.drop_idle_caches([partition for topic, partition in owned if topic == ledger])

    def show(self, stage: Stage[Any]) -> None:
        if isinstance(stage, Train):
            self.monitor.graded(stage.grades, stage.rule_grades)

    def _labels(self, key: str, layout: LabelTopic | None) -> Job:
        parser = Parser(self.settings, self.cluster.find_schema, layout)

        def route(partition: int, offset: int) -> RouteLabels:
            return RouteLabels(parser, self._partitions, partial(self._mark, key, partition))

        return Job(key, key, decoding.incoming, route, watches_end=True)

    def _mark(self, topic: str, partition: int) -> LabelProgress:
        """What this learner knows of the deployment. `RouteLabels` fills in the fields that are zero here."""
        states = [join.state for join in list(self._joins.values())] or [JoinCheckpoint()]
        latest = max(states, key=lambda state: state.time.settled_ms)
        topics = tuple(label_topics(self.settings))
        return LabelProgress(
            partition, 0, 0, False, 0, topic, topics, latest.time.settled_ms, latest.in_backlog
        )

    def _join(self, partition: int, offset: int) -> Join:
        folder = CacheFolder(self.state_dir.cache_path(partition), self._manifest.deployment)
        migrate(folder, self.basis, self.settings.labels.window_ms)
        start = self._manifest.ledger_starts[partition] if self._manifest.ledger_starts else 0
        join = self._joins[partition] = AnsweringJoin(self.settings, self.basis, folder, start)
        with folder.guarded():
            if join.redo_from(b"") > offset:
                raise DamagedCache("is ahead of Kafka")
        return join
