"""Which payments score in the lower half of those around them, for the label guard."""

import numpy as np

from pehra.compiled import Array, kernel

_STEP = 0.05


@kernel
def lower_half(median: Array, margins: Array) -> Array:
    """`median` holds that of the last few hundred margins, and follows these."""
    lower = np.empty(len(margins), np.bool_)
    for i, margin in enumerate(margins):
        lower[i] = margin < median[0]
        median[0] += -_STEP if lower[i] else _STEP
    return lower
