"""Bounds a busy key's memory: of its older entries, only enough stay to answer within the stated error.

Each function walks from the newest entry back, packs the survivors at the end of `entries`, and returns
where they begin. An entry's error is measured against the entries after it, since every window that
reaches back to it holds those too. The survivors' number grows with the logarithm of the key's traffic.
"""

import math

import numpy as np

from pehra.compiled import Array, inlined, kernel
from pehra.features.aggregates.entries import (
    CELL,
    ITEM_BITS,
    MAX_WEIGHT,
    cell_of,
    item_of,
    weight_of,
    weighted,
)
from pehra.settings.operations import MAX, SUM

EXACT_ENTRIES = 4096
"""The newest entries are never thinned."""

_PARTS = 128  # a sum or a maximum is off by one part in this many at most
_SAMPLE = 16_384  # a distinct count is exact up to this; beyond, its standard error is 1 / sqrt(2 * this)


@kernel
def thin(kind: int, entries: Array) -> int:
    if len(entries) <= EXACT_ENTRIES:
        return 0
    if kind == SUM:
        return _merge(entries)
    return _drop_smaller(entries) if kind == MAX else _sample(entries)


@kernel
def _merge(entries: Array) -> int:
    """An exponential histogram: neighbours become one entry while it is a small part of all after it."""
    kept = len(entries) - EXACT_ENTRIES - 1
    after = entries[kept + 1 :]["value"].sum()
    for i in range(kept - 1, -1, -1):
        if entries[kept].value + entries[i].value <= after // _PARTS:
            entries[kept].value += entries[i].value
        else:
            after += entries[kept].value
            kept -= 1
            entries[kept] = entries[i]
    return kept


@kernel
def _drop_smaller(entries: Array) -> int:
    """An entry stays if it is in a higher band than all after it. With fixed bands, errors cannot add up."""
    kept = len(entries) - EXACT_ENTRIES
    highest = _band(entries[kept:]["value"].max())
    for i in range(kept - 1, -1, -1):
        if _band(entries[i].value) > highest:
            kept, highest = kept - 1, _band(entries[i].value)
            entries[kept] = entries[i]
    return kept


@inlined
def _band(value: int) -> int:
    return int(math.copysign(math.log1p(abs(value)), value) * _PARTS)


@kernel
def _sample(entries: Array) -> int:
    """Only an item's newest entry stays, and of those one in `weight`, which then stands for that many.

    The item's own hash decides whether it stays, so the sample is the same however often it is thinned.
    """
    seen = np.zeros(2 << math.ceil(math.log2(len(entries))), CELL)
    kept, distinct = len(entries), 0
    for i in range(len(entries) - 1, -1, -1):
        item, weight = item_of(entries[i].value), weight_of(entries[i].value)
        cell, old = seen[cell_of(seen, item)], i < len(entries) - EXACT_ENTRIES
        repeated, cell.item = cell.item == item, item
        if old:
            weight = min(max(weight, 1 + distinct // _SAMPLE), MAX_WEIGHT)
            if repeated or (item * weight) >> ITEM_BITS:
                continue
        kept, distinct = kept - 1, distinct + (0 if repeated else weight)
        entries[kept].time_ms, entries[kept].value = entries[i].time_ms, weighted(item, weight)
    return kept
