"""Exactly once between hops, with no transaction.

ROUTE, PAYEE and DEVICE are functions of their input, so after a crash they send the same rows again. Each row
carries its sender and its position in that sender's output, and the next hop takes only rising positions.
"""

import numpy as np

from pehra.compiled import Array, kernel
from pehra.messages.events import Payments

_ORIGIN = np.dtype([("sender", "<f8"), ("position", "<f8")])
"""In floats, like all that travels in `Payments.recalled`."""

_NAME = "origin"


def stamp_origin(payments: Payments, sender: int, positions: Array) -> None:
    origins = payments.recalled[_NAME] = np.empty(len(payments), _ORIGIN)
    origins["sender"], origins["position"] = sender, positions


class ResendFilter:
    def __init__(self, highest: dict[int, int] | None = None) -> None:
        self._senders = np.array([*(highest or {})], float)
        self._highest = np.array([*(highest or {}).values()], float)

    @property
    def highest(self) -> dict[int, int]:
        """The highest position that has come from each sender."""
        return dict(zip(map(int, self._senders.tolist()), map(int, self._highest.tolist()), strict=True))

    def new_rows(self, payments: Payments) -> Payments:
        """Rows with no origin are kept: they were written in a transaction, by an earlier release."""
        if (origins := payments.recalled.get(_NAME)) is None:
            return payments
        new, self._senders, self._highest = _find_new(origins, self._senders, self._highest)
        return payments if len(new) == len(payments) else payments.take(new)


@kernel
def _find_new(origins: Array, senders: Array, highest: Array) -> tuple[Array, Array, Array]:
    new, count, at = np.empty(len(origins), np.int64), 0, 0
    for i, origin in enumerate(origins):
        if at == len(senders) or senders[at] != origin.sender:
            at = 0
            while at < len(senders) and senders[at] != origin.sender:
                at += 1
            if at == len(senders):
                senders, highest = np.append(senders, origin.sender), np.append(highest, -1.0)
        if origin.position > highest[at]:
            highest[at], new[count], count = origin.position, i, count + 1
    return new[:count], senders, highest
