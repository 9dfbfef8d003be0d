"""A file that a running scorer reads again whenever it changes."""

from pathlib import Path
from typing import NamedTuple

from pehra.errors import PehraError


class _Stamp(NamedTuple):
    modified_ns: int
    size: int
    inode: int


class WatchedFile:
    """Create this before the file is first read, or an edit between the two would go unnoticed."""

    def __init__(self, path: Path | None, cleared: str) -> None:
        """`cleared` is what a user should write to empty the file on purpose."""
        self._path, self._cleared = path, cleared
        self._stamp = self._look()

    def changed(self) -> bool:
        """Whether to read it again. Each edit is reported once, and an emptied file raises."""
        before, self._stamp = self._stamp, self._look()
        if self._stamp != before and self._stamp and not self._stamp.size:
            raise PehraError(
                f"The file is empty, as if half written. To clear them, write just {self._cleared}."
            )
        return self._stamp != before

    def _look(self) -> _Stamp | None:
        try:
            stat = self._path.stat() if self._path else None
        except OSError:
            return None
        return stat and _Stamp(stat.st_mtime_ns, stat.st_size, stat.st_ino)
