"""`--scores`: each payment's score, action, reasons and rules."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from pehra.messages.internal import ACTIONS
from pehra.replay.files import write_csv
from pehra.replay.ground_truth import UNGRADED, GroundTruth
from pehra.replay.run import Run

_WRITTEN_AT_ONCE = 200_000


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
            "id": pl.Series(run.payments.ids.between(part.start, part.stop), dtype=pl.String),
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
