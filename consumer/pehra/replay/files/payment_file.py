"""A file of payments once it has been read: compact columns, in order of time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from pehra.compiled import Array
from pehra.messages.events import PAYMENT, Payments
from pehra.replay.files.growing import PackedTexts
from pehra.replay.files.rejects import Rejects


@dataclass(frozen=True)
class PaymentFile:
    ids: PackedTexts
    id_hashes: Array
    columns: dict[str, Array]
    """The other parts of a PAYMENT row. An optional field that the file lacks is left out."""
    signals: dict[str, Array]
    fraud: Array | None
    """1, 0, or -1 where the cell is empty. None when there is no such column."""
    their_score: Array | None
    """The user's current score, NaN where the cell holds no number."""
    texts: dict[str, pl.Series]
    """The columns that were asked for as text."""
    currency: str
    rejects: Rejects
    notes: list[str]
    """What the user should know of how the file was read."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def time_ms(self) -> Array:
        return self.columns["time_ms"]

    @property
    def amount_paise(self) -> Array:
        return self.columns["amount_paise"]

    def block(self, start: int, stop: int) -> Payments:
        id_hashes = self.id_hashes[start:stop]
        rows = np.zeros(len(id_hashes), PAYMENT)
        rows["id"] = id_hashes
        for name, column in self.columns.items():
            rows[name] = column[start:stop]
        signals = {name: column[start:stop].copy() for name, column in self.signals.items()}
        return Payments(rows, self.ids.between(start, stop), signals)
