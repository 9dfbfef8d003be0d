"""Tells a broken label feed from real fraud, by volume.

A feed that is inverted or reports everything sends about as many reports as there are payments. So labels
are parked while reports outnumber what the payments can explain. A day's batch of true reports does that too,
but only for a moment, and the payments that it names lie thinly among the others.
"""

import math
from collections.abc import Callable
from enum import Enum, auto

import numpy as np
from msgspec import Struct, field

from pehra.arrays import joined
from pehra.compiled import Array, kernel
from pehra.labels.waiting import PENDING
from pehra.messages.events import FRAUD
from pehra.units import MINUTE_MS

_FEW_REPORTS = 5  # so many raise no doubt
_MANY_REPORTS = 32  # it takes so many to prove a feed broken
_REMEMBERED_REPORTS = 2000  # the usual share of reports is an average over about this many
_LEAST_ALLOWED_SHARE = 0.2
_BUSY_SHARE = 0.05  # of the traffic, from which a payee counts as busy
_RECENT_MS = 30 * MINUTE_MS
_EXPECTED_MARGIN = math.log(0.1 / 0.9)  # a report on a score of 0.1 or more is no surprise


class Fate(Enum):
    APPLY, PARK, HOLD = auto(), auto(), auto()


class Guard(Struct):
    excess: float = 0.0
    """Reports beyond what the payments that came with them could explain."""
    broken: bool = False
    parked: int = 0
    """Reports that are part of `excess` already, and that `judge` will be given again."""
    payments: int = 0
    now_ms: int = 0
    """The count of payments, and the time, when labels were last judged."""
    doubt_payments: int = 0
    """How many payments have come while labels were parked."""
    recent_payments: float = 0.0
    """A decayed count, of about the last half hour."""
    usual_reports: float = 0.0
    usual_payments: float = 0.0
    """The ratio of these two is the share of payments that is usually reported."""
    last_passed: Array = field(default_factory=lambda: np.zeros(0, PENDING))
    """The unexpected reports that were applied as the excess began to rise. They may be a flood's first."""

    def judge(self, reported: Array, all_payments: int, now_ms: int, idle: bool) -> Fate:
        """The fate of all new and parked labels. `reported` has the serials of the reports that count.

        While the stream is `idle` no payment will come to end a doubt, so only dense reports stay parked.
        """
        payments = self._advance(all_payments, now_ms)
        allowed = self._allowed_share()
        # With this cap, the payments of about half an hour pay off the excess of any one batch.
        most_excess = allowed * self.recent_payments + _MANY_REPORTS
        new_reports = max(len(reported) - self.parked, 0)
        self.excess = min(max(self.excess + new_reports - allowed * payments, 0.0), most_excess)
        dense = len(reported) > _FEW_REPORTS and _density(reported) > allowed
        in_doubt = self.excess > _FEW_REPORTS and (dense or not idle)
        self.doubt_payments = self.doubt_payments + payments if in_doubt and self.parked else 0
        sustained = allowed * self.doubt_payments > 2 * most_excess
        proved = len(reported) >= _MANY_REPORTS and (dense or sustained)
        self.broken = proved or (self.broken and self.excess > 0)
        self.parked = len(reported) if in_doubt and not self.broken else 0
        if self.broken or in_doubt:
            return Fate.HOLD if self.broken else Fate.PARK
        self._note_usual(len(reported))
        return Fate.APPLY

    def note_passed(self, unexpected: Array) -> None:
        """These PENDING rows have just been judged fit to apply."""
        earlier = self.last_passed if self.excess else self.last_passed[:0]
        self.last_passed = joined([earlier, unexpected])[-2 * _MANY_REPORTS :]

    def take_back(self) -> Array:
        """The reports that got through before the feed was found to be broken."""
        reports, self.last_passed = self.last_passed, self.last_passed[:0]
        return reports

    def _allowed_share(self) -> float:
        """The geometric mean of the share of payments that is usually reported, and all of them."""
        return max(math.sqrt((self.usual_reports + 1) / (self.usual_payments + 1)), _LEAST_ALLOWED_SHARE)

    def _note_usual(self, reports: int) -> None:
        keep = math.exp(-reports / _REMEMBERED_REPORTS)
        self.usual_reports = self.usual_reports * keep + reports
        self.usual_payments *= keep

    def _advance(self, all_payments: int, now_ms: int) -> int:
        """Returns how many payments have come since the last labels."""
        payments, elapsed_ms = max(all_payments - self.payments, 0), max(now_ms - self.now_ms, 0)
        self.payments, self.now_ms, self.usual_payments = all_payments, now_ms, self.usual_payments + payments
        self.recent_payments = self.recent_payments * math.exp(-elapsed_ms / _RECENT_MS) + payments
        if elapsed_ms > _RECENT_MS and not self.parked:  # A flood has no such gap, so these began none.
            self.last_passed = self.last_passed[:0]
        return payments


@kernel
def unexpected_parties(payments: Array, known: Array) -> Array:
    """The payer and payee of each reported payment, or zeros for a repeat or one that the model expected."""
    parties = np.zeros((len(payments), 2), np.uint64)
    for i, payment in enumerate(payments):
        if known[i].label != FRAUD and payment.warm and payment.margin < np.float32(_EXPECTED_MARGIN):
            parties[i, 0], parties[i, 1] = payment.payer, payment.payee
    return parties


def independent(parties: Array, find_busy_payees: Callable[[], set[int]]) -> list[int]:
    """The places of the reports that count. Many on one victim or one scam say nothing of the feed.

    A payee that usually takes a large part of the traffic is no scam, so each report on it counts.
    """
    first_of_payer: dict[int, tuple[int, int]] = {}
    for place, (payer, payee) in enumerate(parties.tolist()):
        first_of_payer.setdefault(payer, (place, payee))
    first_of_payee = {payee: place for place, payee in reversed(first_of_payer.values())}
    busy = find_busy_payees() if len(first_of_payee) < len(first_of_payer) else set()
    return [at for at, payee in first_of_payer.values() if payee in busy or first_of_payee[payee] == at]


def busy_payees(payees: Array) -> set[int]:
    """Those that take a large part of these payments."""
    ordered, reach = np.sort(payees), math.ceil(_BUSY_SHARE * len(payees)) - 1
    return set(ordered[reach:][ordered[reach:] == ordered[: len(ordered) - reach]].tolist())


def _density(serials: Array) -> float:
    """The reported share of the payments that lie among the middle half of these."""
    middle = np.sort(serials)[len(serials) // 4 : -(len(serials) // 4)]
    return float((len(middle) - 1) / (middle[-1] - middle[0]))
