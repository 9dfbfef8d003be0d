"""What every stage is: state and a batch go in, an outcome comes out.

A stage knows nothing of Kafka, Prometheus or the wall clock. A runner feeds it and delivers what it sends.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Generic, NamedTuple, TypeVar

from msgspec import Struct

from pehra.messages.incoming import Rejection

Message = TypeVar("Message")

BLOCK_ROWS = 2048
"""The most rows in one message, which keeps it under Kafka's default limit of 1 MB."""


class Stream(StrEnum):
    """The topics, by their role."""

    TRANSACTIONS = "transactions"
    LABELS = "labels"
    SCORES = "scores"
    LIVE_SCORES = "live_scores"
    """Only a shadow reads it."""
    DEAD_LETTERS = "dead_letters"
    BY_PAYEE = "by-payee"
    PAYEES = "payees"
    BY_DEVICE = "by-device"
    DEVICES = "devices"
    PAYMENTS = "payments"
    PROFILES = "profiles"
    LEDGER = "ledger"
    EXAMPLES = "examples"
    MODEL = "model"
    TRAINER = "trainer"
    VERSIONS = "versions"
    OUTLOOKS = "outlooks"
    CONTROL = "control"
    ANSWERS = "answers"
    CHECKPOINTS = "checkpoints"
    SECRET = "secret"


BY_KEY = -2
"""In place of a partition: each row of the message goes to the partition of its key. See `dealing.py`."""


class Send(NamedTuple):
    stream: Stream
    message: Struct | None
    """None deletes the key."""
    partition: int = 0
    key: str | None = None


class Turn(NamedTuple):
    """What the runner knows, and a stage cannot."""

    now_ms: int
    offset: int = 0
    """The input offset that follows this batch."""
    sender: int = 0
    """Names this partition of the stage to the next hop, whichever process runs it. 0 in memory."""


class Incoming(NamedTuple):
    """The records of one batch, as they came."""

    values: list[bytes | None]
    arrived_ms: list[int]
    backlog: bool = False
    offsets: Sequence[int] = ()


class Position(NamedTuple):
    """The runner's word on whether a partition has been read to its end."""

    caught_up: bool
    partitions: int


Count = tuple[str, str]
"""What is counted, and its outcome: ("labels", "reversed")."""


@dataclass
class Outcome:
    sends: list[Send] = field(default_factory=list)
    counts: Counter[Count] = field(default_factory=Counter)
    rejections: Sequence[Rejection] = ()


class Stage(ABC, Generic[Message]):
    """One partition's worth of a stage. One with no state needs only `step`.

    State survives in three ways. What is small goes into every `checkpoint`. What is large is written by
    `save`, a part at a time, and comes back through `load`. What is not saved yet is rebuilt by `redo`,
    from the input itself.
    """

    @abstractmethod
    def step(self, messages: Sequence[Message], turn: Turn) -> Outcome: ...

    def status(self) -> dict[str, float]:
        """Sizes and flags worth watching."""
        return {}

    def save(self, turn: Turn) -> list[Send]:
        """State to commit along with the step that has just run."""
        return []

    def checkpoint(self) -> bytes:
        return b""

    def committed(self) -> None:
        """All that was sent so far is durable."""

    def load(self, saved: Any) -> None:
        """Take back one message that was saved."""

    def redo_from(self, checkpoint: bytes) -> int | None:
        """The input offset from which `redo` must run, once all is loaded."""
        return None

    def redo(self, messages: Sequence[Message], offsets: Sequence[int]) -> None:
        """Go over committed input again, for its effect on state alone."""

    def resume(self, checkpoint: bytes) -> None:
        """The last call of a restore."""

    def close(self) -> None:
        """The partition has gone to another process."""
