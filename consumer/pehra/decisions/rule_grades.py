"""How each rule's hits fared, once their payments' verdicts came."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from pehra.compiled import Array
from pehra.messages.decision import RuleSet
from pehra.messages.events import FRAUD, UNKNOWN
from pehra.units import DAY_MS

_HALF_LIFE_DAYS = 7
"""Longer than that of the model's grades, because a rule may hit only a few payments a day."""
_MOST_SETS = 32
"""A label grades no rule if more edits than this have added, removed or renamed rules since its payment."""


class RuleGrades(Struct, tag="rule_grades"):
    """Its fields are replaced and never changed in place, so a shallow copy is a snapshot."""

    sets: tuple[RuleSet, ...] = ()
    """The rule sets seen lately, oldest first."""
    sums: dict[str, tuple[float, float]] = {}
    """For each rule, the hits with a verdict and the frauds among them. Both decay each day."""
    day: int = 0

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the rules in force, as far as the learner can tell."""
        return self.sets[-1].names if self.sets else ()

    def add(self, seen: Iterable[RuleSet], examples: Array) -> None:
        """Take in the names of rules, and then changes of verdict."""
        for rules in seen:
            self.sets = (*(known for known in self.sets if known.id != rules.id), rules)[-_MOST_SETS:]
        if self.sets and (hit := (examples["payment"]["rule_set"] != 0) & examples["updates_weights"]).any():
            self._grade(examples[hit])

    def _grade(self, examples: Array) -> None:
        payments, was, now = examples["payment"], examples["was"], examples["now"]
        # Each hit decays from its own day, so that the sums do not depend on batching.
        days = np.maximum.accumulate(np.append(self.day, payments["clock_ms"] // DAY_MS))
        kept, self.day = 0.5 ** ((days[-1] - days) / _HALF_LIFE_DAYS), int(days[-1])
        weights = payments["weight"] * kept[1:]
        changes = np.array([now != UNKNOWN, now == FRAUD], float) - np.array([was != UNKNOWN, was == FRAUD])
        sums: dict[str, Array] = {}
        for rules in self.sets:
            added = (changes * weights * (payments["rule_set"] == rules.id)) @ rules.hits(payments)
            for name, more in zip(rules.names, added.T, strict=True):
                sums[name] = sums.get(name, kept[0] * np.array(self.sums.get(name, (0, 0)))) + more
        self.sums = {name: (float(graded), float(frauds)) for name, (graded, frauds) in sums.items()}
