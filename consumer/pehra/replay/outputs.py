"""The files that a backtest writes."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from pehra.errors import PehraError
from pehra.messages.internal import ACTIONS
from pehra.replay.files import Rejects, write_csv
from pehra.replay.grading.findings import Rejected
from pehra.replay.ground_truth import UNGRADED, GroundTruth
from pehra.replay.run import Run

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


def write_rejects(source: Path, rejects: Rejects, path: Path) -> Rejected:
    rejects.write(path)
    return Rejected(source.name, len(rejects), rejects.commonest(), str(path))


def write_scores(run: Run, truth: GroundTruth, path: Path) -> None:
    """A row for each payment that was scored, in order of time."""
    reasons = {position: [reason.text for reason in reasons] for position, reasons in run.reasons.items()}
    rules = {
        position: names
        for positions, rows in run.rule_hits
        for position, names in zip(positions.tolist(), run.rules.set.matched(rows), strict=True)
    }
    frame = pl.DataFrame(
        {
            "id": run.payments.ids,
            "score": run.scores,
            "action": pl.Series(ACTIONS, dtype=pl.Enum(ACTIONS)).gather(run.actions),
            "time_ms": run.payments.time_ms,
            "amount": run.payments.amount_paise / 100,
            "fraud": pl.Series(truth.fraud).replace(UNGRADED, None),
            "warming_up": (~run.warm).view(np.uint8),
            "reasons": _listed(reasons, len(run.scores)),
            "rules": _listed(rules, len(run.scores)),
        }
    )
    write_csv(frame.lazy().filter(pl.col("score").is_not_nan()), path)


def _listed(texts: Mapping[int, Sequence[str]], count: int) -> pl.Series:
    """A column that is empty but at the given positions."""
    positions = sorted(texts)
    cells = pl.Series(["; ".join(texts[position]) or None for position in positions], dtype=pl.String)
    return pl.repeat(None, count, dtype=pl.String, eager=True).scatter(positions, cells)
