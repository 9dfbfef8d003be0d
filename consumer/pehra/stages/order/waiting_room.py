"""Holds a payment back while an earlier one of the same key may still be on its way.

Most payments have no such forerunner, and go straight through even while a PAYEE partition is down. Who
goes when depends on the input log alone, so a restore finds the same payments waiting.
"""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from msgspec import Struct

from pehra.arrays import joined
from pehra.compiled import Array, Record, inlined, kernel
from pehra.messages.events import PAYMENT, Payments
from pehra.stages.order.tickets import ticket_name
from pehra.units import MINUTE_MS

MOST_AHEAD = 65_536
"""A payment is no longer waited for once a number so much higher has come."""

PATIENCE_MS = MINUTE_MS
"""A payment is also given up on once its queue has stood still this long, as Kafka may have dropped it."""

_NOBODY = Payments(np.zeros(0, PAYMENT), [], {})

GIVE_UP = _NOBODY
"""A stage writes this empty block to its own input when its patience ends, so that a redo sees it too."""

_ARRIVAL = np.dtype(
    [
        ("queue", "<i8"),
        ("number", "<i8"),
        ("after", "<i8"),
        ("offset", "<i8"),  # it came at this input offset, or later
        ("behind", "<i4"),  # 1 + the place of the next arrival that waits for the same number
        ("served", "?"),
    ]
)
_SEAT = np.dtype([("come", "?"), ("waiter", "<i4")])
"""For one number: whether it has come, and 1 + the place of an arrival that waits for it."""


class RoomState(Struct, frozen=True):
    """Enough to rebuild the room as it was, from the input."""

    reread_from: int
    next_numbers: dict[int, int]


class WaitingRoom:
    def __init__(self, by: str, state: RoomState | None = None) -> None:
        self._name = ticket_name(by)
        self._next = {0: 0} | (state.next_numbers if state else {})
        """The lowest number that has not come, for each queue. Payments with no ticket are in queue 0."""
        self._early = np.zeros(0, _ARRIVAL)
        """The tickets that have come before their number was next."""
        self._waiting = _NOBODY
        """The payments that are held back, in the order of their tickets in `_early`."""
        self._stuck_ms: dict[tuple[int, int], int] = {}

    def __len__(self) -> int:
        return len(self._waiting)

    def serve(self, messages: Sequence[Payments], offsets: Sequence[int]) -> tuple[Payments, Array]:
        """The payments that can go on now, each with the offset of the message that let it."""
        served = []
        for any_rows, run in groupby(zip(messages, offsets, strict=True), lambda pair: len(pair[0]) > 0):
            blocks, at = zip(*run, strict=True)
            if any_rows:
                served.append(self._admit(Payments.join(blocks), np.repeat(at, list(map(len, blocks)))))
            else:
                served.append(self._give_up(at[0]))
        return Payments.join([payments for payments, _ in served]), joined([at for _, at in served])

    def _admit(self, payments: Payments, offsets: Array) -> tuple[Payments, Array]:
        if self._name not in payments.recalled:
            return payments, offsets
        arrivals = joined([self._early, _arrivals(payments.recalled[self._name], offsets)])
        queues = np.union1d(list(self._next), arrivals["queue"])
        next_numbers = np.array([self._next.get(queue, 0) for queue in queues.tolist()])
        unserved = (~arrivals["served"]).cumsum() - 1
        order, offsets = _serve(arrivals, queues.searchsorted(arrivals["queue"]), next_numbers)
        self._next = dict(zip(queues.tolist(), next_numbers.tolist(), strict=True))
        early = arrivals["number"] >= next_numbers[queues.searchsorted(arrivals["queue"])]
        self._early = arrivals[early | ~arrivals["served"]]
        present = Payments.join([self._waiting, payments]) if len(self._waiting) else payments
        self._waiting = _NOBODY if arrivals["served"].all() else present.take(unserved[~arrivals["served"]])
        return present.take(unserved[order]), offsets

    def _give_up(self, offset: int) -> tuple[Payments, Array]:
        for queue, number in self._early[["queue", "number"]].tolist():
            self._next[queue] = max(self._next[queue], number + 1)
        payments = self._waiting.take(self._early["number"][~self._early["served"]].argsort(kind="stable"))
        self._early, self._waiting = self._early[:0], _NOBODY
        return payments, np.full(len(payments), offset)

    def out_of_patience(self, now_ms: int) -> bool:
        """Whether it is time to send GIVE_UP. It says so once for each PATIENCE_MS."""
        gaps = {(queue, self._next[queue]) for queue in np.unique(self._early["queue"]).tolist()}
        self._stuck_ms = {gap: self._stuck_ms.get(gap, now_ms) for gap in gaps}
        if ended := now_ms - min(self._stuck_ms.values(), default=now_ms) > PATIENCE_MS:
            self._stuck_ms = {}
        return ended

    def state(self, offset: int) -> RoomState:
        """For the room as it is now, with the input read up to `offset`."""
        return RoomState(int(self._early["offset"].min(initial=offset)), self._next.copy())


@kernel
def _arrivals(tickets: Array, offsets: Array) -> Array:
    arrivals = np.zeros(len(tickets), _ARRIVAL)
    for i, ticket in enumerate(tickets):
        arrivals[i].offset, arrivals[i].number, arrivals[i].after = offsets[i], -1, -1
        if not np.isnan(ticket.queue):
            arrivals[i].queue = ticket.queue
            arrivals[i].number, arrivals[i].after = ticket.number, ticket.after
    return arrivals


@kernel
def _serve(arrivals: Array, queues: Array, next_numbers: Array) -> tuple[Array, Array]:
    """Take the arrivals one at a time. Each is served as soon as all the numbers up to its `after` have come.

    Each queue has a ring of seats for the numbers from its next on. A number that lies beyond the ring pushes
    out the oldest, which are given up on. Returns which arrivals were served, in order, and at what offsets.
    """
    width = min(max((arrivals["number"] - next_numbers[queues]).max() + 1, 1), MOST_AHEAD)
    rings = np.zeros((len(next_numbers), width), _SEAT)
    order, offsets, count = np.empty(len(arrivals), np.int64), np.empty(len(arrivals), np.int64), 0
    for i, arrival in enumerate(arrivals):
        ring, upcoming, before = rings[queues[i]], next_numbers[queues[i]], count
        for overdue in range(upcoming, min(arrival.number - width + 1, upcoming + width)):
            count = _serve_waiters(arrivals, ring[overdue % width], order, count)
        upcoming = max(upcoming, arrival.number - width + 1)
        if arrival.after >= upcoming:
            seat = ring[arrival.after % width]
            arrival.behind, seat.waiter = seat.waiter, i + 1
        elif not arrival.served:
            arrival.served, order[count], count = True, i, count + 1
        if arrival.number >= upcoming:
            ring[arrival.number % width].come = True
        while ring[upcoming % width].come:
            count, upcoming = _serve_waiters(arrivals, ring[upcoming % width], order, count), upcoming + 1
        next_numbers[queues[i]], offsets[before:count] = upcoming, arrival.offset
    return order[:count], offsets[:count]


@inlined
def _serve_waiters(arrivals: Array, seat: Record, order: Array, count: int) -> int:
    """Serve all who wait for this seat's number, and free the seat. Returns the new length of `order`."""
    while seat.waiter:
        arrival = arrivals[seat.waiter - 1]
        arrival.served, order[count], count = True, seat.waiter - 1, count + 1
        seat.waiter = arrival.behind
    seat.come = False
    return count
