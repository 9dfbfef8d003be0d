"""The TOML files that users write: the settings, the lists and the rules."""

import tomllib
from pathlib import Path
from typing import Any


def read_toml(path: Path, most_mib: int) -> dict[str, Any]:
    """Raises only `OSError` and `ValueError`, since a faulty edit must not stop a running scorer."""
    if path.stat().st_size > most_mib * 2**20:
        raise ValueError(f"it is larger than {most_mib} MiB")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
