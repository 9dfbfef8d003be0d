"""The public `scores` messages."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat

import numpy as np
from msgspec import Struct, json

from pehra.compiled import Array
from pehra.messages.decision import RuleSet
from pehra.messages.internal import ACTIONS
from pehra.messages.utc_text import utc_texts

_ACTIONS = np.array(ACTIONS, object)
encode_json = json.Encoder().encode


class Reason(Struct, frozen=True):
    feature: str
    text: str
    share: float | None
    """What it adds to the score's logit. A list or a rule decides without the score, and has none."""


class Scores(Struct, frozen=True):
    ids: list[str]
    rows: Array
    """SCORED rows."""
    scores: Array
    arrived_ms: Array
    reasons: dict[int, list[Reason]]
    """By position, for the payments that have any."""
    model: int
    rule_set: RuleSet | None = None
    """None if no rule matched any payment."""
    inputs: Array | None = None
    """The features before they were coded, a row for each feature."""


class ScoreMessage(Struct, omit_defaults=True, gc=False):
    id: str
    time: str
    score: float
    action: str
    reasons: Sequence[Reason]
    model: int
    rules: Sequence[str] = ()
    late: bool = False
    warming_up: bool = False
    explored: bool = False


def render(block: Scores, encode: Callable[[ScoreMessage], bytes] = encode_json) -> Iterator[bytes]:
    """One message for each payment."""
    return map(encode, score_messages(block))


def score_messages(block: Scores) -> Iterator[ScoreMessage]:
    rows = block.rows
    return map(
        ScoreMessage,
        block.ids,
        utc_texts(rows["stated_ms"]),
        block.scores.tolist(),
        _ACTIONS[rows["action"]].tolist(),
        map(block.reasons.get, range(len(rows)), repeat(())),
        repeat(block.model),
        block.rule_set.matched(rows) if block.rule_set else repeat(()),
        *(flag.tolist() for flag in (rows["late"], ~rows["warm"], rows["weight"] > 1)),
    )


def score_of(margins: Array) -> Array:
    """Margins are cut to the 32 bits that a SCORED row keeps, so a row gives the score that was served."""
    scores: Array = 1 / (1 + np.exp(-margins.astype(np.float32).astype(np.float64)))
    return scores
