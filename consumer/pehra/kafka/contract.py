"""What the runner needs of the service that it drives, and of whoever watches it."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from confluent_kafka import Message

from pehra.kafka.cluster import Cluster
from pehra.kafka.job import Job, Key
from pehra.kafka.reader import Reader
from pehra.stages.fold import Outcome, Stage
from pehra.storage.state_dir import StateDir


class Pace(NamedTuple):
    turn_ms: int
    """The time between turns. Longer turns cost less for each payment, and make it wait longer."""
    turn_records: int = 10_000
    """So many records start a turn at once."""
    marks_ms: int = 1000
    """How often a stage that `watches_end` is told whether it has caught up."""
    chores_ms: int = 1000
    """How often idle stages are stepped, metrics are updated and the service does its chores."""


class Observer(Protocol):
    """Counts and logs what the runner reports."""

    def committed(self, stage: str, messages: Sequence[Any], outcome: Outcome, now_ms: int) -> None: ...

    def status(self, stage: str, partition: int, status: Mapping[str, float]) -> None: ...

    def released(self, stage: str, partition: int) -> None:
        """The partition is no longer this process's, so its status must not be shown."""

    def beat(self, service: str, ready: bool) -> None:
        """The runner is still turning. It is ready if all of its partitions are restored."""

    def transaction(self, outcome: str) -> None: ...

    def lost(self, topic: str, partition: int, wanted: int, first: int) -> None:
        """Kafka dropped the records from offset `wanted` up to `first` before they were read."""

    def replaced(self, topic: str, partition: int) -> None:
        """The topic was deleted and made again, or cut short."""


class Runnable(Protocol):
    """A set of jobs that one consumer group shares. `service/base.py` describes the methods."""

    name: ClassVar[str]
    cluster: Cluster
    state_dir: StateDir
    jobs: list[Job]

    @property
    def shared_settings(self) -> Mapping[str, str]:
        """Those in which the group's members must agree, or they would split the deployment."""

    @property
    def pace(self) -> Pace: ...

    @property
    def monitor(self) -> Observer: ...

    def catch_up(self, reader: Reader) -> None: ...

    def listen(self, batch: Sequence[Message]) -> None: ...

    def chores(self) -> None: ...

    def tidy(self, owned: Collection[Key]) -> None: ...

    def show(self, stage: Stage[Any]) -> None: ...
