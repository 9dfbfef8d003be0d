"""The basis spreads each feature over a few weights, which lets a linear model draw curves.

A number gives inputs to the two knots of its curve that lie on either side of it, and the two add up to 1.
A category, or several features together, give a 1 to one cell of a grid. A missing value gives no input.
Each curve or grid is a *term*. Its weights lie together in a *run*, and the *layout* names the runs in order.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pehra.compiled import Array, Record, inlined, kernel
from pehra.features.catalogue import BUILT_IN
from pehra.features.declared import declared_features
from pehra.features.grids import grids_for
from pehra.features.scales import CATEGORY, HIGHEST, LOWEST, MISSING, Encoder
from pehra.model.sgd import margin_of
from pehra.settings.aggregates import Aggregate
from pehra.settings.input import Signals

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BIAS = 0
"""The index of the intercept."""

_MOST_AXES = 5
TERM = np.dtype(
    [
        ("start", "<u4"),  # the index of its first weight
        ("axes", "<u2"),  # how many features it reads
        ("curve", "<u2"),  # 1 for a curve, 0 for a grid
        ("feature", "<u2", _MOST_AXES),
        ("bands", "<u2", _MOST_AXES),  # for a curve, knots
        ("category", "<u2", _MOST_AXES),  # 1 for a feature whose codes are names
    ]
)
"""One curve or grid. Its fields are unsigned, which spares numba a test for a negative index."""


class Basis:
    def __init__(self, signals: Signals, aggregates: Sequence[Aggregate] = ()) -> None:
        self.features = [*BUILT_IN, *declared_features(signals, aggregates)]
        self.names = tuple(feature.name for feature in self.features)
        self.encoder = Encoder([feature.scale for feature in self.features])
        shapes = [{feature.name: knots} for feature in self.features for knots in feature.knots]
        shapes += grids_for(signals)
        self.layout = {"bias": 1}
        """The name of each run of weights, and its length."""
        self.terms = np.zeros(len(shapes), TERM)
        self._reads = np.zeros((len(shapes), len(self.names)))
        """Each feature's share in each term."""
        for term, reads, bands in zip(self.terms, self._reads, shapes, strict=True):
            features, axes = [self.names.index(name) for name in bands], len(bands)
            term["start"], term["axes"] = sum(self.layout.values()), axes
            term["feature"][:axes], term["bands"][:axes] = features, list(bands.values())
            term["category"][:axes] = [self.features[f].scale.shape == CATEGORY for f in features]
            term["curve"] = axes == 1 and not term["category"][0]
            reads[features] = 1 / axes
            self.layout[" by ".join(f"{name}/{n}" for name, n in bands.items())] = math.prod(bands.values())
        self.size = sum(self.layout.values())
        fixed = [feature for feature in self.features if feature.fixed_weights]
        self.fixed = self.weights_of([feature.name for feature in fixed])
        """Which weights are not learnt."""
        self.fixed_indexes = self.fixed.nonzero()[0]
        self.fixed_values = [weight for feature in fixed for weight in feature.fixed_weights]

    def margins(self, weights: Array, codes: Array) -> Array:
        return _margins(self.terms, weights, codes)

    def shares(self, weights: Array, parts: Array, codes: Array) -> Array:
        """Each feature's share of each payment's margin, from several rows of weights mixed by its `parts`.

        With the bias, a payment's shares add up to its margin. A grid's share is split evenly.
        """
        return _shares(self.terms, weights, parts, codes)

    def mean_shares(self, weights: Array, exposure: Array) -> Array:
        """For each row of weights, each feature's share of a payment whose inputs are `exposure`."""
        shares: Array = np.add.reduceat(weights * exposure, self.terms["start"], axis=1) @ self._reads
        return shares

    def matrix(self, codes: Array) -> "csr_array":
        """The inputs to the weights, a row for each payment."""
        from scipy.sparse import csr_array

        most = len(codes) * (1 + len(self.terms) + int(self.terms["curve"].sum()))
        index, value = np.empty(most, np.int32), np.empty(most, np.float32)
        starts = _sparse_rows(self.terms, codes, index, value)
        return csr_array((value, index, starts), shape=(len(codes), self.size))

    def weights_of(self, names: Sequence[str]) -> Array:
        """Which weights read any of the named features."""
        reading = self._reads[:, [self.names.index(name) for name in names]].any(axis=1)
        return np.repeat(np.append(False, reading), list(self.layout.values()))

    def adopt_weights(self, layout: Mapping[str, int], values: Array) -> Array:
        """Weights, or rows of them, that were laid out for other features. A run that is new is zero."""
        if layout == self.layout and list(layout) == list(self.layout):
            return values.astype(np.float64)
        runs = dict(zip(layout.items(), np.split(values, np.cumsum(list(layout.values())), -1), strict=False))
        adopted = [runs.get(run, np.zeros((*values.shape[:-1], run[1]))) for run in self.layout.items()]
        return np.concatenate(adopted, -1, dtype=float)

    def adopt_codes(self, names: Sequence[str], codes: Array) -> Array:
        """Codes that were stored for other features. Columns are matched by name; new ones are missing."""
        if names == self.names:
            return codes
        padded = np.column_stack([codes, np.full(len(codes), MISSING, np.uint16)])
        return padded.take([names.index(name) if name in names else -1 for name in self.names], axis=1)


