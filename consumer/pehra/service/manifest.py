"""The settings that stored state depends on. They are written at the first start, and must never change."""

import secrets
from itertools import chain

from msgspec import Struct

from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.messages import wire
from pehra.messages.currencies import DEFAULT_CURRENCY
from pehra.messages.hashing import Hasher
from pehra.service import keys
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
            "input.currency": settings.input.currency or DEFAULT_CURRENCY,
            "kafka.partitions": str(settings.kafka.partitions),
        }
        return cls(secrets.token_hex(8), fixed)


def agree(cluster: Cluster, founding: Settings | None = None) -> Manifest:
    """The deployment's manifest, written now if there is none. Refuses settings that differ from it."""
    theirs = read(cluster) or found(cluster, founding)
    checked_settings(cluster, theirs)
    return theirs


def checked_settings(cluster: Cluster, theirs: Manifest) -> Settings:
    """The settings, with the generated key as their `secret` if the manifest names one."""
    settings = cluster.settings
    if not settings.secret:
        settings = keys.keyed(settings, keys.find(cluster, theirs.fixed["secret"]))
    ours = Manifest.of(settings)
    for name, value in theirs.fixed.items():
        if ours.fixed.get(name) != value:
            change = "is not the one" if name == "secret" else f"is {ours.fixed.get(name)}, not {value},"
            raise PehraError(
                f"The setting {name} {change} with which these topics were written. "
                f"Put it back. {cluster.how_to_start_afresh}"
            )
    return settings


def found(cluster: Cluster, founding: Settings | None = None) -> Manifest:
    """Begin a deployment. With no `secret` it gets a generated key, or the one in `founding`."""
    settings = cluster.settings
    if not settings.secret:
        settings = founding or _with_live_key(cluster) or keys.with_new_key(settings)
        if settings.secret:
            keys.store(cluster, settings.secret)
    ours = Manifest.of(settings)
    # Several processes may start at once. The first manifest stands, so compaction must keep each.
    offset = publish(cluster, [Send(Stream.CHECKPOINTS, ours, key=_KEY + ours.deployment)])
    return (read(cluster) if offset else None) or ours


def _with_live_key(cluster: Cluster) -> Settings | None:
    """A shadow hashes as the live deployment does, so that either can import the other's model whole."""
    if (
        not cluster.settings.kafka.shadow
        or cluster.live.name(Stream.CHECKPOINTS) not in cluster.existing_topics()
    ):
        return None
    if not (live := read(cluster.live)):
        return None
    key = keys.find(cluster.live, live.fixed["secret"])
    return keys.keyed(cluster.settings, key) if key or live.fixed["secret"] == keys.UNKEYED else None


def read(cluster: Cluster) -> Manifest | None:
    topic = cluster.name(Stream.CHECKPOINTS)
    with cluster.reader("learn") as reader:
        records = chain.from_iterable(reader.read(topic))
        stored = next((r.value() for r in records if (r.key() or b"").startswith(_KEY.encode())), None)
    return wire.decode(stored, Manifest) if stored else None
