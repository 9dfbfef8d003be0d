"""Why a payment scored as it did."""

import math

import numpy as np

from pehra.compiled import Array
from pehra.features.scales import MISSING
from pehra.messages.outgoing import Reason
from pehra.model.basis import BIAS, Basis

_MOST = 3


def explain(basis: Basis, weights: Array, exposure: Array, codes: Array) -> tuple[float, Array]:
    """The logit of a typical payment, and how far each feature moves each of these payments from it."""
    typical = basis.mean_shares(weights, exposure)
    return float(weights[BIAS] + typical.sum()), basis.shares(weights, codes) - typical


def top_reasons(basis: Basis, shares: Array, values: Array, codes: Array) -> list[Reason]:
    """The features that raised one payment's score the most."""
    raised = np.where(codes != MISSING, shares, -math.inf)
    return [
        Reason(basis.names[f], basis.features[f].say(values[f]), float(shares[f]))
        for f in raised.argsort()[: -_MOST - 1 : -1].tolist()
        if raised[f] > 0
    ]
