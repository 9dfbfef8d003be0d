"""The model as it is served: three logistic regressions, whose odds are averaged by their votes.

The fast member learns soonest and forgets on drift. The patient one learns only once most reports would
have come. The blind one cannot see a tactic, so it still knows a mule when the tactic changes.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Self

import numpy as np

from pehra.compiled import Array, kernel
from pehra.messages.internal import Model
from pehra.model.basis import BIAS, Basis, expand, scratch

MEMBERS = ("fast", "patient", "blind")
FAST, PATIENT, BLIND = range(len(MEMBERS))
FIRST_BIAS = -5.0

_MEMBER_COUNT = len(MEMBERS)
_STEPS_A_LOGIT = 4


class Committee:
    def __init__(self, basis: Basis, weights: Array, votes: Array, exposure: Array) -> None:
        self.basis = basis
        self.weights = weights
        """A row for each member."""
        self.votes = votes
        """They add up to 1."""
        self.exposure = exposure

    @classmethod
    def untrained(cls, basis: Basis) -> Self:
        return cls(basis, first_weights(basis), np.eye(_MEMBER_COUNT)[FAST], np.zeros(basis.size))

    @classmethod
    def of(cls, basis: Basis, model: Model) -> Self:
        weights = adopt_members(basis, model.layout, model.weights, first_weights(basis))
        return cls(basis, weights, np.array(model.votes), basis.adopt_weights(model.layout, model.exposure))

    def consult(self, codes: Array) -> tuple[Array, Array]:
        """Each payment's margin, and its margin from each member."""
        return _consult(self.basis.terms, self.weights, self.votes, codes)

    def margins(self, codes: Array) -> Array:
        return self.consult(codes)[0]

    def explain(self, codes: Array) -> tuple[Array, Array]:
        """A base for each payment, and how far each feature moves its margin from that.

        A member's shares count by its part in the payment's odds. The base is what the same members
        would say of a typical payment.
        """
        margins, opinions = self.consult(codes)
        base, shares = np.zeros(len(codes)), np.zeros(codes.shape)
        for member in self.votes.nonzero()[0]:
            weights, typical = self.weights[member], self._typical_shares[member]
            above = opinions[:, member] - margins
            part = self.votes[member] * np.exp(above)
            base += part * (weights[BIAS] + typical.sum() - above)
            shares += part[:, None] * (self.basis.shares(weights, codes) - typical)
        return base, shares

    @cached_property
    def _typical_shares(self) -> list[Array]:
        return [self.basis.mean_shares(weights, self.exposure) for weights in self.weights]


def first_weights(basis: Basis) -> Array:
    weights = np.zeros((_MEMBER_COUNT, basis.size))
    weights[:, BIAS], weights[:BLIND, basis.fixed] = FIRST_BIAS, basis.fixed_values
    return weights


def adopt_members(basis: Basis, layout: Mapping[str, int], stored: Array, fresh: Array) -> Array:
    """Write stored numbers over `fresh` ones, which have a row for each member.

    Format 1 had one model, which the two members that see everything inherit.
    """
    for member, row in enumerate(stored if stored.ndim == 2 else [stored] * BLIND):
        np.copyto(fresh[member], basis.adopt_weights(layout, row), where=~basis.fixed)
    return fresh


def pack_opinions(opinions: Array) -> Array:
    """Members' margins in a byte each, since they are cached with every payment."""
    packed: Array = np.rint(opinions * _STEPS_A_LOGIT).clip(-127, 127)
    return packed


@kernel
def unpack_opinions(packed: Array) -> Array:
    return packed / _STEPS_A_LOGIT


@kernel
def _consult(terms: Array, weights: Array, votes: Array, codes: Array) -> tuple[Array, Array]:
    index, value = scratch(terms)
    margins, opinions = np.empty(len(codes)), np.empty((len(codes), _MEMBER_COUNT))
    for i in range(len(codes)):
        # Three sums in one loop cost little more than one, since the processor overlaps them.
        fast = patient = blind = 0.0
        for k in range(expand(terms, codes[i], index, value)):
            fast += weights[FAST, index[k]] * value[k]
            patient += weights[PATIENT, index[k]] * value[k]
            blind += weights[BLIND, index[k]] * value[k]
        odds = 0.0
        for member, opinion in enumerate((fast, patient, blind)):
            opinions[i, member] = min(max(opinion, -100.0), 100.0)
            odds += votes[member] * math.exp(opinions[i, member])
        margins[i] = math.log(odds)
    return margins, opinions
