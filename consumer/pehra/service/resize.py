"""Changing `kafka.partitions`, while Pehra is stopped.

Each inner stage is restored here, and finishes the input that waits for it. One transaction then writes all
of their state anew, so a resize that is killed has changed nothing that the old partitions depend on.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any, NamedTuple

from confluent_kafka import KafkaException
from confluent_kafka.admin import NewPartitions
from msgspec import structs

from pehra.errors import DamagedCache, PehraError
from pehra.features.recent_ids import RecentIds
from pehra.kafka.checkpoint import Checkpoint, checkpoint_key
from pehra.kafka.cluster import Cluster
from pehra.kafka.reader import Reader
from pehra.kafka.records import records_of
from pehra.kafka.start import Start
from pehra.messages import wire
from pehra.messages.questions import RESIZED, Answer
from pehra.monitor.monitor import Monitor
from pehra.service import manifest
from pehra.service.drain import INNER_TOPICS, Drain, SoleWriter
from pehra.service.learning import Learning
from pehra.service.scoring import Scoring
from pehra.settings import Settings
from pehra.stages import resizing
from pehra.stages.fold import Send, Stream
from pehra.stages.hops import READ_FROM, SAVED_IN
from pehra.stages.memory import Memory, Replayed, dealt_pages

_TIMEOUT_S = 120

log = logging.getLogger(__name__)


class Moved(NamedTuple):
    profiles: int
    cached_payments: int


def resize(settings: Settings, partitions: int) -> Moved | None:
    """None if there are that many already. The manifest, not the settings, says how many there are now."""
    cluster = Cluster(settings)
    if cluster.name(Stream.CHECKPOINTS) not in cluster.existing_topics():
        raise PehraError("Pehra has never run here, so just set kafka.partitions. Or else check --prefix.")
    writer = SoleWriter(cluster)
    if not (current := manifest.read(cluster)):
        raise PehraError("Pehra has never run here, so just set kafka.partitions.")
    if (before := int(current.fixed["kafka.partitions"])) == partitions:
        return None
    old, new = (_with_partitions(settings, count) for count in (before, partitions))
    old.prepare()
    _grow(new)
    try:
        return _move(old, new, writer)
    except DamagedCache:
        raise PehraError("A disk cache was damaged, and has been deleted. Run the resize again.") from None


def _move(old: Cluster, new: Cluster, writer: SoleWriter) -> Moved:
    with ExitStack() as stack:
        reader = stack.enter_context(old.reader("learn", hurried=True))
        scoring, learning = (service(old, Monitor(old.settings)) for service in (Scoring, Learning))
        scoring.catch_up(reader)
        stages = Drain(old, reader, writer, stack).inner_stages([*scoring.jobs, *learning.jobs])
        _refuse_loss([stage.memory for source in READ_FROM.values() for stage in stages[source]])
        moved = Moved(
            sum(len(stage.memory) for stage in stages[Stream.PAYMENTS]),
            sum(int(join.status()["cached_payments"]) for join in stages[Stream.LEDGER]),
        )
        log.info("Writing %d partitions", new.settings.kafka.partitions)
        writer.commit(records_of(new, send) for send in _new_layout(old, new, reader, stages))
    for cache in learning.state_dir.path.glob("ledger-*"):
        shutil.rmtree(cache)
    return moved


def _with_partitions(settings: Settings, count: int) -> Cluster:
    return Cluster(
        settings.model_copy(update={"kafka": settings.kafka.model_copy(update={"partitions": count})})
    )


def _grow(new: Cluster) -> None:
    """Kafka cannot take partitions away, but those beyond `kafka.partitions` are never used."""
    wanted, existing = new.settings.kafka.partitions, new.admin.list_topics(timeout=_TIMEOUT_S).topics
    names = [new.name(stream) for stream in (*INNER_TOPICS, *SAVED_IN.values())]
    narrow = [NewPartitions(name, wanted) for name in names if len(existing[name].partitions) < wanted]
    for name, answer in (new.admin.create_partitions(narrow) if narrow else {}).items():
        try:
            answer.result()
        except KafkaException as failure:
            raise PehraError(
                f"Cannot add partitions to {name} ({failure.args[0].str()}). That takes the right to Alter. "
                f"Or have these grown to {wanted} for you: {', '.join(each.topic for each in narrow)}."
            ) from None


def _refuse_loss(memories: list[Memory]) -> None:
    if any(memory.checkpoint().rounds.keys() - memory.trackers.keys() for memory in memories):
        raise PehraError(
            "The deployment holds an aggregate that these settings do not declare, and it would be lost. "
            "Give the scorers' --config. One that you have removed goes after a day of scoring."
        )
    if any(memory.status()["held_payments"] for memory in memories):
        raise PehraError("Some payments wait for others that are lost. Run a scorer for two minutes first.")


def _new_layout(old: Cluster, new: Cluster, reader: Reader, stages: dict[str, list[Any]]) -> Iterator[Send]:
    """All reading is done before the first send, since the open transaction would hold it up."""
    before, count = old.settings.kafka.partitions, new.settings.kafka.partitions
    ends = {source: [reader.bounds(new.name(source), p)[1] for p in range(count)] for source in INNER_TOPICS}
    saved = [send for stream in SAVED_IN.values() for send in _cleared(old, stream, reader, count)]
    recent_ids = resizing.recent_ids(stages[Stream.LEDGER], count)
    return chain(
        saved,
        (Send(Stream.PAYEES, page, p, page.key) for p, ids in enumerate(recent_ids) for page in ids.pages()),
        *(dealt_pages([stage.memory for stage in stages[source]], count) for source in READ_FROM.values()),
        resizing.thresholds(stages[Stream.PAYMENTS], count),
        resizing.ledger(stages[Stream.LEDGER], count),
        list(_restamped(old, reader, count)),
        _first_checkpoints(new, before, ends, recent_ids),
        manifest.resized(old, count, ends[Stream.LEDGER]),
        [Send(Stream.ANSWERS, Answer(count), key=RESIZED)],
    )


def _first_checkpoints(
    new: Cluster, before: int, ends: dict[Stream, list[int]], recent_ids: list[RecentIds]
) -> Iterator[Send]:
    """Each inner stage starts at the end of its topic. A partition that is left over has no checkpoint."""
    count = new.settings.kafka.partitions
    for source, offsets in ends.items():
        for p, offset in enumerate(offsets):
            state = resizing.payee_state(recent_ids[p], offset) if source == Stream.BY_PAYEE else b""
            checkpoint = Checkpoint(offset, state, partitions=count)
            yield Send(Stream.CHECKPOINTS, checkpoint, key=checkpoint_key(new, source, p))
        for p in range(count, before):
            yield Send(Stream.CHECKPOINTS, None, key=checkpoint_key(new, source, p))


def _restamped(old: Cluster, reader: Reader, count: int) -> Iterator[Send]:
    """Every checkpoint, with the new number of partitions. Those of the inner stages are replaced later."""
    routes = checkpoint_key(old, Stream.TRANSACTIONS, 0).removesuffix("0")
    for key, value in reader.latest(old.name(Stream.CHECKPOINTS)).items():
        if isinstance(at := wire.decode(value, Checkpoint | Start | manifest.Manifest), Checkpoint):
            routing = at.state and key.decode().startswith(routes)
            state = resizing.without_tickets(at.state) if routing else at.state
            yield Send(
                Stream.CHECKPOINTS, structs.replace(at, state=state, partitions=count), key=key.decode()
            )


def _cleared(old: Cluster, stream: Stream, reader: Reader, count: int) -> Iterator[Send]:
    """A tombstone for all that is saved, except that a warm start's note is copied to every new partition."""
    for partition in range(old.settings.kafka.partitions):
        values = reader.latest(old.name(stream), partition)
        replayed = values.pop(b"replayed", None)
        yield from (Send(stream, None, partition, key.decode()) for key in values)
        if replayed and partition == 0:
            yield from (Send(stream, wire.decode(replayed, Replayed), p, "replayed") for p in range(count))
