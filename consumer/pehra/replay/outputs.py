"""Checks the paths that a backtest will write to."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from pehra.errors import PehraError

_PACKED = (".gz", ".zip", ".zst", ".xlsx", ".parquet")


def check_outputs(outputs: Mapping[str, Path | None], inputs: Iterable[Path | None]) -> None:
    """Find what would fail or do harm before the long run, and not after it. `outputs` is by option."""
    taken = {f"the input {path}": path for path in inputs if path}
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