@kernel
def scratch(terms: Array) -> tuple[Array, Array]:
    """Room for one payment's inputs."""
    return np.empty(1 + 2 * len(terms), np.uint32), np.empty(1 + 2 * len(terms))


@inlined
def expand(terms: Array, codes: Array, index: Array, value: Array) -> int:
    """Write one payment's non-zero inputs into `index` and `value`. Returns how many there are."""
    index[0], value[0] = BIAS, 1.0
    count = 1
    for term in terms:
        if codes[term.feature[0]] == MISSING:
            continue
        if term.curve:
            place = (codes[term.feature[0]] - LOWEST) * (term.bands[0] - 1) * (1 / (HIGHEST - LOWEST))
            knot = min(int(place), term.bands[0] - 2)
            index[count], value[count] = term.start + knot, 1 - (place - knot)
            index[count + 1], value[count + 1] = term.start + knot + 1, place - knot
            count += 2
        else:
            cell = _cell(term, codes)
            index[count], value[count] = term.start + cell, 1.0
            count += cell >= 0
    return count


@inlined
def _cell(term: Record, codes: Array) -> int:
    """The payment's cell in a grid, or -1 if it lacks one of the features."""
    cell = 0
    for axis in range(term.axes):
        code, bands = codes[term.feature[axis]] - LOWEST, term.bands[axis]
        if code < 0:
            return -1
        band = (code if code < bands else code % bands) if term.category[axis] else code * bands >> 16
        cell = cell * bands + band
    return cell


@kernel
def _margins(terms: Array, weights: Array, codes: Array) -> Array:
    index, value = scratch(terms)
    margins = np.empty(len(codes))
    for i in range(len(codes)):
        count = expand(terms, codes[i], index, value)
        margins[i] = margin_of(weights, index[:count], value[:count])
    return margins


@kernel
def _shares(terms: Array, weights: Array, parts: Array, codes: Array) -> Array:
    index, value = scratch(terms)
    shares = np.zeros(codes.shape)
    for i in range(len(codes)):
        for t in range(len(terms)):
            share = 0.0
            for k in range(1, expand(terms[t : t + 1], codes[i], index, value)):
                for row in range(len(weights)):
                    share += parts[i, row] * weights[row, index[k]] * value[k]
            for axis in range(terms[t].axes):
                shares[i, terms[t].feature[axis]] += share / terms[t].axes
    return shares


@kernel
def _sparse_rows(terms: Array, codes: Array, index: Array, value: Array) -> Array:
    """Write each payment's inputs after the last one's. Returns where each starts, and then their end."""
    starts = np.zeros(len(codes) + 1, np.int32)
    for i in range(len(codes)):
        starts[i + 1] = starts[i] + expand(terms, codes[i], index[starts[i] :], value[starts[i] :])
    return starts
