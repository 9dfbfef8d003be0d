"""The risk team's own rules: which match each payment, and which of those decides."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from pydantic import ValidationError

from pehra.compiled import Array, kernel
from pehra.conditions.names import Name, Type
from pehra.conditions.program import Conditions
from pehra.errors import PehraError
from pehra.features.feature import Feature
from pehra.features.payment_names import payment_names
from pehra.features.scales import linear
from pehra.messages.decision import BY_RULE, RuleSet
from pehra.messages.events import Payments
from pehra.messages.internal import ACTIONS
from pehra.messages.outgoing import Reason
from pehra.settings import Settings
from pehra.settings.rules import Rule, RuleList, few_and_distinct
from pehra.settings.section import Section
from pehra.settings.toml_file import read_toml

_MOST_MIB = 1
_PRECEDENCE = ("review", "allow", "block")
"""A later action outranks an earlier one."""


class Facts(NamedTuple):
    """What a rule can see of a batch."""

    payments: Payments
    values: Array
    """The features and aggregates, a row for each."""
    scores: Array


class Rules:
    def __init__(self, rules: Sequence[Rule] = (), names: Mapping[str, Name[Facts]] | None = None) -> None:
        self.rules = tuple(rules)
        self.set = RuleSet.of(tuple(rule.name for rule in rules))
        texts = {f"Rule {rule.name!r}": rule.when for rule in rules}
        self._conditions = Conditions(texts, names or {})
        self._ranks = np.array([0 if r.shadow else 1 + _PRECEDENCE.index(r.action) for r in rules], np.uint8)
        self._actions = np.array([ACTIONS.index(rule.action) for rule in rules], np.uint8)
        self._reasons = [
            Reason("rule", ": ".join(filter(None, (f"rule {r.name}", r.reason))), None) for r in rules
        ]

    @classmethod
    def read(cls, settings: Settings, features: Sequence[Feature]) -> Self:
        """The rules in the settings, then those in the file that the settings name."""
        path = settings.decisions.rules
        return cls(_with_file(settings.rules, path) if path else settings.rules, _names(settings, features))

    def __len__(self) -> int:
        return len(self.rules)

    def apply(self, facts: Facts, rows: Array) -> list[tuple[str, int]]:
        """Mark the SCORED rows with their hits and the deciding rule's action. Returns each rule's hits."""
        if not self.rules:
            return []
        hits = self._conditions.hold(facts, len(rows))
        counts = _record_hits(hits, self._ranks, self._actions, self.set.id, rows).tolist()
        return list(compress(zip(self.set.names, counts, strict=True), counts))

    def reason(self, place: int) -> Reason:
        return self._reasons[place]


@kernel
def _record_hits(hits: Array, ranks: Array, actions: Array, rule_set: int, rows: Array) -> Array:
    """Of the matching rules with the highest rank, the first decides. A shadow rule has rank 0."""
    counts, best = np.zeros(len(ranks), np.int64), np.zeros(len(rows), np.uint8)
    for rule in range(len(ranks)):
        for i in range(len(rows)):
            if not hits[rule, i]:
                continue
            row = rows[i]
            counts[rule] += 1
            row.rule_set = rule_set
            row.rule_hits[rule // 8] |= 1 << rule % 8
            if ranks[rule] > best[i]:
                best[i] = ranks[rule]
                row.action, row.decided_by, row.deciding_rule = actions[rule], BY_RULE, rule
    return counts


def _names(settings: Settings, features: Sequence[Feature]) -> dict[str, Name[Facts]]:
    """A field such as `kind` is a feature too. The field wins, since only it can be compared with text."""

    def feature(place: int) -> Callable[[Facts], Array]:
        return lambda facts: facts.values[place]

    def field(read: Callable[[Payments], Array]) -> Callable[[Facts], Array]:
        return lambda facts: read(facts.payments)

    measured = {f.name: Name(_type_of(f), feature(at)) for at, f in enumerate(features)}
    own = {name: Name(n.type, field(n.read), n.encode) for name, n in payment_names(settings).items()}
    # These two fields equal the features of the same name, which have already been computed.
    ready = {name: measured[name] for name in ("amount", "hour")}
    return measured | own | ready | {"score": Name(Type.NUMBER, lambda facts: facts.scores)}


def _type_of(feature: Feature) -> Type:
    yes_or_no = feature.scale == linear(0, 1) and feature.knots == (2,)
    return Type.FLAG if yes_or_no else Type.NUMBER


class _RulesFile(Section):
    rules: RuleList = ()


def _with_file(inline: tuple[Rule, ...], path: Path) -> tuple[Rule, ...]:
    try:
        written = read_toml(path, _MOST_MIB)
        if others := sorted(written.keys() - {"rules"}):
            raise ValueError(
                f"it may hold only [[rules]], and has {others[0]!r}. Settings go in the settings file"
            )
        return few_and_distinct(inline + _RulesFile(**written).rules)
    except (OSError, ValueError) as error:
        cause = (
            error.errors()[0]["msg"].removeprefix("Value error, ")
            if isinstance(error, ValidationError)
            else error
        )
        raise PehraError(f"Cannot read the rules file {path}: {cause}.") from None
