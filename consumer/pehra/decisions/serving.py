"""What a decision is made from."""

from typing import NamedTuple, Protocol

from pehra.compiled import Array
from pehra.decisions.lists import Lists
from pehra.decisions.outlook import Outlooks
from pehra.decisions.rules import Rules
from pehra.messages.events import Payments
from pehra.model.basis import Basis
from pehra.model.committee import Committee


class ScoredBatch(NamedTuple):
    """Payments that have been scored, and wait for their actions."""

    payments: Payments
    values: Array
    """The features and aggregates, a row for each."""
    codes: Array
    """The same as the model saw them, a row for each payment."""
    margins: Array
    scores: Array
    local_clock_ms: Array
    """The stream's time at each payment, in the payers' time zone."""
    now_ms: int
    """The wall clock."""


class Serving(Protocol):
    """What a scorer's partitions share, such as the model. Any of it may change between two batches."""

    basis: Basis
    lists: Lists
    rules: Rules
    outlooks: Outlooks
    blocking: bool
    warm: bool
    committee: Committee
