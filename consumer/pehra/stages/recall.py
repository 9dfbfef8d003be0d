"""PAYEE and DEVICE: add each payment to what is remembered of that party, and pass it on with the answer.

The output is a function of the input log alone, so every payee is counted across all payers' partitions.
"""

from collections.abc import Sequence

from msgspec import Struct, structs

from pehra.messages import wire
from pehra.messages.events import Payments
from pehra.messages.stream_time import StreamTime
from pehra.stages.fold import Outcome, Send, Stage, Turn
from pehra.stages.hops import onward
from pehra.stages.memory import HopMessage, Memory, MemoryCheckpoint, Remembered


class RecallCheckpoint(Struct, frozen=True):
    memory: MemoryCheckpoint
    time: StreamTime


class Recall(Stage[HopMessage]):
    def __init__(self, memory: Memory, partitions: int = 1) -> None:
        self.memory, self._partitions = memory, partitions
        self._time = StreamTime()

    def step(self, messages: Sequence[HopMessage], turn: Turn) -> Outcome:
        outcome = Outcome()
        for payments in self.memory.receive(messages):
            outcome.sends += onward(self.recall(payments), self.memory.by, self._partitions)
        return outcome

    def recall(self, payments: Payments) -> Payments:
        self._time.follow(payments.rows)
        return structs.replace(payments, recalled=payments.recalled | self.memory.observe(payments))

    def status(self) -> dict[str, float]:
        return self.memory.status()

    def save(self, turn: Turn) -> list[Send]:
        return self.memory.save(turn, self._time.settled_ms)

    def checkpoint(self) -> bytes:
        return wire.encode(RecallCheckpoint(self.memory.checkpoint(), self._time))

    def load(self, saved: Remembered) -> None:
        self.memory.load(saved)

    def redo_from(self, checkpoint: bytes) -> int | None:
        return self.memory.redo_from(wire.decode(checkpoint, RecallCheckpoint).memory)

    def redo(self, messages: Sequence[HopMessage], offsets: Sequence[int]) -> None:
        self.memory.redo(messages, offsets)

    def resume(self, checkpoint: bytes) -> None:
        self._time = wire.decode(checkpoint, RecallCheckpoint).time
