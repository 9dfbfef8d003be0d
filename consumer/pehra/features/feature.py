"""What a feature is, and what its formula can see of a payment."""

from collections.abc import Callable
from typing import NamedTuple

from pehra.compiled import Array, Record
from pehra.features.scales import Scale
from pehra.messages.events import Payments


class Seen(NamedTuple):
    """What was known when one payment arrived."""

    payment: Record
    """A PAYMENT, from `messages/events.py`."""
    rupees: float
    hour: float
    """The local time of day, from 0 to 24."""
    payer: Record
    """The payer's PROFILE, from `payer.py`, without this payment."""
    minutes_known: float
    """For how long the payer has known the payee."""
    payee: Record
    """A PAYEE_VIEW, from `payee.py`. Every field is NaN if the payment did not pass through that stage."""
    crowd: Record
    """A CROWD_VIEW, from `crowd.py`."""
    standings: tuple[Record, Record, Record]
    """The STANDING, from `standing.py`, of the payer, the payee and the device. It is NaN with no report."""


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
    subject: str = ""
    """Features with one subject tell an analyst much the same, so an alert names only one of them."""
    column: Callable[[Payments], Array | float] | None = None
    """Reads its values for a whole batch."""
    show: Callable[[float], float | str] = float
    """A value as `pehra explain` lists it."""
