"""Reading what a deployment has committed, from outside it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pehra.errors import FormatError, PehraError
from pehra.features.reputation import Reputation
from pehra.kafka.checkpoint import Checkpoint, checkpoint_key
from pehra.kafka.cluster import Cluster
from pehra.kafka.reader import Reader
from pehra.messages import wire
from pehra.messages.internal import Reputations
from pehra.model.learner import LearnerState
from pehra.model.versions import Part, Snapshot, assemble
from pehra.service import decoding
from pehra.stages.commands import Inbox, Sent
from pehra.stages.fold import Stream
from pehra.stages.memory import Replayed
from pehra.stages.train import TrainCheckpoint

NO_MODEL = "There is no model yet. `pehra learn` makes one once a payment has a label, or has waited for one."


class Checkpoints:
    """Every task's latest checkpoint. `refresh` reads newer ones, so nothing else may use the reader."""

    def __init__(self, cluster: Cluster, reader: Reader) -> None:
        self._cluster, self._reader = cluster, reader
        topic = cluster.name(Stream.CHECKPOINTS)
        end = reader.committed_end(topic, 0)
        self.latest = reader.latest(topic)
        reader.follow(topic, end)

    def refresh(self, timeout_s: float) -> None:
        for record in self._reader.more(timeout_s):
            self.latest[record.key() or b""] = record.value() or b""

    def of(self, source: Stream, partition: int = 0) -> Checkpoint | None:
        stored = self.latest.get(checkpoint_key(self._cluster, source, partition).encode())
        return wire.decode(stored, Checkpoint) if stored else None

    def any_of(self, source: Stream) -> bool:
        return any(self.of(source, partition) for partition in range(self._cluster.topics[source].partitions))

    @property
    def trainer(self) -> TrainCheckpoint:
        stored = self.of(Stream.EXAMPLES)
        return wire.decode(stored.state, TrainCheckpoint) if stored else TrainCheckpoint()


def trainer_checkpoint(cluster: Cluster) -> TrainCheckpoint:
    with cluster.reader("learn") as reader:
        return Checkpoints(cluster, reader).trainer


def inbox(cluster: Cluster, trainer: TrainCheckpoint) -> Inbox:
    """The commands that are queued for the trainer."""
    queued = Inbox()
    with cluster.reader("learn") as reader:
        for batch in reader.read(cluster.name(Stream.CONTROL), start=trainer.next_command):
            for record in batch:
                with suppress(FormatError):  # The trainer skips an unreadable command too.
                    queued.receive(record.offset() or 0, wire.decode(record.value() or b"", Sent))
    return queued


def reputations(cluster: Cluster) -> Reputations:
    table = Reputation()
    with cluster.reader("learn") as reader:
        for update in reputation_updates(cluster, reader):
            table.update(update.rows)
    return Reputations(table.rows())


def reputation_updates(cluster: Cluster, reader: Reader) -> Iterator[Reputations]:
    for batch in reader.read(cluster.name(Stream.MODEL)):
        for update in decoding.model_updates(batch):
            if isinstance(update, FormatError):
                raise update
            if isinstance(update, Reputations):
                yield update


def snapshot(cluster: Cluster, number: int | None = None) -> Snapshot:
    """A version from the history, or by default the model as it is now."""
    if number is None:
        if not (learner := _latest(cluster, Stream.TRAINER, lambda key: key == b"learner", LearnerState)):
            raise PehraError(NO_MODEL)
        return Snapshot(learner[0], reputations(cluster).rows)
    parts = _latest(cluster, Stream.VERSIONS, lambda key: key.startswith(b"%d/" % number), Part)
    if not parts or len(parts) < parts[0].count:
        raise PehraError(f"Version {number} is not kept. `pehra model list` shows those that are.")
    return assemble(parts)


def replayed(cluster: Cluster) -> Replayed | None:
    """The history that an import has loaded, if any."""
    return next(iter(_latest(cluster, Stream.PROFILES, lambda key: key == b"replayed", Replayed)), None)


def _latest(cluster: Cluster, stream: Stream, wanted: Callable[[bytes], bool], expected: Any) -> list[Any]:
    """Only the wanted keys are held: the history can be many times larger than one version."""
    with cluster.reader("learn") as reader:
        batches = reader.read(cluster.name(stream))
        values = {r.key(): r.value() for batch in batches for r in batch if wanted(r.key() or b"")}
    return [wire.decode(value, expected) for value in values.values() if value]
