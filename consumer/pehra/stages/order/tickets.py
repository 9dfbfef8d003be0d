"""Numbers the payments that one ROUTE partition sends towards each partition of a later stage."""

import numpy as np
from msgspec import Struct

from pehra.compiled import Array, kernel

TICKET = np.dtype(
    [
        ("queue", "<f8"),  # tells this ROUTE partition's numbers from all others; NaN for no ticket
        ("number", "<f8"),
        ("after", "<f8"),  # no earlier payment of the same key has a higher number than this
    ]
)
"""In floats, like all that travels in `Payments.recalled`."""

_REMEMBERED_KEYS = 16_384
_QUEUE_BITS = 48


def ticket_name(by: str) -> str:
    return f"ticket/{by}"


class Issued(Struct):
    """All that a dispenser must keep through a restart."""

    queue: int
    counts: Array
    """For each partition."""


class Dispenser:
    def __init__(self, partitions: int, issued: Issued | None = None) -> None:
        fits = issued is not None and len(issued.counts) == partitions
        self.issued = issued if issued and fits else Issued(0, np.zeros(partitions, np.int64))
        self._latest = np.repeat(self.issued.counts[:, None] - 1, _REMEMBERED_KEYS // partitions, axis=1)
        """The last number issued to the keys of each cell, for each partition.

        A key that shares a cell, or predates a restart, may wait needlessly, but keeps its order.
        """

    def issue(self, payments: Array, by: str) -> Array:
        """A ticket for each payment that has this key."""
        if len(payments) and not self.issued.queue:
            # Any number will do that no other dispenser has, and that a redo would choose again.
            first = payments[0]
            self.issued.queue = (int(first["id"][0]) ^ int(first["arrived_ms"])) % 2**_QUEUE_BITS or 1
        tickets = np.full(len(payments), np.nan, TICKET)
        _issue(self.issued.queue, self.issued.counts, self._latest, payments[by].copy(), tickets)
        return tickets


@kernel
def _issue(queue: int, counts: Array, latest: Array, keys: Array, tickets: Array) -> None:
    for i, key in enumerate(keys):
        if key:
            partition = key % np.uint64(len(counts))
            cell = (key >> np.uint64(20)) % np.uint64(latest.shape[1])
            tickets[i].queue, tickets[i].number = queue, counts[partition]
            tickets[i].after, latest[partition, cell] = latest[partition, cell], counts[partition]
            counts[partition] += 1
