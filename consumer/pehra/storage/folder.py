"""The folder of one ledger partition's cache. It may lag Kafka, never leads it, and can be deleted."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from msgspec import Struct
from xxhash import xxh3_64_digest

from pehra.errors import DamagedCache, FormatError, PehraError
from pehra.messages import wire

VERSION = 2


class CacheFolder:
    """Holds the segments, the casebook, and one snapshot that says how much of the ledger they cover."""

    def __init__(self, path: Path, deployment: str) -> None:
        self.path, self.deployment, self.snapshot_path = path, deployment, path / "snapshot"
        self.casebook_path = path / "casebook"
        with self.guarded():
            path.mkdir(mode=0o700, parents=True, exist_ok=True)

    @classmethod
    def temporary(cls) -> Self:
        """A folder that lasts as long as this object does."""
        folder = cls(Path(tempfile.mkdtemp(prefix="pehra-cache-")), "temporary")
        weakref.finalize(folder, shutil.rmtree, folder.path, ignore_errors=True)
        return folder

    def read(self, expected: Any) -> Any:
        """The snapshot, or None if there is none yet."""
        if not self.snapshot_path.exists():
            return None
        data = self.snapshot_path.read_bytes()
        if data[:8] != xxh3_64_digest(data[8:]):
            raise DamagedCache("has a damaged snapshot")
        version, deployment, body = data[8:].split(b" ", 2)
        if int(version) > VERSION:
            raise FormatError(
                f"A newer Pehra wrote the cache in {self.path}. Upgrade this one, or delete the folder."
            )
        if deployment != self.deployment.encode():
            raise DamagedCache("belongs to other topics")
        return wire.decode(body, expected)

    def write(self, snapshot: Struct) -> None:
        data, draft = f"{VERSION} {self.deployment} ".encode() + wire.encode(snapshot), self.path / "draft"
        with draft.open("wb") as file:
            file.writelines([xxh3_64_digest(data), data])
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.snapshot_path)
        # The segments change next, and after a power cut they must not be newer than the snapshot.
        folder = os.open(self.path, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Delete the folder if what happens in here shows it to be damaged, so that it is rebuilt."""
        try:
            yield
        except (DamagedCache, FileNotFoundError) as damage:
            why = damage if isinstance(damage, DamagedCache) else "has lost some of its files"
            shutil.rmtree(self.path, ignore_errors=True)
            if self.path.exists():
                raise PehraError(
                    f"The disk cache {self.path} {why}, and cannot be deleted. Delete it by hand."
                ) from None
            raise DamagedCache(f"The disk cache {self.path} {why}; rebuilding it from the ledger.") from None
        except OSError as error:
            raise PehraError(
                f"Cannot use the disk cache {self.path}: {error}. Mend that and restart."
            ) from None
