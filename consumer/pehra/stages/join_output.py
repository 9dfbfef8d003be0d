"""Gathers what one step of JOIN produces into as few messages as it can, since each has a fixed cost."""

from collections.abc import Iterator

import numpy as np

from pehra.arrays import joined
from pehra.labels.examples import Changes
from pehra.messages.decision import RuleSet
from pehra.messages.internal import EXAMPLE, Examples, Features
from pehra.stages.fold import BLOCK_ROWS, Outcome, Send, Stream
from pehra.stages.label_matcher import Matched
from pehra.storage.join_state import JoinCheckpoint


class JoinOutput:
    def __init__(self, features: Features, state: JoinCheckpoint) -> None:
        self._features, self._state, self._first_progress_ms = features, state, state.progress_ms
        self._outcome = Outcome()
        self._changes: list[Changes] = []
        self._rule_sets: tuple[RuleSet, ...] = ()

    def count_repeats(self, count: int) -> None:
        self._outcome.counts["repeats", "join"] += count

    def add_labels(self, matched: Matched) -> None:
        for name, count in matched.outcomes.items():
            if count:
                self._outcome.counts["labels", name] += count
        if matched.changes:
            self.add(matched.changes)

    def add(self, changes: Changes) -> None:
        if len(changes.rows):
            self._changes.append(changes)
            self._rule_sets += tuple(self._state.rule_sets.values())
            self._state.rule_sets.clear()

    def finish(self) -> Outcome:
        self._outcome.sends = [Send(Stream.EXAMPLES, message) for message in self._messages()]
        return self._outcome

    def _messages(self) -> Iterator[Examples]:
        """The names of rules go with the first, and the progress through a backlog with the last."""
        reached_ms = self._state.progress_ms if self._state.progress_ms != self._first_progress_ms else 0
        if self._changes:
            rows = joined([changes.rows for changes in self._changes])
            codes = np.concatenate([changes.codes for changes in self._changes])
        elif reached_ms:
            rows, codes = np.zeros(0, EXAMPLE), np.zeros((0, len(self._features)), np.uint16)
        else:
            return
        rule_sets = self._rule_sets
        while len(rows) > BLOCK_ROWS:
            sampled = np.count_nonzero(rows["sampled"][:BLOCK_ROWS])
            yield Examples(rows[:BLOCK_ROWS], self._features, codes[:sampled], 0, rule_sets)
            rows, codes, rule_sets = rows[BLOCK_ROWS:], codes[sampled:], ()
        yield Examples(rows, self._features, codes, reached_ms, rule_sets)
