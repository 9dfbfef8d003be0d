"""The scoring service: which stages it runs, and what it listens to besides."""

import logging
from collections.abc import Sequence
from functools import partial

from confluent_kafka import Message

from pehra.decisions.lists import Lists
from pehra.decisions.outlook import Outlook
from pehra.decisions.rules import Rules
from pehra.errors import FormatError, PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.contract import Pace
from pehra.kafka.job import Job
from pehra.kafka.reader import Reader
from pehra.messages import wire
from pehra.messages.hashing import Hasher
from pehra.messages.incoming import Parser
from pehra.messages.internal import LearnerProgress
from pehra.messages.parties import ApiInUse
from pehra.monitor.monitor import Monitor
from pehra.service import decoding
from pehra.service.backlog import BacklogGate
from pehra.service.base import Service
from pehra.service.watched import WatchedFile
from pehra.stages.fold import Stream
from pehra.stages.hops import READ_FROM, SAVED_IN, hops
from pehra.stages.memory import HopMessage, Memory, Remembered
from pehra.stages.recall import Recall
from pehra.stages.route import RoutePayments
from pehra.stages.score import Saved, Score
from pehra.stages.serving_state import ServingState

log = logging.getLogger(__name__)


class Scoring(Service):
    name, broadcast, usual_pace = "score", Stream.MODEL, Pace(turn_ms=40, turn_records=64)
    users_topics = ("transactions", "scores", "dead_letters")

    def __init__(self, cluster: Cluster, monitor: Monitor) -> None:
        super().__init__(cluster, monitor)
        self.serving_state = ServingState(self.basis, self._partitions)
        self._outlooks_topic = cluster.name(Stream.OUTLOOKS)
        self._files = {
            "lists": (WatchedFile(self.settings.decisions.lists, cleared="[deny]"), self._read_lists),
            "rules": (WatchedFile(self.settings.decisions.rules, cleared="rules = []"), self._read_rules),
        }
        self._read_lists()
        self._read_rules()
        parser = Parser(self.settings, cluster.find_schema)
        self._gate = BacklogGate(self.settings, parser)
        self.jobs = [
            Job(
                "route",
                Stream.TRANSACTIONS,
                lambda records: decoding.incoming(records, self._gate.holding),
                lambda *_: RoutePayments(parser, self._partitions, hops(self.settings)),
                gate=self._gate,
                relays=True,
                relay_key=self._manifest.deployment,
            ),
            self._recalling("payee"),
            # It always runs, or a change of settings would strand the payments on their way to it.
            self._recalling("device"),
            Job(
                "score",
                Stream.PAYMENTS,
                partial(decoding.internal, HopMessage),
                lambda p, offset: Score(self.settings, self.serving_state, p, self._partitions, offset),
                partial(self._saved, Stream.PROFILES, Saved),
                self._partitions,
                is_hop=True,
                relay_key=self._manifest.deployment,
            ),
        ]

    def _recalling(self, by: str) -> Job:
        return Job(
            by,
            READ_FROM[by],
            partial(decoding.internal, HopMessage),
            lambda p, offset: Recall(Memory(self.settings, by, p, offset)),
            partial(self._saved, SAVED_IN[by], Remembered),
            self._partitions,
            relays=True,
            is_hop=True,
            relay_key=self._manifest.deployment,
        )

    def catch_up(self, reader: Reader) -> None:
        """Scoring does not wait for the outlooks. Until they come, all are taken to be like its own."""
        self.cluster.agree_score_schema()
        super().catch_up(reader)
        reader.follow(self.cluster.name(self.broadcast), reader.position, beside=[self._outlooks_topic])

    def listen(self, batch: Sequence[Message]) -> None:
        if not batch:
            return
        outlooks = {
            record.key(): record.value() for record in batch if record.topic() == self._outlooks_topic
        }
        for value in filter(None, outlooks.values()):
            try:
                self.serving_state.outlooks.hear(wire.decode(value, Outlook))
            except FormatError as error:
                self.monitor.refused("outlook", f"Ignoring another partition's alert counts. {error}")
        for update in decoding.model_updates([r for r in batch if r.topic() != self._outlooks_topic]):
            if isinstance(update, FormatError):
                self.monitor.refused("model", f"Still serving model {self.serving_state.version}. {update}")
            elif isinstance(update, LearnerProgress):
                self._gate.learnt_ms = update.reached_ms
            elif isinstance(update, ApiInUse):
                self.cluster.has_api = True
            else:
                self.serving_state.update(update)

    def chores(self) -> None:
        self.monitor.serving(self.serving_state, self.settings.blocking.enabled)
        for what, (file, read) in self._files.items():
            try:
                if file.changed():
                    log.info("Reloaded the %s", read())
            except PehraError as error:
                self.monitor.refused(what, f"Keeping the previous {what}. {error}")

    def _read_lists(self) -> str:
        self.serving_state.lists = Lists.read(self.settings.decisions.lists, Hasher(self.settings.secret))
        return f"allow and deny lists: {len(self.serving_state.lists)} addresses"

    def _read_rules(self) -> str:
        self.serving_state.rules = Rules.read(self.settings, self.basis.features)
        return f"rules: {len(self.serving_state.rules)} in force"
