"""What a SCORED row records of how its action was decided."""

from collections.abc import Callable
from functools import lru_cache
from typing import Self

import numpy as np
from msgspec import Struct
from xxhash import xxh32_intdigest

from pehra.compiled import Array
from pehra.settings.rules import MAX_RULES

DECIDERS = ("unknown", "warming_up", "score", "rule", "allow_list", "deny_list")
"""What chose the action. Rows of format 1 did not record it."""
WARMING_UP, BY_SCORE, BY_RULE, BY_ALLOW_LIST, BY_DENY_LIST = range(1, len(DECIDERS))

SPARED = ("", "late", "capped", "explored", "one_report", "switched_off")
"""Why a would-be block became a review."""
LATE, CAPPED, EXPLORED, ONE_REPORT, SWITCHED_OFF = range(1, len(SPARED))

DECISION_FIELDS = [
    ("decided_by", "u1"),  # its place in DECIDERS
    ("spared", "u1"),  # its place in SPARED
    ("review_margin", "<f4"),  # the logit of the review threshold; infinite while nothing can be flagged
    ("rule_set", "<u4"),  # the id of the RuleSet in force; 0 if no rule matched
    ("rule_hits", "u1", MAX_RULES // 8),  # a bit for each of its rules, lowest first
    ("deciding_rule", "u1"),  # its place in that set, if a rule decided
]


class RuleSet(Struct, frozen=True, tag="rule_set"):
    """The names behind a row's `rule_hits`. Rules are edited, and a label may come weeks later."""

    id: int
    names: tuple[str, ...]

    @classmethod
    def of(cls, names: tuple[str, ...]) -> Self:
        return cls(xxh32_intdigest("\n".join(names).encode()) or 1, names)

    def hits(self, rows: Array) -> Array:
        """Booleans with a row for each of these SCORED rows, and a column for each rule."""
        return np.unpackbits(rows["rule_hits"], axis=1, count=len(self.names), bitorder="little").view(bool)

    def matched(self, rows: Array) -> list[tuple[str, ...]]:
        """The names of the rules that each of these SCORED rows matched."""
        masks = np.ascontiguousarray(rows["rule_hits"]).view(f"V{MAX_RULES // 8}").ravel().tolist()
        return list(map(_namer(self.names), masks))


@lru_cache(maxsize=4)
def _namer(names: tuple[str, ...]) -> Callable[[bytes], tuple[str, ...]]:
    @lru_cache(maxsize=4096)
    def name(mask: bytes) -> tuple[str, ...]:
        bits = int.from_bytes(mask, "little")
        return tuple(name for place, name in enumerate(names) if bits >> place & 1)

    return name
