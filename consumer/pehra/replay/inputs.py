"""`--inputs`: each payment's features and aggregates, as the model and the rules saw them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from pehra.compiled import Array
from pehra.messages.events import CHANNELS, KINDS
from pehra.replay.files import write_csv

_CHUNK_ROWS = 50_000
_WORDS = {"kind": KINDS, "channel": CHANNELS}


class InputsFile:
    """Written a chunk at a time, since the values of a large file would not fit in memory."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._path, self._names, self._begun = path, list(names), False
        self._ids: list[str] = []
        self._values: list[Array] = []

    def add(self, ids: list[str], values: Array) -> None:
        """`values` has a row for each feature, and a column for each id."""
        self._ids += ids
        self._values.append(values)
        if len(self._ids) >= _CHUNK_ROWS:
            self.flush()

    def flush(self) -> None:
        values = np.hstack([np.empty((len(self._names), 0)), *self._values])
        frame = pl.DataFrame(dict(zip(self._names, values, strict=True))).fill_nan(None)
        readable = frame.with_columns(
            *(
                pl.col(name).cast(pl.UInt8).replace_strict(dict(enumerate(words, 1)), default=None)
                for name, words in _WORDS.items()
            ),
            pl.col("mcc").cast(pl.UInt16).replace(0, None),
        )
        write_csv(readable.insert_column(0, pl.Series("id", self._ids, pl.String)), self._path, self._begun)
        self._ids, self._values, self._begun = [], [], True
