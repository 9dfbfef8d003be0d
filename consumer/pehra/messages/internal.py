"""What the stages say to each other. `wire` stores these, so a change here is a change of format."""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from pehra.arrays import row_type
from pehra.compiled import Array
from pehra.messages.decision import DECISION_FIELDS, RuleSet
from pehra.messages.events import TIMES, upgrade_rows

ALLOW, REVIEW, BLOCK = range(3)
ACTIONS = ("allow", "review", "block")

IMMATURE, HALF_MATURE, MATURE = range(3)
"""Which members of the committee have learnt a payment: none, all but the patient one, or all."""

SCORED = row_type(
    [
        ("id", "<u8", 2),
        ("payer", "<u8"),
        ("payee", "<u8"),
        ("device", "<u8"),
        *TIMES,
        ("amount_paise", "<i8"),
        ("margin", "<f4"),  # the logit of the score that was served
        ("opinions", "i1", 3),  # each member's own margin, as `pack_opinions` packs it
        ("weight", "<f4"),  # how many payments it stands for: above 1 if it was let through to learn from
        ("surprise", "i1"),  # its amount over the payer's usual, in eighths of a doubling
        ("action", "u1"),
        ("failed", "?"),
        ("warm", "?"),  # the model had learnt enough for the score to mean something
        ("model", "<u4"),  # the version that scored it
        ("remark", "<i8"),  # the hash of its reasons and rules; 0 if it has none
        *DECISION_FIELDS,
    ]
)

EXAMPLE = row_type(
    [
        ("payment", SCORED),
        ("label_ms", "<i8"),  # when the label came; 0 for silence
        ("was", "u1"),  # the verdict changes from this...
        ("now", "u1"),  # ...to this: UNKNOWN, GOOD or FRAUD
        ("updates_reputation", "?"),  # the change is news to reputations
        ("updates_weights", "?"),  # the change is news to the weights and the grades
        ("updates_patient", "?"),  # the change is news to the patient member, which waits longer
        ("sampled", "<f4"),  # 1 / its chance of being sampled; 0 if its features were left behind
    ]
)

Features = tuple[str, ...]
"""Names the columns of `codes`, which hold the features as scored: 16 bits each, 0 for missing."""


class _NamesRules(Struct, frozen=True, kw_only=True):
    rule_set: RuleSet | None = None
    """The names behind the rows' `rule_hits`, if a rule may have hit any."""


class _HasRemarks(_NamesRules, frozen=True, kw_only=True):
    remarks: dict[int, bytes] = {}
    """What the rows' `remark` stands for."""


class Scored(_HasRemarks, frozen=True, tag="scored"):
    """Payments for the ledger."""

    rows: Array
    features: Features
    codes: Array

    def __post_init__(self) -> None:
        upgrade_rows(self, SCORED)


class CarriedOver(Scored, frozen=True, tag="waiting"):
    """Payments that were cached before a warm start or a resize, with what was known of their labels."""

    known: Array
    maturity: int = field(default=IMMATURE, name="turns")


class LabelProgress(Struct, frozen=True, tag="progress"):
    """How far one partition of a label topic has been copied into the ledger."""

    source: int
    sources: int
    reached_ms: int
    caught_up: bool
    written_ms: int
    topic: str = "labels"
    topics: tuple[str, ...] = ("labels",)
    settled_ms: int = 0
    """The latest stream time of any ledger partition that this learner has, for those that are quiet."""
    in_backlog: bool = False
    """Whether that partition was reading a backlog."""


class Examples(Struct, frozen=True, tag="examples"):
    """Changes of verdict, in order. `codes` has a row for each that was sampled."""

    rows: Array
    features: Features
    codes: Array
    reached_ms: int = 0
    """During a backlog, the stream time up to which its JOIN has now sent all that it can."""
    rule_sets: tuple[RuleSet, ...] = ()
    """Those that JOIN has seen since its last examples. The verdicts on their hits come now or later."""

    def __post_init__(self) -> None:
        upgrade_rows(self, EXAMPLE)


class LearnerProgress(Struct, frozen=True, tag="learner progress"):
    """Tells the scorers how far into a backlog the model has come."""

    reached_ms: int


Vote = Annotated[float, Meta(ge=0)]


class Model(Struct, frozen=True, tag="model"):
    """All that a scorer needs, but for reputations."""

    version: int
    published_ms: int
    warm: bool
    layout: dict[str, int]
    """The name of each run of weights, and its length."""
    weights: Array
    """A row for each member of the committee."""
    exposure: Array
    """The mean input to each weight, over recent payments."""
    votes: tuple[Vote, Vote, Vote] = (1.0, 0.0, 0.0)

    def __post_init__(self) -> None:
        check_weights(self.layout, self.exposure, self.weights)
        if not math.isclose(sum(self.votes), 1):
            raise ValueError("a model's votes must add up to 1")


def check_weights(layout: dict[str, int], exposure: Array, *members: Array) -> None:
    size = sum(layout.values())
    for values in (exposure, *members):
        shapes = [(size,)] if values is exposure else [(3, size), (size,)]  # format 1 had a single model
        if values.dtype.kind != "f" or values.shape not in shapes or not np.isfinite(values).all():
            raise ValueError("a model needs one finite number for each weight in its layout")


class Reputations(Struct, frozen=True, tag="reputations"):
    """Rows that changed. One with no reports is gone."""

    rows: Array


class Blocking(Struct, frozen=True, tag="blocking"):
    """The operator's switch. It can only turn off what the settings turned on."""

    on: bool


class Suspects(Struct, frozen=True, tag="suspects"):
    """The operator's decision on the labels that the guard holds."""

    release: bool


class Erase(Struct, frozen=True, tag="erase"):
    """The operator's order to forget a payer or payee. It goes to each stage that has state."""

    address: int
    """Its hash."""
