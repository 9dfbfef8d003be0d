"""What a window remembers of each payment, and the set that finds repeated items among those entries."""

import numpy as np

from pehra.compiled import Array, inlined, kernel

NOTHING = -(2**63)
"""The value of a payment that is not counted, and the maximum of an empty window."""

ENTRY = np.dtype([("time_ms", "<i8"), ("value", "<i8")])
"""For DISTINCT, the value is an item's hash, followed by the number of items that it stands for."""

CELL = np.dtype(
    [
        ("item", "<i8"),  # 0 in an empty cell
        ("plain", "<i4"),  # how many of the window's entries hold this item and stand only for themselves
        ("sampled", "<i4"),  # the weight of the one entry that may stand for more
    ]
)
"""As large as an ENTRY, so that both can share a pool."""

ITEM_BITS, _WEIGHT_BITS = 47, 16
MAX_WEIGHT = 2**_WEIGHT_BITS - 1


@kernel
def items(codes: Array) -> Array:
    """An entry's value for each float, whose bits are mixed as in SplitMix64. No item is 0."""
    values = np.empty(len(codes), np.int64)
    for i, code in enumerate((codes + 0.0).view(np.uint64)):  # the sum makes -0.0 the same as 0.0
        mixed = (code ^ code >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        item = np.int64((mixed ^ mixed >> np.uint64(31)) >> np.uint64(64 - ITEM_BITS))
        values[i] = weighted(int(item) or 1, 1)
    return values


@inlined
def weighted(item: int, weight: int) -> int:
    return item << _WEIGHT_BITS | weight


@inlined
def item_of(value: int) -> int:
    return value >> _WEIGHT_BITS


@inlined
def weight_of(value: int) -> int:
    return int(value & MAX_WEIGHT)


@inlined
def cell_of(cells: Array, item: int) -> int:
    """Where the item is, or the empty cell where it would go. The number of cells is a power of two."""
    at = item & (len(cells) - 1)
    while cells[at].item != item and cells[at].item != 0:
        at = (at + 1) & (len(cells) - 1)
    return at
