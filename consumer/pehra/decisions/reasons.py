"""Why a payment scored as it did: what is unusual about it, and raised its score."""

import math

import numpy as np

from pehra.compiled import Array, kernel
from pehra.decisions.serving import Serving
from pehra.features.scales import MISSING
from pehra.messages.currencies import in_currency
from pehra.messages.outgoing import Reason
from pehra.model.basis import expand, scratch

_MOST_REASONS = 3
_USUAL = 0.2
"""A value is usual if more than this share of payments have it or a rarer one."""
_RAREST = 0.001
"""Rarer values count as this rare, or one never seen before would be named however small its share."""


class Reasons:
    def __init__(self, serving: Serving, currency: str | None = None) -> None:
        self._currency = currency
        self._serving, terms = serving, serving.basis.terms
        alone = terms[terms["axes"] == 1]
        self._terms = alone[np.unique(alone["feature"][:, 0], return_index=True)[1]]
        """The coarsest term of each feature, whose exposure is a histogram of its recent values."""
        subjects = [f"about {f.subject}" if f.subject else f.name for f in serving.basis.features]
        self._subjects = np.unique(subjects, return_inverse=True)[1]

    def of(self, values: Array, all_codes: Array, which: Array) -> dict[int, list[Reason]]:
        """The reasons for the payments at these positions, the largest share first."""
        codes, committee = all_codes[which], self._serving.committee
        _, shares = committee.explain(codes)
        chosen = _choose(self._terms, self._subjects, committee.exposure, codes, shares).tolist()
        return {
            i: [
                self._reason(f, values[f, i], own.item(f))
                for f in sorted((f for f in best if f >= 0), key=own.item, reverse=True)
            ]
            for i, own, best in zip(which.tolist(), shares, chosen, strict=True)
        }

    def _reason(self, place: int, value: float, share: float) -> Reason:
        feature = self._serving.basis.features[place]
        return Reason(feature.name, in_currency(feature.say(value), self._currency), share)


@kernel
def _choose(terms: Array, subjects: Array, exposure: Array, codes: Array, shares: Array) -> Array:
    """The features to name for each payment, at most one of each subject, padded with -1.

    "kind is p2p" raises the score of every transfer, and tells an analyst nothing about this one. So a
    share counts by how rare its value is, and a usual value is named only if there is nothing else.
    """
    chosen, inputs = np.full((len(codes), _MOST_REASONS), -1), scratch(terms)
    for i in range(len(codes)):
        merits = np.zeros(shares.shape[1])
        fallback, largest = -1, 0.0
        for t in range(len(terms)):
            f = terms[t].feature[0]
            if shares[i, f] <= 0 or codes[i, f] == MISSING:
                continue
            if shares[i, f] > largest:
                fallback, largest = f, shares[i, f]
            rarity = _rarity(terms[t : t + 1], exposure, codes[i], inputs)
            if rarity <= _USUAL:
                merits[f] = shares[i, f] * -math.log(max(rarity, _RAREST))
        chosen[i, 0] = fallback
        for place in range(_MOST_REASONS):
            best = merits.argmax()
            if merits[best] > 0:
                chosen[i, place] = best
                merits[subjects == subjects[best]] = 0
    return chosen


@kernel
def _rarity(term: Array, exposure: Array, codes: Array, inputs: tuple[Array, Array]) -> float:
    """The share of recent payments whose value of one feature is no more common than this one's."""
    index, value = inputs
    own = 0.0
    for k in range(1, expand(term, codes, index, value)):
        own += value[k] * exposure[index[k]]
    rarity = own
    for common in exposure[term[0].start : term[0].start + term[0].bands[0]]:
        rarity += common * (common < own)
    return rarity
