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

_WRITTEN_AT_ONCE = 200_000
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
    reasons = _listed({at: [reason.text for reason in reasons] for at, reasons in run.reasons.items()})
    rules = _listed(
        {
            position: names
            for positions, rows in run.rule_hits
            for position, names in zip(positions.tolist(), run.rules.set.matched(rows), strict=True)
        }
    )
    for start in range(0, len(run.scores), _WRITTEN_AT_ONCE):
        part = slice(start, min(start + _WRITTEN_AT_ONCE, len(run.scores)))
        columns = {
            "id": pl.Series(run.payments.packed_ids.between(part.start, part.stop), dtype=pl.String),
            "score": run.scores[part],
            "action": pl.Series(ACTIONS).gather(run.actions[part]),
            "time_ms": run.payments.time_ms[part],
            "amount": run.payments.amount_paise[part] / 100,
            "fraud": pl.Series(truth.fraud[part]).replace(UNGRADED, None),
            "warming_up": (~run.warm[part]).view(np.uint8),
            "reasons": _spread(reasons, part),
            "rules": _spread(rules, part),
        }
        write_csv(pl.LazyFrame(columns).filter(pl.col("score").is_not_nan()), path, append=start > 0)


def _listed(texts: Mapping[int, Sequence[str]]) -> pl.DataFrame:
    cells = {"position": list(texts), "text": ["; ".join(each) or None for each in texts.values()]}
    return pl.DataFrame(cells, {"position": pl.Int64, "text": pl.String}).sort("position")


def _spread(listed: pl.DataFrame, part: slice) -> pl.Series:
    """A column for these positions, which is empty except where a text is listed."""
    positions, texts = listed.filter(pl.col("position").is_between(part.start, part.stop, "left"))
    empty = pl.repeat(None, part.stop - part.start, dtype=pl.String, eager=True)
    return empty.scatter(positions - part.start, texts)
