"""Guards the paths that a backtest writes to."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pehra.errors import PehraError
from pehra.replay.files import parts_of

_PACKED = (".gz", ".zip", ".zst", ".xlsx", ".parquet")


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path | None]) -> None:
    """Find what would fail or do harm before the long run, and not after it. `outputs` is by option."""
    taken = {f"the input {file}": file for path in inputs if path for file in _files_of(path)}
    for option, path in outputs.items():
        if path is None:
            continue
        try:
            fault = _clash(path, taken) or _obstacle(path)
        except OSError as error:
            fault = str(error.strerror).lower()
        if fault:
            raise PehraError(f"Cannot write {path}: {fault}. Give {option} another path.")
        taken[f"the file of {option}"] = path


@contextmanager
def removed_if_unfinished(path: Path | None) -> Iterator[None]:
    """For a file that is written in parts. Cut short by Ctrl-C or a full disk, it would look whole."""
    before = _version(path)
    try:
        yield
    except BaseException:
        if path and _version(path) != before:
            with suppress(OSError):
                path.unlink()
        raise


def _version(path: Path | None) -> tuple[int, int] | None:
    """It changes when an ordinary file is written. A pipe or a link, such as /dev/stdout, has none."""
    if path is None or path.is_symlink() or not path.is_file():
        return None
    return path.stat().st_mtime_ns, path.stat().st_size


def _files_of(path: Path) -> list[Path]:
    return [path, *(path / part for part in parts_of(path))]


def _clash(path: Path, taken: Mapping[str, Path]) -> str | None:
    for role, other in taken.items():
        if path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve():
            return f"that would overwrite {role}"
    return None


def _obstacle(path: Path) -> str | None:
    if path.is_dir():
        return "it is a folder"
    if not path.parent.is_dir():
        return f"there is no folder {path.parent}"
    if path.suffix.lower() in _PACKED:
        return f"it would not be a {path.suffix} file"
    return None if os.access(path if path.exists() else path.parent, os.W_OK) else "permission is denied"
