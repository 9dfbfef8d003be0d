"""The in-memory runner: the live stages, with lists in place of topics."""

from collections import Counter
from pathlib import Path
from typing import Any

from pehra.decisions.lists import Lists
from pehra.decisions.rules import Rules
from pehra.messages.events import Labels, Payments
from pehra.messages.hashing import Hasher
from pehra.messages.internal import Examples, LabelProgress, Scored
from pehra.messages.outgoing import Scores
from pehra.messages.timekeeper import Timekeeper
from pehra.model.basis import Basis
from pehra.model.file import ModelFile, write_model
from pehra.settings import Settings
from pehra.stages.fold import Count, Stage, Stream, Turn
from pehra.stages.hops import hops
from pehra.stages.join import Entry, ReplayJoin
from pehra.stages.memory import Memory
from pehra.stages.recall import Recall
from pehra.stages.score import Score
from pehra.stages.serving_state import ServingState
from pehra.stages.train import Train
from pehra.stages.warm_start_state import cached_blocks, capture
from pehra.storage.folder import CacheFolder


class Pipeline:
    """One partition of every stage. Call `score` and `learn` in turn, in the order of events."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.basis = Basis(settings.signals, settings.aggregates)
        self.serving_state = ServingState(self.basis)
        self.serving_state.lists = Lists.read(settings.decisions.lists, Hasher(settings.secret))
        self.serving_state.rules = Rules.read(settings, self.basis.features)
        self.timekeeper = Timekeeper()
        self.recallers = [Recall(Memory(settings, by)) for by in hops(settings)[:-1]]
        self.scorer = Score(settings, self.serving_state)
        self.joiner = ReplayJoin(settings, self.basis, CacheFolder.temporary())
        self.trainer = Train(settings, self.basis)
        self.counts: Counter[Count] = Counter()
        self._ledger: list[Entry] = []

    @property
    def memories(self) -> list[Memory]:
        return [*(recaller.memory for recaller in self.recallers), self.scorer.memory]

    def score(self, payments: Payments) -> tuple[Scores, list[Scored]]:
        """The scores, and the same payments with their features as scored."""
        return self.score_routed(self.route(payments))

    def route(self, payments: Payments, sorted_by_time: bool = False) -> Payments:
        """The work of the stages before SCORE. It depends on no label, so it may run ahead of the rest."""
        self.timekeeper.stamp(payments.rows, sorted_by_time)
        for recaller in self.recallers:
            payments = recaller.recall(payments)
        return payments

    def score_routed(self, payments: Payments) -> tuple[Scores, list[Scored]]:
        sent = self._step(self.scorer, [payments], 0)
        entries = sent.get(Stream.LEDGER, [])
        self._ledger += entries
        return sent[Stream.SCORES][0], [entry for entry in entries if isinstance(entry, Scored)]

    def learn(self, labels: Labels, now_ms: int) -> list[Examples]:
        """Deliver all the labels that came before `now_ms`, and serve the model that results."""
        entries, self._ledger = self._ledger + [labels] * bool(len(labels.rows)), []
        sent = self._step(self.joiner, [*entries, LabelProgress(0, 1, now_ms, True, now_ms)], now_ms)
        self.joiner.committed()
        examples = sent.get(Stream.EXAMPLES, [])
        for update in self._step(self.trainer, examples, now_ms).get(Stream.MODEL, []):
            self.serving_state.update(update)
        return examples

    def save(self, path: Path) -> None:
        """Write all that has been learnt to a model file, for a warm start."""
        state = capture(self.memories, self.scorer, self.timekeeper.settled_ms)
        write_model(
            path, ModelFile.of(self.settings, self.trainer.snapshot(), state), cached_blocks(self.joiner)
        )

    def _step(self, stage: Stage[Any], messages: list[Any], now_ms: int) -> dict[Stream, list[Any]]:
        outcome = stage.step(messages, Turn(now_ms))
        self.counts.update(outcome.counts)
        sent: dict[Stream, list[Any]] = {}
        for send in outcome.sends:
            sent.setdefault(send.stream, []).append(send.message)
        return sent
