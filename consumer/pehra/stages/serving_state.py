"""All that a scorer is told from outside: the newest model, reputations, lists, rules and the like."""

import numpy as np

from pehra.compiled import Array
from pehra.decisions.lists import Lists
from pehra.decisions.outlook import Outlooks
from pehra.decisions.rules import Rules
from pehra.features.reputation import Reputation
from pehra.messages.internal import Blocking, Model, Reputations
from pehra.model.basis import BIAS, Basis
from pehra.model.learner import first_weights

Update = Model | Reputations | Blocking


class ServingState:
    """Shared by every SCORE partition of a process."""

    def __init__(self, basis: Basis, partitions: int = 1) -> None:
        self.basis = basis
        self.reputation = Reputation()
        self.lists = Lists()
        self.rules = Rules()
        self.outlooks = Outlooks(partitions)
        self.blocking = True
        self.version = 0
        self.published_ms = 0
        self.warm = False
        self.weights = first_weights(basis).value
        self.exposure = np.zeros(basis.size)

    def margins(self, codes: Array) -> Array:
        return self.basis.margins(self.weights, codes)

    def explain(self, codes: Array) -> tuple[float, Array]:
        """The logit of a typical payment, and how far each feature moves each of these payments from it."""
        typical = self.basis.mean_shares(self.weights, self.exposure)
        return float(self.weights[BIAS] + typical.sum()), self.basis.shares(self.weights, codes) - typical

    def update(self, message: Update) -> None:
        match message:
            case Model():
                self.version, self.published_ms, self.warm = (
                    message.version,
                    message.published_ms,
                    message.warm,
                )
                self.weights = self.basis.adopt_weights(message.layout, message.weights)
                self.exposure = self.basis.adopt_weights(message.layout, message.exposure)
            case Reputations():
                self.reputation.update(message.rows)
            case Blocking():
                self.blocking = message.on
