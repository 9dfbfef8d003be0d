"""Where a generated key is kept: in a topic apart from the data, and in a file beside a saved model."""

import secrets
from pathlib import Path

from msgspec import Struct
from pydantic import SecretStr

from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.messages import wire
from pehra.messages.hashing import Hasher
from pehra.settings import Settings, read_secret
from pehra.stages.fold import Send, Stream

UNKEYED = Hasher(None).fingerprint
"""The fingerprint of a deployment that hashes without a key."""


class GeneratedKey(Struct, frozen=True, tag="key"):
    text: str


def keyed(settings: Settings, key: str | None) -> Settings:
    return settings.model_copy(update={"secret": SecretStr(key) if key else None})


def with_new_key(settings: Settings) -> Settings:
    return keyed(settings, secrets.token_urlsafe(32))


def store(cluster: Cluster, key: SecretStr) -> None:
    """Several processes may start at once and each store a key. The manifest names the one that counts."""
    publish(cluster, [Send(Stream.SECRET, GeneratedKey(key.get_secret_value()), key=Hasher(key).fingerprint)])


def find(cluster: Cluster, fingerprint: str) -> str | None:
    if fingerprint == UNKEYED or (topic := cluster.name(Stream.SECRET)) not in cluster.existing_topics():
        return None
    with cluster.reader("learn") as reader:
        stored = reader.latest(topic).get(fingerprint.encode())
    return wire.decode(stored, GeneratedKey).text if stored else None


def key_file(model: Path) -> Path:
    return model.with_name(f"{model.name}.key")


def read_beside(model: Path, settings: Settings) -> Settings | None:
    """The settings with the key that lies beside a model file, if one does."""
    if not key_file(model).exists():
        return None
    key = read_secret(key_file(model)).get_secret_value()
    return keyed(settings, None if key == UNKEYED else key)


def write_beside(model: Path, settings: Settings) -> None:
    """Write the key next to a model file, readable only by its owner."""
    path = key_file(model)
    try:
        path.touch(0o600)
        path.chmod(0o600)
        path.write_text(f"{settings.secret.get_secret_value() if settings.secret else UNKEYED}\n")
    except OSError as error:
        raise PehraError(f"Cannot write the key to {path}: {error.strerror}.") from None
