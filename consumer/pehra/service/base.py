"""What the scoring and the learning service have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar

from confluent_kafka import Message

from pehra.kafka.cluster import Cluster
from pehra.kafka.contract import Pace
from pehra.kafka.job import Job, Key
from pehra.kafka.reader import Reader
from pehra.messages import wire
from pehra.model.basis import Basis
from pehra.monitor.monitor import Monitor
from pehra.service import manifest
from pehra.stages.fold import Stage, Stream
from pehra.storage.state_dir import StateDir


class Service(ABC):
    name: ClassVar[str]
    broadcast: ClassVar[Stream]
    """A topic that every process of the service reads whole."""
    users_topics: ClassVar[tuple[str, ...]]
    """The settings under [topics] that it uses."""
    usual_pace: Pace
    jobs: list[Job]

    def __init__(self, cluster: Cluster, monitor: Monitor) -> None:
        self.cluster, self.monitor = cluster, monitor
        self.state_dir = StateDir(cluster.settings.state_dir, cluster.group(self.name))
        self.basis = Basis(cluster.settings.signals, cluster.settings.aggregates)
        # The manifest fixes some settings for good, so it is written only once the checks above have passed.
        self._manifest = manifest.read(cluster) or manifest.create(cluster)
        self.settings = manifest.checked_settings(cluster, self._manifest)
        self._partitions = self.settings.kafka.partitions

    @property
    def shared_settings(self) -> dict[str, str]:
        return {f"topics.{name}": str(getattr(self.settings.topics, name)) for name in self.users_topics}

    @property
    def pace(self) -> Pace:
        return self.usual_pace

    def catch_up(self, reader: Reader) -> None:
        """Read the broadcast up to now, without waiting for a writer that died in a transaction."""
        topic = self.cluster.name(self.broadcast)
        end = reader.committed_end(topic, 0)
        for batch in reader.read(topic, stop=end):
            self.listen(batch)
        reader.follow(topic, end)

    @abstractmethod
    def listen(self, batch: Sequence[Message]) -> None:
        """Take in what has come on the broadcast topic. It is called in every turn."""

    @abstractmethod
    def chores(self) -> None:
        """Runs about once a second."""

    def tidy(self, owned: Collection[Key]) -> None:  # noqa: B027
        """Runs with the chores, but only while all that this process owns is restored."""

    def show(self, stage: Stage[Any]) -> None:  # noqa: B027
        """Runs with the chores for each stage, to give the monitor what does not fit in its status."""

    def _saved(self, stream: Stream, expected: Any, reader: Reader, partition: int) -> Iterator[Any]:
        values = reader.latest(self.cluster.name(stream), partition)
        while values:
            yield wire.decode(values.popitem()[1], expected)
