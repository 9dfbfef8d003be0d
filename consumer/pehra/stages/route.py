"""ROUTE: parse the user's messages and deal them out by Pehra's own keys, so that the user's never matter."""

from collections.abc import Sequence

import numpy as np

from pehra.arrays import shards
from pehra.messages import wire
from pehra.messages.events import Labels
from pehra.messages.incoming import Parser
from pehra.messages.internal import LabelProgress
from pehra.messages.timekeeper import Timekeeper
from pehra.stages.fold import BLOCK_ROWS, Incoming, Message, Outcome, Position, Send, Stage, Stream, Turn
from pehra.stages.hops import forward


class _Route(Stage[Message]):
    """Its only state is the time of its partition."""

    def __init__(self, parser: Parser, partitions: int) -> None:
        self._parser, self._partitions = parser, partitions
        self._timekeeper = Timekeeper()

    def checkpoint(self) -> bytes:
        return wire.encode(self._timekeeper)

    def resume(self, checkpoint: bytes) -> None:
        self._timekeeper = wire.decode(checkpoint, Timekeeper)


class RoutePayments(_Route[Incoming]):
    def step(self, messages: Sequence[Incoming], turn: Turn) -> Outcome:
        outcome = Outcome()
        for batch in messages:
            payments, outcome.rejections = self._parser.payments(batch.values, batch.arrived_ms)
            self._timekeeper.stamp(payments.rows)
            outcome.sends += forward(payments, "payee", self._partitions)
        return outcome


class RouteLabels(Stage[Incoming | Position]):
    """Also tells every ledger partition how far the labels have come, so that none is taken for silence."""

    def __init__(self, parser: Parser, partitions: int, source: int) -> None:
        self._parser, self._partitions, self._source = parser, partitions, source
        self._reached_ms = 0

    def step(self, messages: Sequence[Incoming | Position], turn: Turn) -> Outcome:
        outcome = Outcome()
        for message in messages:
            if isinstance(message, Incoming):
                labels, outcome.rejections = self._parser.labels(message.values, message.arrived_ms)
                outcome.sends += self._deal(labels)
            else:
                mark = LabelProgress(
                    self._source, message.partitions, self._reached_ms, message.caught_up, turn.now_ms
                )
                outcome.sends += [Send(Stream.LEDGER, mark, p) for p in range(self._partitions)]
        return outcome

    def _deal(self, labels: Labels) -> list[Send]:
        if len(labels.rows) >= 8:  # enough for a quantile that a wrong date or two cannot move
            self._reached_ms = int(np.quantile(labels.rows["time_ms"], 0.25))
        return [
            Send(Stream.LEDGER, Labels(labels.rows.take(which)), partition)
            for partition, which in shards(labels.rows["id"][:, 0], self._partitions, BLOCK_ROWS)
        ]
