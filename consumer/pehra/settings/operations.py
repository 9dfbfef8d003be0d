"""The operations that an aggregate can have. To add one, add an entry to OPERATIONS.

Each payment puts an integer in its key's window, and the window keeps one kind of total of those.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

SUM, MAX, DISTINCT = range(3)
"""The kinds of total."""


class Operation(NamedTuple):
    of: Literal["nothing", "amount", "any field"]
    """What the aggregate's `of` may name. An operation of the amount gives an amount."""
    kind: int
    value: Callable[[Any], Any]
    """The payments' integers, from an array of their amounts in paise, or of their field's hashes."""
    result: Callable[[Any], Any]
    """The aggregates, from an array of totals."""


OPERATIONS = {
    "count": Operation("nothing", SUM, value=lambda _: 1, result=lambda count: count),
    "sum": Operation("amount", SUM, value=lambda paise: paise, result=lambda paise: paise / 100),
    "max": Operation("amount", MAX, value=lambda paise: paise, result=lambda paise: paise / 100),
    "distinct": Operation("any field", DISTINCT, value=lambda hashes: hashes, result=lambda count: count),
}
