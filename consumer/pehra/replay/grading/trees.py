"""The retrained rival's model: scikit-learn fits gradient-boosted trees, and a compiled loop scores them.

scikit-learn walks down each tree, and the processor mispredicts many of those branches. Here each feature's
value rules out some leaves of every tree at once, until each tree has one left, which is ten times as fast.
"""

from collections.abc import Sequence

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pehra.compiled import Array, kernel
from pehra.features.scales import HIGHEST, LOWEST

_BINS = 255
_LEAVES = 15
_LEAF_SET = np.uint16
"""Has a bit for each leaf of a tree."""


class BoostedTrees:
    def __init__(self, codes: Array, fraud: Array, weights: Array) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        self._bins = _bins_of(codes)
        self.fitted = HistGradientBoostingClassifier(
            max_iter=100, max_leaf_nodes=_LEAVES, l2_regularization=10, max_features=0.5,
            early_stopping=False, random_state=0,
        ).fit(self.binned(codes), fraud, weights)  # fmt: skip
        # scikit-learn has no public way to read these trees.
        self._bias = self.fitted._baseline_prediction.item()
        self._possible, self._values = _tables([t.nodes for [t] in self.fitted._predictors], codes.shape[1])

    def binned(self, codes: Array) -> Array:
        binned: Array = self._bins[np.arange(len(self._bins)), codes]
        return binned

    def margins(self, codes: Array) -> Array:
        return _margins(self.binned(codes), self._possible, self._values, self._bias)


def _bins_of(training_codes: Array) -> Array:
    """Each feature's bin for each code. scikit-learn's weighted quantiles take ten times as long."""
    bins = np.zeros((training_codes.shape[1], HIGHEST + 1), np.uint8)
    for feature, codes in enumerate(training_codes.T):
        ranks = (np.bincount(codes, minlength=HIGHEST + 1)[LOWEST:] > 0).cumsum()
        bins[feature, LOWEST:] = 1 + ranks * (_BINS - 2) // max(ranks[-1], 1)
    return bins


def _tables(trees: Sequence[Array], features: int) -> tuple[Array, Array]:
    """The leaves that are possible, by feature, bin and tree; and the values, by tree and leaf."""
    possible = np.full((features, _BINS, len(trees)), ~_LEAF_SET(0))
    values = np.zeros((len(trees), _LEAVES))
    for tree, nodes in enumerate(trees):
        leaves = np.flatnonzero(nodes["is_leaf"])
        values[tree, : len(leaves)] = nodes["value"][leaves]
        under = np.zeros(len(nodes), _LEAF_SET)
        under[leaves] = 1 << np.arange(len(leaves))
        for place in np.flatnonzero(nodes["is_leaf"] == 0)[::-1]:  # a node comes before its children
            node = nodes[place]
            left, right = under[node["left"]], under[node["right"]]
            under[place] = left | right
            goes_left = np.arange(_BINS) <= node["num_threshold"]
            possible[node["feature_idx"], :, tree] &= ~np.where(goes_left, right, left)
    return possible, values


@kernel
def _margins(binned: Array, possible: Array, values: Array, bias: float) -> Array:
    margins, remaining = np.empty(len(binned)), np.empty(len(values), possible.dtype)
    for i in range(len(binned)):
        remaining[:] = 2**_LEAVES - 1
        for feature in range(len(possible)):
            leaves = possible[feature, binned[i, feature]]
            for tree in range(len(remaining)):
                remaining[tree] &= leaves[tree]
        margin = bias
        for tree in range(len(remaining)):
            margin += values[tree, trailing_zeros(remaining[tree])]
        margins[i] = margin
    return margins
