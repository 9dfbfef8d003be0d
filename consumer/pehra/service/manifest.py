"""The settings that stored state depends on. They are written at the first start, and must never change."""

import secrets
from itertools import chain

from msgspec import Struct, structs

from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.messages import wire
from pehra.messages.hashing import Hasher
from pehra.settings import Settings
from pehra.stages.fold import Send, Stream

_KEY = "manifest/"


class Manifest(Struct, frozen=True, tag="manifest"):
    deployment: str
    """Random. It tells this deployment's disk caches from those of an earlier one with the same names."""
    fixed: dict[str, str]

    @classmethod
    def of(cls, settings: Settings) -> "Manifest":
        fixed = {
            "secret": Hasher(settings.secret).fingerprint,
            "timezone": str(settings.timezone),
            "input.amount_unit": settings.input.amount_unit,
            "kafka.partitions": str(settings.kafka.partitions),
        }
        return cls(secrets.token_hex(8), fixed)


def agree(cluster: Cluster) -> Manifest:
    """The deployment's manifest, written now if there is none. Refuses settings that differ from it."""
    ours = Manifest.of(cluster.settings)
    if (theirs := _read(cluster)) is None:
        # Several processes may start at once. The first manifest stands, so compaction must keep each.
        offset = publish(cluster, [Send(Stream.CHECKPOINTS, ours, key=_KEY + ours.deployment)])
        theirs = (_read(cluster) if offset else None) or ours
    for name, value in theirs.fixed.items():
        if ours.fixed.get(name) != value:
            change = "is not the one" if name == "secret" else f"is {ours.fixed.get(name)}, not {value},"
            raise PehraError(
                f"The setting {name} {change} with which these topics were written. "
                f"Put it back. {cluster.how_to_start_afresh}"
            )
    return structs.replace(ours, deployment=theirs.deployment)


def _read(cluster: Cluster) -> Manifest | None:
    topic = cluster.name(Stream.CHECKPOINTS)
    with cluster.reader("learn") as reader:
        records = chain.from_iterable(reader.read(topic))
        stored = next((r.value() for r in records if (r.key() or b"").startswith(_KEY.encode())), None)
    return wire.decode(stored, Manifest) if stored else None
