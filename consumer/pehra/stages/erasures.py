"""The addresses that the trainer has erased, for as long as their past could reach it again.

A report on an old payment, or a rollback, would otherwise bring an erased reputation back.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pehra.compiled import Array
from pehra.index import Index
from pehra.stages.fold import Send, Stream

_ROLES = ("payer", "payee")


class Erased(Struct, frozen=True, tag="erased"):
    address: int
    version: int
    """The first model without it. A payment that an earlier model scored came before the erasure."""
    at_ms: int


class Erasures:
    def __init__(self) -> None:
        self._erased: dict[int, Erased] = {}
        self._versions = Index()

    @property
    def addresses(self) -> Array:
        return np.array(list(self._erased), np.uint64)

    def add(self, erased: Erased) -> Send:
        self._erased[erased.address] = erased
        self._versions.put(np.array([erased.address], np.uint64), np.array([erased.version]))
        return Send(Stream.TRAINER, erased, key=f"erased/{erased.address}")

    def blank(self, payments: Array) -> None:
        """Take the erased addresses out of those of these SCORED rows that came before the erasure."""
        for role in _ROLES if self._erased else ():
            payments[role][payments["model"] < self._versions.find(payments[role].copy())] = 0

    def expire(self, before_ms: int, oldest_version: int) -> Iterator[Send]:
        """Forget the erasures themselves, once no cached payment and no kept version is older."""
        for address, erased in list(self._erased.items()):
            if erased.at_ms < before_ms and erased.version <= oldest_version:
                del self._erased[address]
                self._versions.remove(np.array([address], np.uint64))
                yield Send(Stream.TRAINER, None, key=f"erased/{address}")
