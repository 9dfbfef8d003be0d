"""The model as it is served: three logistic regressions, whose odds are averaged by their votes.

The fast member learns soonest and forgets on drift. The patient one learns only once most reports would
have come. The blind one sees only the features that no fraud tactic changes, such as a payee's age, so it
still recognises a mule account when a gang changes its amounts or hours.
"""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from pehra.compiled import Array, inlined, kernel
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
        """The mean input to each weight, over recent payments."""

    @classmethod
    def untrained(cls, basis: Basis) -> Self:
        return cls(basis, first_weights(basis), np.eye(_MEMBER_COUNT)[FAST], np.zeros(basis.size))

    @classmethod
    def of(cls, basis: Basis, model: Model) -> Self:
        weights = adopt_members(basis, model.layout, model.weights, first_weights(basis))
        return cls(basis, weights, np.array(model.votes), basis.adopt_weights(model.layout, model.exposure))

    def consult(self, codes: Array) -> tuple[Array, Array]:
        """Each payment's margin, and each member's own margin for it, which is that member's opinion."""
        return _consult(self.basis.terms, self.weights, self.votes, codes)

    def margins(self, codes: Array) -> Array:
        return self.consult(codes)[0]

    def explain(self, codes: Array) -> tuple[Array, Array]:
        """A base for each payment, and how far each feature moves its margin from that.

        A member's shares count by its part in the payment's odds. The base is what the same members
        would say of a typical payment.
        """
        margins, opinions = self.consult(codes)
        above = opinions - margins[:, None]  # so `parts` is each member's part of the odds, and adds up to 1
        parts, typical = self.votes * np.exp(above), self._typical_shares
        base = np.einsum("im,im->i", parts, self.weights[:, BIAS] + typical.sum(axis=1) - above)
        return base, self.basis.shares(self.weights, parts, codes) - np.einsum("im,mf->if", parts, typical)

    @cached_property
    def _typical_shares(self) -> Array:
        return self.basis.mean_shares(self.weights, self.exposure)


def first_weights(basis: Basis) -> Array:
    weights = np.zeros((_MEMBER_COUNT, basis.size))
    weights[:, BIAS], weights[:BLIND, basis.fixed_indexes] = FIRST_BIAS, basis.fixed_values
    return weights


def adopt_members(basis: Basis, layout: Mapping[str, int], stored: Array, fresh: Array) -> Array:
    """Write stored numbers over `fresh` ones, which have a row for each member. Fixed weights stay.

    Format 1 had one model, which the two members that see everything inherit.
    """
    members = fresh if stored.ndim == 2 else fresh[:BLIND]
    fixed = members.take(basis.fixed_indexes, axis=1)
    members[:] = basis.adopt_weights(layout, stored)
    members[:, basis.fixed_indexes] = fixed
    return fresh


@inlined
def pack_opinions(margins: Any) -> Any:
    """Members' margins in a byte each, since they are cached with every payment."""
    return np.minimum(np.maximum(np.rint(margins * _STEPS_A_LOGIT), -127), 127)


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
