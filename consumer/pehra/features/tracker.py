"""What every table of payers, payees or devices has in common, so that all are saved in one way."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from msgspec import Struct

from pehra.arrays import conformed
from pehra.compiled import Array
from pehra.index import KeyedRows
from pehra.messages.events import Payments

TRACKED = [
    ("key", "<u8"),
    ("saved_at", "<i8"),  # the input offset when this row was last saved
    ("last_ms", "<i8"),
]
"""The fields that every tracker's row has."""

PAGE_ROWS = 1024


class Page(Struct, frozen=True, tag="profiles"):
    """Up to PAGE_ROWS rows of a table, which a restore puts in neighbouring slots."""

    number: int
    rows: Array
    table: str = "payer"
    entries: Array | None = None
    """For a table whose keys each have a list: the lists, one after another."""
    part: int = 0
    parts: int = 1
    """Entries that are too many for one record are saved in parts, and only the first has the rows."""


class Tracker(ABC):
    """Keeps a row for each value of the payment's field `by`, until it has been idle for `idle_ms`."""

    def __init__(self, name: str, by: str, row: np.dtype[Any], idle_ms: int) -> None:
        self.name, self.by, self.idle_ms = name, by, idle_ms
        self.table = KeyedRows(row)

    @abstractmethod
    def observe(self, payments: Payments) -> Array:
        """Add the payments one at a time, skipping repeats. Returns what the table knew at each one."""

    def forget_mentions(self, address: int, slots: Array) -> None:  # noqa: B027
        """Take an erased address out of these rows, if rows remember who the other party was."""

    def page(self, number: int, slots: Array) -> Page:
        return Page(number, self.table.rows.take(slots), self.name)

    def load(self, page: Page) -> None:
        self.table.place(page.number * PAGE_ROWS, conformed(page.rows, self.table.rows.dtype))
