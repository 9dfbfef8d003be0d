"""PAYEE and DEVICE: add each payment to what is remembered of that party, and pass it on with the answer.

Which payments go on, and in what order, must depend on the input alone; `order/resends.py` relies on it.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from pehra.messages import wire
from pehra.messages.events import Payments
from pehra.messages.stream_time import StreamTime
from pehra.stages.fold import Outcome, Send, Stage, Turn
from pehra.stages.hops import onward
from pehra.stages.memory import HopMessage, Memory, MemoryCheckpoint, Remembered
from pehra.stages.order.resends import stamp_origin


class RecallCheckpoint(Struct, frozen=True):
    memory: MemoryCheckpoint
    time: StreamTime
    passed: int = 0


class Recall(Stage[HopMessage]):
    def __init__(self, memory: Memory) -> None:
        self.memory, self._time = memory, StreamTime()
        self._passed = 0
        """How many payments it has ever passed on. A redo must give each payment the same position."""

    def step(self, messages: Sequence[HopMessage], turn: Turn) -> Outcome:
        outcome = Outcome()
        for payments in self.memory.receive(messages):
            recalled = self.recall(payments)
            stamp_origin(recalled, turn.sender, np.arange(self._passed, self._passed + len(recalled)))
            self._passed += len(recalled)
            outcome.sends += onward(recalled, self.memory.by)
        return outcome

    def recall(self, payments: Payments) -> Payments:
        self._time.follow(payments.rows)
        return structs.replace(payments, recalled=payments.recalled | self.memory.observe(payments))

    def status(self) -> dict[str, float]:
        return self.memory.status()

    def save(self, turn: Turn) -> list[Send]:
        return self.memory.save(turn, self._time.settled_ms)

    def checkpoint(self) -> bytes:
        return wire.encode(RecallCheckpoint(self.memory.checkpoint(), self._time, self._passed))

    def load(self, saved: Remembered) -> None:
        self.memory.load(saved)

    def redo_from(self, checkpoint: bytes) -> int | None:
        return self.memory.redo_from(wire.decode(checkpoint, RecallCheckpoint).memory)

    def redo(self, messages: Sequence[HopMessage], offsets: Sequence[int]) -> None:
        self.memory.redo(messages, offsets)

    def resume(self, checkpoint: bytes) -> None:
        saved: RecallCheckpoint = wire.decode(checkpoint, RecallCheckpoint)
        self._time, self._passed = saved.time, saved.passed
