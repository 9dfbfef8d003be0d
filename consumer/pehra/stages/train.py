"""The TRAIN stage: examples and operators' commands in; the model and reputations out."""

from collections.abc import Sequence
from copy import copy, deepcopy

import numpy as np
from msgspec import Struct, field

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.decisions.rule_grades import RuleGrades
from pehra.features.reputation import Reputation
from pehra.messages import wire
from pehra.messages.internal import Erase, Examples, LearnerProgress, Reputations, Suspects
from pehra.model import training
from pehra.model.basis import Basis
from pehra.model.grades import Grades
from pehra.model.learner import Learner, LearnerState
from pehra.model.versions import History, Snapshot
from pehra.settings import Settings
from pehra.stages.commands import Adopt, Command, Inbox, Pause
from pehra.stages.erasures import Erased, Erasures
from pehra.stages.fold import Outcome, Send, Stage, Stream, Turn

TrainInput = Examples | Erase


class TrainCheckpoint(Struct):
    version: int = 0
    paused: bool = False
    next_command: int = 0
    """Commands before this offset of the control topic have been obeyed."""
    pruned_day: int = 0
    history: History = field(default_factory=History)


class Train(Stage[TrainInput]):
    def __init__(
        self, settings: Settings, basis: Basis, inbox: Inbox | None = None, partitions: int = 1
    ) -> None:
        self.learner = Learner(settings.learning, basis)
        self.reputation = Reputation()
        self._erasures = Erasures()
        self.grades = Grades()
        self.rule_grades = RuleGrades()
        self.state = TrainCheckpoint()
        self._settings, self._basis = settings, basis
        self._inbox, self._partitions = inbox or Inbox(), partitions
        self._unsaved = False

    def step(self, inputs: Sequence[TrainInput], turn: Turn) -> Outcome:
        outcome = Outcome()
        for offset, command in self._inbox.since(self.state.next_command):
            self.state.next_command = offset + 1
            outcome.sends += self.obey(command, turn)
        if erased := [each.address for each in inputs if isinstance(each, Erase)]:
            outcome.sends += self._erase(erased, turn)
        messages = [each for each in inputs if isinstance(each, Examples)]
        reached_ms = max((block.reached_ms for block in messages), default=0)
        if blocks := [block for block in messages if len(block.rows)]:
            self._learn(blocks, turn, outcome)
        if reached_ms:
            outcome.sends.append(Send(Stream.MODEL, LearnerProgress(reached_ms), key="progress"))
        return outcome

    def _learn(self, blocks: list[Examples], turn: Turn, outcome: Outcome) -> None:
        examples, self._unsaved = joined([block.rows for block in blocks]), True
        self.grades.add(examples, self._settings)
        self.rule_grades.add([rules for block in blocks for rules in block.rule_sets], examples)
        if self.state.paused:
            outcome.counts["examples", "skipped"] += int(examples["updates_weights"].sum())
            return
        self._erasures.blank(examples["payment"])
        codes = np.concatenate([self._basis.adopt_codes(block.features, block.codes) for block in blocks])
        learnt = training.learn(self.learner, self.reputation, examples, codes, self.state.pruned_day)
        self.state.pruned_day = learnt.pruned_day
        for name, count in learnt.outcomes.items():
            outcome.counts["examples", name] += count
        outcome.sends += self._publish(learnt.reputations, turn)

    def _erase(self, addresses: list[int], turn: Turn) -> list[Send]:
        """An erasure is obeyed even while learning is paused."""
        self._unsaved = True
        sends = self._publish(self.reputation.forget(np.unique(np.array(addresses, np.uint64))), turn)
        return sends + [
            self._erasures.add(Erased(each, self.state.version, turn.now_ms)) for each in addresses
        ]

    def obey(self, command: Command, turn: Turn) -> list[Send]:
        self._unsaved = True
        match command:
            case Pause():
                self.state.paused = command.on
                return []
            case Suspects():
                return [Send(Stream.LEDGER, command, partition) for partition in range(self._partitions)]
            case Adopt():
                return self._adopt(command, turn)

    def _adopt(self, command: Adopt, turn: Turn) -> list[Send]:
        kept = self._keep_version(turn) if self.state.version else []  # so that this can be undone
        changed = training.adopt(self.learner, self.reputation, command.snapshot, self._erasures.addresses)
        return kept + self._publish(changed, turn) + self._keep_version(turn, command.origin)

    def _publish(self, reputations: Array, turn: Turn) -> list[Send]:
        self.state.version += 1
        return [
            Send(Stream.MODEL, Reputations(reputations)),
            Send(Stream.MODEL, self.learner.model(self.state.version, turn.now_ms), key="model"),
        ]

    def _keep_version(self, turn: Turn, origin: str = "") -> list[Send]:
        if self.state.history.find(self.state.version):
            return []
        records = self.state.history.keep(self.state.version, self.snapshot(), turn.now_ms, origin)
        return [Send(Stream.VERSIONS, part, key=key) for key, part in records.items()]

    def snapshot(self) -> Snapshot:
        return Snapshot(self.learner.state(), self.reputation.rows())

    def status(self) -> dict[str, float]:
        return {
            "reputations": len(self.reputation),
            "learning_paused": self.state.paused,
            "drift_events": self.learner.tally.drifts,
        }

    # Recovery

    def save(self, turn: Turn) -> list[Send]:
        sends = []
        if self._unsaved:
            sends.append(Send(Stream.TRAINER, self.learner.state(), key="learner"))
            sends.append(Send(Stream.TRAINER, deepcopy(self.grades), key="grades"))
            if self.rule_grades.sets:
                sends.append(Send(Stream.TRAINER, copy(self.rule_grades), key="rule_grades"))
        if self.state.version and self.state.history.due(self.learner.tally.hour, turn.now_ms):
            sends += self._keep_version(turn)
            # An erasure must outlast the address's cached payments, which can stay longer than a window.
            before_ms = turn.now_ms - 2 * self._settings.labels.window_ms
            sends += self._erasures.expire(before_ms, self.state.history.versions[0].number)
        self._unsaved = False
        return sends

    def checkpoint(self) -> bytes:
        return wire.encode(self.state)

    def load(self, saved: Struct) -> None:
        match saved:
            case LearnerState():
                self.learner.adopt(saved)
            case Grades():
                self.grades = saved
            case RuleGrades():
                self.rule_grades = saved
            case Erased():
                self._erasures.add(saved)
            case Reputations():
                self.reputation.update(saved.rows)

    def resume(self, checkpoint: bytes) -> None:
        self.state = wire.decode(checkpoint, TrainCheckpoint)
