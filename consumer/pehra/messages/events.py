"""Payments and labels once they are parsed: columns of numbers, with every address hashed."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
from msgspec import Struct, field, structs

from pehra.arrays import conformed, joined, row_type
from pehra.compiled import Array

KINDS = ("p2p", "p2m")
CHANNELS = ("qr", "intent", "collect", "contact")

TIMES = [
    ("time_ms", "<i8"),  # the time to trust; rows can still be out of order
    ("stated_ms", "<i8"),  # the time as it was sent, for display only
    ("clock_ms", "<i8"),  # the time of its input partition when it came
    ("clock_in_doubt", "?"),  # that clock has leapt lately, or has only just started
    ("late", "?"),  # its score cannot stop it. ROUTE judges by its date, and `Blocker` has the last word
    ("backlog", "?"),  # it was read more than `labels.wait` behind the end of its topic
]
"""What ROUTE stamps on each payment. The parser leaves the stated time in `time_ms`."""

PAYMENT = row_type(
    [
        ("id", "<u8", 2),  # a 128-bit hash
        ("payer", "<u8"),  # hashes are never 0, and an address hashes alike as payer and as payee
        ("payee", "<u8"),
        ("device", "<u8"),  # 0 when missing
        *TIMES,
        ("arrived_ms", "<i8"),  # when it reached Kafka; 0 when unknown
        ("amount_paise", "<i8"),
        ("mcc", "<u2"),  # 0 when missing
        ("kind", "u1"),  # 1 + its place in KINDS; 0 when missing
        ("channel", "u1"),  # 1 + its place in CHANNELS; 0 when missing
        ("failed", "?"),  # it failed, or another system stopped it
        ("went_through", "?"),  # its outcome says so; one that is pending or missing does not
        ("repeat", "?"),  # its id has been seen before, so it brings at most a new outcome
    ]
)

UNKNOWN, GOOD, FRAUD, FAILED, WENT_THROUGH, LET_THROUGH = range(6)
"""What is known of a payment. The last three tell only its outcome; LET_THROUGH undoes a block."""

SOURCE_BYTES = 20

LABEL = row_type(
    [
        ("id", "<u8", 2),
        ("time_ms", "<i8"),  # 0 when missing
        ("arrived_ms", "<i8"),  # when it reached Kafka; 0 when unknown
        ("verdict", "u1"),  # any of the above but UNKNOWN
        ("source", f"S{SOURCE_BYTES}"),  # in lower case; empty when missing
    ]
)


def upgrade_rows(message: Any, dtype: np.dtype[Any]) -> None:
    """Give a message's `rows` today's fields, if an earlier release stored them with others."""
    if not message.rows.dtype.names:
        raise ValueError("its rows have no fields")
    if (rows := conformed(message.rows, dtype)) is message.rows:
        return
    stored, payments = (r["payment"] if "payment" in (dtype.names or ()) else r for r in (message.rows, rows))
    if "clock_ms" in set(payments.dtype.names or ()) - set(stored.dtype.names or ()):
        # Format 1 did not check dates. A clock in doubt moves time on, but a wrong one expires no state.
        payments["stated_ms"] = payments["clock_ms"] = payments["time_ms"]
        payments["clock_in_doubt"] = True
    structs.force_setattr(message, "rows", rows)


class Payments(Struct, frozen=True, tag="payments"):
    """A block of payments, in order of arrival."""

    rows: Array
    ids: list[str]
    """The ids as they were sent, for the scores."""
    signals: dict[str, Array]
    """The user's own fields as float64, NaN when missing. A category is a hash below 2**32."""
    recalled: dict[str, Array] = field(default_factory=dict)
    """What each table of the keyed stages that it has passed knew at each payment, in floats."""

    def __post_init__(self) -> None:
        upgrade_rows(self, PAYMENT)

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        """One block from many. They may differ in signals, if the settings changed between them."""
        if len(blocks) == 1:
            return blocks[0]
        signals = {
            name: np.concatenate([block.signals.get(name, np.full(len(block), np.nan)) for block in blocks])
            for name in {name for block in blocks for name in block.signals}
        }
        types = {name: values.dtype for block in blocks for name, values in block.recalled.items()}
        recalled = {name: joined([block.recall(name, types[name]) for block in blocks]) for name in types}
        ids = list(chain.from_iterable(block.ids for block in blocks))
        return cls(joined([block.rows for block in blocks]), ids, signals, recalled)

    def recall(self, table: str, dtype: np.dtype[Any]) -> Array:
        """What a table knew. It is NaN for payments that passed under another release or other settings."""
        values = self.recalled.get(table)
        return values if values is not None and values.dtype == dtype else np.full(len(self), np.nan, dtype)

    def take(self, which: Array) -> Self:
        """The payments at the given positions."""
        ids = self.ids
        signals = {name: values[which] for name, values in self.signals.items()}
        recalled = {name: values.take(which) for name, values in self.recalled.items()}
        return type(self)(self.rows.take(which), [ids[i] for i in which.tolist()], signals, recalled)


class Labels(Struct, frozen=True, tag="labels"):
    """A block of labels, in order of arrival."""

    rows: Array

    def __post_init__(self) -> None:
        upgrade_rows(self, LABEL)
