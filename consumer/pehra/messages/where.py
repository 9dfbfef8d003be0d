"""`input.where`: a SQL condition over the user's own keys, which picks out the events that matter."""

import math
from functools import partial
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from pehra.compiled import Array
from pehra.conditions.names import Name, Type
from pehra.conditions.program import Conditions
from pehra.messages.batch import Batch, Field
from pehra.messages.vocabulary import Skip, is_missing, word

_EXACT_DIGITS = 15


class _AnyName(dict[str, Name[Batch]]):
    """A condition may name any key. Each that it does name becomes a field."""

    def __init__(self) -> None:
        self.fields: dict[str, Field] = {}

    def __contains__(self, source: object) -> bool:
        return True

    def __missing__(self, source: str) -> Name[Batch]:
        field = self.fields[f"where {source}"] = Field(f"where {source}", (source,), _comparable)
        return Name(Type.FLAG, partial(_column, field), _comparable)


class Where:
    def __init__(self, setting: str, condition: str) -> None:
        self._conditions = Conditions({setting: condition}, names := _AnyName())
        self.fields = names.fields

    def apply(self, batch: Batch) -> None:
        [met] = self._conditions.hold(batch, len(batch.indexes))
        batch.skip(np.flatnonzero(~met).tolist(), Skip.WHERE)
        batch.drop()


def _column(field: Field, batch: Batch) -> Array:
    return np.asarray(batch.read(field))


def _comparable(value: Any) -> float:
    """Conditions run on numbers. Other text becomes its hash, negated to lie far below any real number."""
    if is_missing(value):
        return math.nan
    text = word(value)
    if text in ("true", "false"):
        return float(text == "true")
    try:
        if len(text) <= _EXACT_DIGITS or not text.isdigit():
            return float(text)
    except ValueError:
        pass
    return -float(xxh3_64_intdigest(text.encode()) | 2**63)
