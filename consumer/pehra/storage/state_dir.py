"""A process's own folder. Replicas on one machine each take the first that is free."""

import fcntl
import itertools
import os
import secrets
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pehra.errors import PehraError

MIN_FREE_BYTES = 256 * 2**20
_IDLE_CACHE_S = 24 * 3600
"""A partition often comes back, as after a rolling restart, and its cache then only has to catch up."""


class StateDir:
    """Its random `identity` is part of the transactional id, which a restart keeps and no replica shares."""

    def __init__(self, state_dir: Path, name: str) -> None:
        self._state_dir, self._name = state_dir, name
        self._claim()

    def moved(self) -> bool:
        """Whether the folder was deleted. If so a new one is claimed, since the lock went with the old."""
        with suppress(OSError):
            if os.path.samestat((self.path / "identity").stat(), os.fstat(self._file.fileno())):
                return False
        self._file.close()
        self._claim()
        return True

    def free_bytes(self) -> int:
        """Uses the open file, because the folder may be deleted at any time."""
        disk = os.fstatvfs(self._file.fileno())
        return disk.f_bavail * disk.f_frsize

    def cache_path(self, partition: int) -> Path:
        return self.path / f"ledger-{partition}"

    def drop_idle_caches(self, owned: Iterable[int]) -> None:
        """Delete the caches of the partitions that went to another process over a day ago."""
        with suppress(OSError):  # the next call tries again
            for path in set(self.path.glob("ledger-*")) - set(map(self.cache_path, owned)):
                if time.time() - path.stat().st_mtime > _IDLE_CACHE_S:
                    shutil.rmtree(path)

    def _claim(self) -> None:
        try:
            for number in itertools.count():
                self.path = self._state_dir / f"{self._name}-{number}"
                self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
                if self._lock():
                    break
            self._file.seek(0)
            self.identity = self._file.read(16).decode("ascii", "replace")
            if not (len(self.identity) == 16 and self.identity.isalnum()):
                self.identity = secrets.token_hex(8)
                self._file.truncate(0)
                self._file.write(self.identity.encode())
        except OSError as error:
            raise PehraError(
                f"Cannot use the folder {self._state_dir}: {error}. Set state_dir to one that can be written."
            ) from None

    def _lock(self) -> bool:
        self._file = (self.path / "identity").open("ab+", buffering=0)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            return False
        return True
