"""A model as a file: a signature line, a checksum, then one `wire` message. Reading it runs no code."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import zstandard
from msgspec import Struct, field, structs
from xxhash import xxh3_64, xxh3_128, xxh3_128_digest

from pehra.compiled import Array
from pehra.errors import FormatError, PehraError
from pehra.features.crowd import Crowd
from pehra.features.tracker import Page
from pehra.messages import wire
from pehra.messages.hashing import Hasher
from pehra.messages.internal import CarriedOver
from pehra.model.versions import Snapshot
from pehra.settings import Settings

_SIGNATURE = b"Pehra model\n"
_CHECKSUM_BYTES = 16


class WarmStartState(Struct, frozen=True):
    """What a replay knows besides its model."""

    profiles: list[Array]
    """In pages, because one array in a message stops at 4 GiB."""
    budget: Array
    waiting: list[CarriedOver]
    """Only format 1 has these. It kept no payments but those that had not been learnt."""
    until_ms: int
    """How far the history goes, but for closing leaps in time, which may be wrong dates."""
    pages: list[Page] = []
    """Of every table but the payers' profiles."""
    cached: list[memoryview] = []
    """Blocks of payments, each compressed, since they cover a whole label window."""
    crowd: Crowd = field(default_factory=Crowd)

    def carried_over(self) -> Iterator[CarriedOver]:
        yield from self.waiting
        yield from (wire.decode(zstandard.decompress(block), CarriedOver) for block in self.cached)

    @property
    def payers(self) -> int:
        return sum(map(len, self.profiles))

    @property
    def digest(self) -> bytes:
        """Tells one history from another."""
        hasher = xxh3_64()
        for rows in (*self.profiles, *(block.rows for block in self.waiting)):
            hasher.update(rows.tobytes())
        hasher.update(b"".join(self.cached[-1:]))
        return hasher.digest()


class ModelFile(Struct, frozen=True, tag="model file"):
    fingerprint: str
    """Of the secret. Under another, no payer would find its profile or its reputation."""
    timezone: str
    snapshot: Snapshot
    warm_start: WarmStartState | None = field(name="past")
    """Only a replay saves this."""
    currency: str = ""
    """Empty in format 1, which knew of none."""

    @classmethod
    def of(
        cls, settings: Settings, snapshot: Snapshot, warm_start: WarmStartState | None = None
    ) -> "ModelFile":
        fingerprint, currency = Hasher(settings.secret).fingerprint, settings.input.reporting_currency
        return cls(fingerprint, str(settings.timezone), snapshot, warm_start, currency)

    def check_fits(self, settings: Settings) -> None:
        if self.currency not in ("", ours := settings.input.reporting_currency):
            raise PehraError(
                f"The model was made from amounts in {self.currency}, and this deployment's are in {ours}. "
                "Set input.currency alike in both."
            )
        if self.fingerprint != Hasher(settings.secret).fingerprint:
            raise PehraError(
                "The model was made under another secret, so it would know no payer or payee here. "
                "Make it again with this deployment's setting `secret`."
            )
        if self.timezone != str(settings.timezone):
            raise PehraError(
                f"The model counts hours in {self.timezone}, and this deployment in {settings.timezone}. "
                "Make it again with this deployment's setting `timezone`."
            )


def write_model(path: Path, model: ModelFile, more_cached: Iterable[bytes] = ()) -> None:
    """A write that fails leaves an earlier file as it was. Only its owner can read the new one.

    `more_cached` are further blocks for the warm start's `cached`, of which only one is in memory at a time.
    """
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".pehra-") as folder:
            draft = Path(folder) / "model"
            draft.touch(0o600)
            with draft.open("r+b") as file:
                file.seek(body_at := len(_SIGNATURE) + _CHECKSUM_BYTES)
                _write_body(file, model, more_cached)
                file.seek(body_at)
                checksum = hashlib.file_digest(file, xxh3_128).digest()
                file.seek(0)
                file.write(_SIGNATURE + checksum)
            draft.replace(path)
    except OSError as error:
        raise PehraError(f"Cannot write the model to {path}: {error.strerror}.") from None


def _write_body(file: BinaryIO, model: ModelFile, more_cached: Iterable[bytes]) -> None:
    if state := model.warm_start:
        outline = structs.replace(model, warm_start=structs.replace(state, cached=wire.STREAMED))
        wire.write(file, outline, chain(state.cached, more_cached))
    else:
        file.write(wire.encode(model))


def read_model(path: Path) -> ModelFile:
    try:
        with path.open("rb", buffering=0) as file:  # a buffer would copy the whole body once more
            if file.read(len(_SIGNATURE)) != _SIGNATURE:
                raise FormatError(
                    f"{path} is not a Pehra model. `pehra model export` and `replay --save-model` write one."
                )
            checksum, body = file.read(_CHECKSUM_BYTES), file.read()
    except OSError as error:
        raise PehraError(f"Cannot read the model {path}: {error.strerror}.") from None
    if checksum != xxh3_128_digest(body):
        raise FormatError(f"{path} is damaged or cut short: its checksum is wrong. Copy or export it again.")
    try:
        model: ModelFile = wire.decode(body, ModelFile)
    except FormatError as error:
        raise FormatError(f"Cannot read the model {path}. {error}") from None
    return model
