"""The operations that an aggregate can have. To add one, add an entry to OPERATIONS.

Each payment puts an integer in its key's window, and the window keeps one kind of total of those.
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

SUM, MAX, DISTINCT = range(3)
"""The kinds of total."""


class Operation(NamedTuple):
    about: str
    """What it gives, for the manual."""
    of: Literal["nothing", "amount", "any field"]
    """What the aggregate's `of` may name. An operation of the amount gives an amount. One of any field leaves
    out the payments that lack the field."""
    kind: int
    """DISTINCT takes only a field's hashes, as they are. SUM's bound on error needs values of one sign."""
    value: Callable[[Any], Any] = lambda read: read
    """The payments' integers, from an array of their amounts in paise, or of their field's hashes."""
    result: Callable[[Any], Any] = lambda total: total
    """The aggregates, from an array of totals."""


OPERATIONS = {
    "count": Operation("The number of payments", "nothing", SUM, value=lambda _: 1),
    "sum": Operation("Their total, in rupees", "amount", SUM, result=lambda paise: paise / 100),
    "max": Operation("The largest, in rupees", "amount", MAX, result=lambda paise: paise / 100),
    "distinct": Operation("The number of different values", "any field", DISTINCT),
}
