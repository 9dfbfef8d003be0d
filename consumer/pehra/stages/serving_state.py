"""All that a scorer is told from outside: the newest model, reputations, lists and the blocking switch."""

import numpy as np

from pehra.decisions.lists import Lists
from pehra.features.reputation import Reputation
from pehra.messages.internal import Blocking, Model, Reputations
from pehra.model.basis import Basis
from pehra.model.learner import first_weights

Update = Model | Reputations | Blocking


class ServingState:
    """Shared by every SCORE partition of a process."""

    def __init__(self, basis: Basis) -> None:
        self.basis = basis
        self.reputation = Reputation()
        self.lists = Lists()
        self.blocking = True
        self.version = 0
        self.published_ms = 0
        self.warm = False
        self.weights = first_weights(basis).value
        self.exposure = np.zeros(basis.size)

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
