"""Tells a broken label feed from a wave of real fraud.

Both bring a flood of reports. But real fraud, even of a new kind, seldom scores in the lower half of all
payments, while a feed that reports everything, or inverts its labels, puts half of its reports there.

So suspicion is a running sum (CUSUM): a report on such an ordinary payment raises it, and any other report,
or a stretch of payments with none, lowers it. While it is middling, labels are parked.
"""

import numpy as np
from msgspec import Struct

from pehra.compiled import Array

APPLY, PARK, HOLD = range(3)

_ORDINARY, _OTHER = 2.0, -0.5
_PER_USUAL_GAP = -3.0
"""For as many payments as usually pass between two reports."""

_DOUBT, _CERTAINTY = 4.0, 24.0
_MEMORY_REPORTS = 2000


class Guard(Struct):
    suspicion: float = 0.0
    fate: int = APPLY
    """Of a label that comes now."""
    payments: int = 0
    """Since the last report."""
    usual_reports: float = 0.0
    usual_payments: float = 0.0

    def count(self, payments: int) -> None:
        self.payments += payments
        self._judge(self._cooled())

    def screen(self, reports: Array, ordinary: Array) -> tuple[int, Array]:
        """The fate of the labels that were parked before, and of each of these. `reports` marks the fraud."""
        fates = np.full(1 + len(reports), self.fate)
        parked_from = 0
        for i in (1 + reports.nonzero()[0]).tolist():
            was = self.fate
            self._hear(bool(ordinary[i - 1]))
            if self.fate != was:
                fates[parked_from if was == PARK else i :] = self.fate
                parked_from = i
        return int(fates[0]), fates[1:]

    def _hear(self, ordinary: bool) -> None:
        self.suspicion = min(max(self._cooled() + (_ORDINARY if ordinary else _OTHER), 0), _CERTAINTY)
        self._judge(self.suspicion)
        if self.fate != HOLD:
            keep = 1 - 1 / _MEMORY_REPORTS
            self.usual_reports = self.usual_reports * keep + 1
            self.usual_payments = self.usual_payments * keep + self.payments
        self.payments = 0

    def _cooled(self) -> float:
        gaps = self.payments * self.usual_reports / max(self.usual_payments, 1)
        return max(self.suspicion + _PER_USUAL_GAP * gaps, 0)

    def _judge(self, suspicion: float) -> None:
        if suspicion == _CERTAINTY or suspicion == 0:
            self.fate = HOLD if suspicion else APPLY
        elif suspicion > _DOUBT and self.fate == APPLY:
            self.fate = PARK
