"""Aggregates straight from their definition, to check the real ones against."""

import numpy as np


def brute_force(aggregate, rows, counted=True, at=None):
    """The aggregate at each of the positions `at`, over the rows up to it that are `counted`."""
    keys, times_ms = rows[aggregate.by].copy(), rows["time_ms"].copy()
    values = rows[aggregate.of].copy() if aggregate.op == "distinct" else rows["amount_paise"].copy()
    counted = counted & ~rows["repeat"] & ((values != 0) | (aggregate.op != "distinct"))
    compute = {
        "count": len,
        "sum": lambda paise: paise.sum() / 100,
        "max": lambda paise: paise.max() / 100 if len(paise) else np.nan,
        "distinct": lambda items: len(np.unique(items)),
    }[aggregate.op]

    def one(i):
        age_ms = times_ms[i] - times_ms[: i + 1]
        inside = (
            counted[: i + 1] & (keys[: i + 1] == keys[i]) & (age_ms >= 0) & (age_ms < aggregate.window_ms)
        )
        return compute(values[: i + 1][inside]) if keys[i] else np.nan

    return np.array([one(i) for i in (range(len(rows)) if at is None else at)], float)
