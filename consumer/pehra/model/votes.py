"""Each member's vote, from the recent log loss of its opinions: the Hedge algorithm, with a least vote."""

import numpy as np
from msgspec import Struct, field

from pehra.compiled import Array, kernel
from pehra.model.committee import FAST, MEMBERS, unpack_opinions
from pehra.model.losses import summed_log_loss

_FRAUDS_TO_VOTE = 20
_PRIOR = np.array([0.6, 0.2, 0.2])
_FLOORS = np.array([0.02, 0.02, 0.1])
"""The blind member loses on every ordinary day. Its floor insures against a change of tactic."""

_RATE = 0.05
_MEMORY_FRAUDS = 500
_MOST_EXCESS = 5 / _RATE
"""However badly a member did, it can catch up within a few dozen frauds."""


class Hedge(Struct):
    excess_losses: Array = field(default_factory=lambda: np.zeros(len(MEMBERS)), name="behind")
    """Each member's recent log loss, less the best member's."""
    frauds: Array = field(default_factory=lambda: np.zeros(len(MEMBERS)))
    """How many each has learnt. Until the others have learnt a few, the fast one decides alone."""

    def votes(self) -> Array:
        return _votes(self.excess_losses, self.frauds)


@kernel
def _votes(excess: Array, frauds: Array) -> Array:
    voting = frauds >= _FRAUDS_TO_VOTE
    voting[FAST] = True
    earned, floors = voting * _PRIOR * np.exp(-_RATE * excess), voting * _FLOORS
    votes: Array = floors + (1 - floors.sum()) * earned / earned.sum()
    return votes


@kernel
def charge_losses(excess: Array, packed_opinions: Array, payments: float, frauds: float) -> None:
    """Charge each member the log loss of its opinion of one example."""
    keep = (1 - 1 / _MEMORY_FRAUDS) ** max(frauds, 0)
    for member, packed in enumerate(packed_opinions):
        loss = summed_log_loss(float(unpack_opinions(packed)), payments, frauds)
        excess[member] = keep * excess[member] + loss
    least = excess.min()
    for member in range(len(excess)):
        excess[member] = min(excess[member] - least, _MOST_EXCESS)
