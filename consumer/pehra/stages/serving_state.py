"""All that a scorer is told from outside: the newest model, reputations, lists, rules and the like."""

from pehra.decisions.lists import Lists
from pehra.decisions.outlook import Outlooks
from pehra.decisions.rules import Rules
from pehra.features.reputation import Reputation
from pehra.messages.internal import Blocking, Model, Reputations
from pehra.model.basis import Basis
from pehra.model.committee import Committee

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
        self.committee = Committee.untrained(basis)

    def update(self, message: Update) -> None:
        match message:
            case Model():
                self.version, self.published_ms = message.version, message.published_ms
                self.committee, self.warm = Committee.of(self.basis, message), message.warm
            case Reputations():
                self.reputation.update(message.rows)
            case Blocking():
                self.blocking = message.on
