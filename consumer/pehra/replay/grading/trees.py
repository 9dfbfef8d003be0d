"""The retrained rival's model: scikit-learn's gradient-boosted trees, on Pehra's coded features."""

import numpy as np

from pehra.compiled import Array
from pehra.features.scales import HIGHEST, LOWEST

_BINS = 255


class BoostedTrees:
    def __init__(self, codes: Array, fraud: Array, weights: Array) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        self._bins = _bins_of(codes)
        self._trees = HistGradientBoostingClassifier(
            max_iter=100, max_leaf_nodes=15, l2_regularization=10, max_features=0.5, early_stopping=False,
            random_state=0,
        ).fit(self._binned(codes), fraud, weights)  # fmt: skip

    def margins(self, codes: Array) -> Array:
        margins: Array = self._trees.decision_function(self._binned(codes))
        return margins

    def _binned(self, codes: Array) -> Array:
        binned: Array = self._bins[np.arange(len(self._bins)), codes]
        return binned


def _bins_of(training_codes: Array) -> Array:
    """Each feature's bin for each code. scikit-learn's weighted quantiles take ten times as long."""
    bins = np.zeros((training_codes.shape[1], HIGHEST + 1), np.uint8)
    for feature, codes in enumerate(training_codes.T):
        ranks = (np.bincount(codes, minlength=HIGHEST + 1)[LOWEST:] > 0).cumsum()
        bins[feature, LOWEST:] = 1 + ranks * (_BINS - 2) // max(ranks[-1], 1)
    return bins
