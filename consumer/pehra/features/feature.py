"""What a feature is, and what its formula can see of a payment."""

from collections.abc import Callable
from typing import NamedTuple

from pehra.compiled import Array, Record
from pehra.features.scales import Scale
from pehra.messages.events import Payments


class Seen(NamedTuple):
    """What was known when one payment arrived."""

    payment: Record
    """A PAYMENT."""
    rupees: float
    hour: float
    """The local time of day, from 0 to 24."""
    payer: Record
    """The payer's PROFILE, without this payment."""
    minutes_known: float
    """For how long the payer has known the payee."""
    payee: Record
    """A PAYEE_VIEW. Every field is NaN if the payment did not pass through the PAYEE stage."""
    crowd: Record
    """A CROWD_VIEW."""
    standings: tuple[Record, Record, Record]
    """The STANDING of the payer, the payee and the device."""


Formula = Callable[[Seen], float]


class Feature(NamedTuple):
    name: str
    scale: Scale
    say: Callable[[float], str]
    """Puts a value in plain words, for the reasons of an alert."""
    formula: Formula | None
    """None for a signal or an aggregate, which has a `column` instead."""
    knots: tuple[int, ...] = (24,)
    """The points of the curve that the model fits to it. Several counts give coarse and fine curves."""
    tactic_free: bool = False
    """Whether it would look the same if a gang changed its tactic. The blind member sees only these."""
    fixed_weights: tuple[float, ...] = ()
    """One for each knot, if its effect follows from theory and is not learnt."""
    column: Callable[[Payments], Array | float] | None = None
    """Reads its values for a whole batch."""
