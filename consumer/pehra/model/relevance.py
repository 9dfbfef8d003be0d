"""Steps in proportion to relevance, for the patient member.

Every weight that an example touches picks up noise, and most features are of no use to any one
deployment. So a curve or grid that has stayed flat takes smaller steps, and one that matters takes larger.
"""

import numpy as np

from pehra.compiled import Array
from pehra.model.basis import Basis

_SMALLEST, _LARGEST = 0.25, 2.5
_LEAST_SPREAD = 1e-3


def step_scales(basis: Basis, weights: Array, squares: Array) -> dict[str, float]:
    """A factor on the step of each run of weights that has been used, by its name in the layout."""
    starts = basis.terms["start"]
    evidence = np.add.reduceat(squares, starts)
    used = evidence > 0
    if not used.any():
        return {}
    mean, mean_square = (np.add.reduceat(squares * weights**k, starts)[used] / evidence[used] for k in (1, 2))
    spread = np.sqrt(np.maximum(mean_square - mean**2, 0)) + _LEAST_SPREAD
    factors = np.sqrt(spread / spread.mean()).clip(_SMALLEST, _LARGEST)
    return dict(zip(np.array(list(basis.layout)[1:])[used].tolist(), factors.tolist(), strict=True))
