"""ROUTE: parse the user's messages and deal them out by Pehra's own keys, so that the user's never matter."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct, structs

from pehra.compiled import Array
from pehra.messages import wire
from pehra.messages.incoming import Parser
from pehra.messages.internal import LabelProgress
from pehra.messages.timekeeper import Timekeeper
from pehra.stages.dealing import to_ledger
from pehra.stages.fold import Incoming, Message, Outcome, Position, Send, Stage, Stream, Turn
from pehra.stages.hops import forward
from pehra.stages.order.resends import stamp_origin
from pehra.stages.order.tickets import Dispenser, Issued, ticket_name


class _Route(Stage[Message]):
    """It keeps the time of its partition."""

    def __init__(self, parser: Parser, partitions: int) -> None:
        self._parser, self._partitions = parser, partitions
        self._timekeeper = Timekeeper()

    def checkpoint(self) -> bytes:
        return wire.encode(self._timekeeper)

    def resume(self, checkpoint: bytes) -> None:
        self._timekeeper = wire.decode(checkpoint, Timekeeper)


class RouteCheckpoint(Struct, frozen=True):
    timekeeper: Timekeeper
    issued: dict[str, Issued]


class RoutePayments(_Route[Incoming]):
    def __init__(self, parser: Parser, partitions: int, hops: Sequence[str]) -> None:
        super().__init__(parser, partitions)
        self._first_hop, self._dispensers = hops[0], {by: Dispenser(partitions) for by in hops[1:]}

    def step(self, messages: Sequence[Incoming], turn: Turn) -> Outcome:
        outcome = Outcome()
        for batch in messages:
            payments, places, outcome.rejections = self._parser.placed_payments(batch.values, outcome.counts)
            payments.rows["arrived_ms"] = np.take(batch.arrived_ms, places)
            stamp_origin(payments, turn.sender, np.take(batch.offsets, places))
            self._timekeeper.stamp(payments.rows)
            payments.rows["backlog"] = batch.backlog
            for by, dispenser in self._dispensers.items():
                payments.recalled[ticket_name(by)] = dispenser.issue(payments.rows, by)
            outcome.sends += forward(payments, self._first_hop)
        return outcome

    def checkpoint(self) -> bytes:
        issued = {by: dispenser.issued for by, dispenser in self._dispensers.items()}
        return wire.encode(RouteCheckpoint(self._timekeeper, issued))

    def resume(self, checkpoint: bytes) -> None:
        saved: RouteCheckpoint = wire.decode(checkpoint, RouteCheckpoint)
        self._timekeeper = saved.timekeeper
        self._dispensers = {by: Dispenser(self._partitions, saved.issued.get(by)) for by in self._dispensers}


class RouteLabels(_Route[Incoming | Position]):
    """Also tells every ledger partition how far the labels have come, so that none is taken for silence."""

    def __init__(self, parser: Parser, partitions: int, mark: Callable[[], LabelProgress]) -> None:
        """`mark` gives what a progress mark says of the deployment. This adds what it knows of its input."""
        super().__init__(parser, partitions)
        self._mark = mark

    def step(self, messages: Sequence[Incoming | Position], turn: Turn) -> Outcome:
        outcome = Outcome()
        for message in messages:
            if isinstance(message, Incoming):
                labels, outcome.rejections = self._parser.labels(
                    message.values, message.arrived_ms, outcome.counts
                )
                outcome.sends += self._deal(labels.rows)
            else:
                mark = structs.replace(
                    self._mark(),
                    sources=message.partitions,
                    reached_ms=self._timekeeper.settled_ms,
                    caught_up=message.caught_up,
                    written_ms=turn.now_ms,
                )
                outcome.sends += [Send(Stream.LEDGER, mark, p) for p in range(self._partitions)]
        return outcome

    def _deal(self, rows: Array) -> list[Send]:
        timed = rows["time_ms"].nonzero()[0]
        stamps = self._timekeeper.judge(rows["time_ms"][timed], rows["arrived_ms"][timed])
        rows["time_ms"][timed] = stamps["time_ms"]
        return to_ledger(rows, self._partitions)
