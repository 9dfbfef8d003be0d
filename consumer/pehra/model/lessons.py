"""What the weights say, in plain words."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pehra.compiled import Array, Record
from pehra.features.feature import Feature
from pehra.features.scales import CATEGORY, HIGHEST, LOWEST
from pehra.model.basis import BIAS, Basis
from pehra.model.learner import LearnerState

_ENOUGH_PAYMENTS = 5
_NAMED_BUCKETS = 64
"""In a category with more buckets than this, many values share each one, and none can be named."""


class Lesson(NamedTuple):
    words: str
    odds: float
    """The factor on the odds of fraud, against a typical payment, with all else the same."""
    share: float
    """Of recent payments, how many were like this."""


def lessons(basis: Basis, state: LearnerState) -> list[Lesson]:
    """The riskiest and the safest case that each feature and each grid has met, riskiest first.

    They are those of the member with the largest vote.
    """
    leader = np.atleast_2d(state.weights)[state.tally.hedge.votes().argmax()]
    weights = basis.adopt_weights(state.layout, leader)
    exposure = basis.adopt_weights(state.layout, state.exposure)
    shares = exposure / max(exposure[BIAS], 1)
    found = set()
    for terms in _term_groups(basis):
        # A coarser curve has knots where no payment lies, and its weights there say nothing by themselves.
        finest, own = terms[-1], np.zeros(basis.size)
        for term in terms:
            own[_run(term)] = weights[_run(term)]
        run = _run(finest)
        if not len(places := (exposure[run] >= _ENOUGH_PAYMENTS).nonzero()[0]):
            continue
        margins = own[run] if finest["axes"] > 1 else basis.margins(own, _example_codes(basis, finest))
        lifts = margins - own @ shares
        for place in (places[lifts[places].argmax()], places[lifts[places].argmin()]):
            share = float(shares[finest["start"] + place])
            found.add(Lesson(_words(basis, finest, int(place)), math.exp(min(lifts[place], 30)), share))
    return sorted(found, key=lambda lesson: (-lesson.odds, lesson.words))


def _term_groups(basis: Basis) -> Iterator[list[Record]]:
    """The terms of one feature, coarsest first, or the one term of a grid."""
    groups: dict[tuple[int, ...], list[Record]] = {}
    for term in basis.terms:
        groups.setdefault(tuple(term["feature"][: term["axes"]]), []).append(term)
    yield from groups.values()


def _run(term: Record) -> slice:
    return slice(term["start"], term["start"] + term["bands"][: term["axes"]].prod())


def _example_codes(basis: Basis, term: Record) -> Array:
    """For each of the term's weights, a payment that uses it and has no other feature."""
    size = term["bands"][0]
    codes = np.zeros((size, len(basis.names)), np.uint16)
    codes[:, term["feature"][0]] = np.linspace(LOWEST, HIGHEST if term["curve"] else size, size).round()
    return codes


def _words(basis: Basis, term: Record, place: int) -> str:
    bands = term["bands"][: term["axes"]].tolist()
    axes = zip(term["feature"], np.unravel_index(place, bands), bands, strict=False)
    return ", ".join(_at(basis.features[feature], int(band), count) for feature, band, count in axes)


def _at(feature: Feature, place: int, places: int) -> str:
    if feature.scale.shape != CATEGORY:
        value = feature.scale.value_at(place / (places - 1))
        # Knots are at least 2% apart, so a third digit would be false. The ends of a scale are exact.
        return feature.say(float(f"{value:.2g}") if 0 < place < places - 1 else value)
    return feature.say(place + LOWEST) if places <= _NAMED_BUCKETS else f"one of the values of {feature.name}"
