"""Where reading begins in a partition that has no checkpoint yet."""

import logging
from collections.abc import Mapping

from msgspec import Struct

from pehra.kafka.checkpoint import checkpoint_key
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.messages import wire
from pehra.stages.fold import Send, Stream

log = logging.getLogger(__name__)


class Start(Struct, frozen=True, tag="start"):
    """`--from` as an offset for each partition, so that all processes agree, and a new one is read whole."""

    offsets: list[int]


def skip_history(cluster: Cluster, service: str, source: str, from_ms: int) -> None:
    """Begin the user's topic at this time, unless it has been begun."""
    topic, key = cluster.name(source), checkpoint_key(cluster, source, "start")
    with cluster.reader(service) as reader:
        stored = reader.latest(cluster.name(Stream.CHECKPOINTS))
        if any(name.startswith(key.removesuffix("start").encode()) for name in stored):
            log.info("Ignoring --from: Pehra has a place in %s already", topic)
            return
        offsets = [reader.offset_at(topic, number, from_ms) for number in range(reader.partitions(topic))]
    publish(cluster, [Send(Stream.CHECKPOINTS, Start(offsets), key=key)])


def skipped(cluster: Cluster, source: str, partition: int, stored: Mapping[bytes, bytes]) -> int:
    """The offset before which `--from` left this partition unread."""
    start = stored.get(checkpoint_key(cluster, source, "start").encode())
    offsets: list[int] = wire.decode(start, Start).offsets if start else []
    return offsets[partition] if partition < len(offsets) else 0
