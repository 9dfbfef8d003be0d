"""The settings that stored state depends on. They are written at the first start, and anew by a resize."""

import secrets
from collections.abc import Callable
from itertools import chain
from typing import TypeVar
from zoneinfo import ZoneInfo

from msgspec import Struct
from pydantic import BaseModel

from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.messages import wire
from pehra.messages.hashing import Hasher
from pehra.service import keys
from pehra.settings import Settings
from pehra.stages.fold import Send, Stream

_KEY = "manifest/"

_Model = TypeVar("_Model", bound=BaseModel)


class Manifest(Struct, frozen=True, tag="manifest"):
    deployment: str
    """Random. It tells this deployment's disk caches from those of an earlier one with the same names."""
    fixed: dict[str, str]
    """The value of each setting that may not change, by its name."""
    ledger_starts: list[int] = []
    """After a resize, each ledger partition's records before this offset are for the old partitions."""

    @classmethod
    def of(cls, settings: Settings) -> "Manifest":
        fixed = {
            "secret": Hasher(settings.secret).fingerprint,
            "timezone": str(settings.timezone),
            "input.amount_unit": settings.input.amount_unit,
            "input.currency": settings.input.reporting_currency,
            "kafka.partitions": str(settings.kafka.partitions),
        }
        return cls(secrets.token_hex(8), fixed)


def agree(cluster: Cluster, key_from: Settings | None = None) -> Manifest:
    """The deployment's manifest, written now if there is none. Refuses settings that differ from it."""
    theirs = read(cluster) or create(cluster, key_from)
    checked_settings(cluster, theirs)
    return theirs


def with_secret(cluster: Cluster) -> Settings:
    """The settings for any command that hashes an address: `secret` is the user's, or the generated key.

    It stays empty only in a deployment that began without a key.
    """
    return checked_settings(cluster, read(cluster) or create(cluster))


def completed(cluster: Cluster) -> Settings:
    """The settings, with the deployment's own value for each fixed one that was not given.

    A command that is run with no `--config` would otherwise read and show times in the default zone.
    The number of partitions is always the deployment's, or a command would miss some or wait for too many.
    """
    settings, began = cluster.settings, cluster.name(Stream.CHECKPOINTS) in cluster.existing_topics()
    if not (theirs := read(cluster) if began else None):
        return settings
    fixed = theirs.fixed

    def adopt(section: _Model, prefix: str, **readers: Callable[[str], object]) -> _Model:
        wanted = (name for name in readers if prefix + name in fixed and name not in section.model_fields_set)
        return section.model_copy(update={name: readers[name](fixed[prefix + name]) for name in wanted})

    sections = {
        "kafka": settings.kafka.model_copy(update={"partitions": int(fixed["kafka.partitions"])}),
        "input": adopt(settings.input, "input.", amount_unit=str, currency=str),
    }
    return adopt(settings, "", timezone=ZoneInfo).model_copy(update=sections)


def checked_settings(cluster: Cluster, theirs: Manifest) -> Settings:
    """The settings, with the generated key as their `secret` if the manifest names one."""
    settings = cluster.settings
    if not settings.secret:
        settings = keys.keyed(settings, keys.find(cluster, theirs.fixed["secret"]))
    ours = Manifest.of(settings)
    for name, value in theirs.fixed.items():
        if ours.fixed.get(name) != value:
            if name == "kafka.partitions":
                raise cluster.other_partitions(int(value))
            change = "is not the one" if name == "secret" else f"is {ours.fixed.get(name)}, not {value},"
            raise PehraError(
                f"The setting {name} {change} with which these topics were written. "
                f"Put it back. {cluster.how_to_start_afresh}"
            )
    return settings


def create(cluster: Cluster, key_from: Settings | None = None) -> Manifest:
    """Begin a deployment. With no `secret` it gets a generated key, or the one in `key_from`."""
    settings = cluster.settings
    if not settings.secret:
        settings = key_from or _with_live_key(cluster) or keys.with_new_key(settings)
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


def resized(cluster: Cluster, partitions: int, ledger_starts: list[int]) -> list[Send]:
    """The records that replace the manifest in a resize. A new `deployment` makes every disk cache stale."""
    earlier = _manifests(cluster)
    fixed = next(iter(earlier.values())).fixed | {"kafka.partitions": str(partitions)}
    ours = Manifest(secrets.token_hex(8), fixed, ledger_starts)
    gone = [Send(Stream.CHECKPOINTS, None, key=key) for key in earlier]
    return [*gone, Send(Stream.CHECKPOINTS, ours, key=_KEY + ours.deployment)]


def read(cluster: Cluster) -> Manifest | None:
    return next(iter(_manifests(cluster).values()), None)


def _manifests(cluster: Cluster) -> dict[str, Manifest]:
    """The stored manifests, oldest first. It waits for open transactions only if it finds none without."""
    topic, stored = cluster.name(Stream.CHECKPOINTS), {}
    with cluster.reader("learn") as reader:
        for stop in (reader.committed_end(topic, 0), None):
            for record in chain.from_iterable(reader.read(topic, stop=stop)):
                if (key := record.key() or b"").startswith(_KEY.encode()):
                    stored[key.decode()] = record.value()
            if any(stored.values()):
                break
    return {key: wire.decode(value, Manifest) for key, value in stored.items() if value}
