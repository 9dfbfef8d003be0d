"""A backtest from launch to exit: `pehra replay` beside River, with every label 7 days late.

The file is CSV, plain or gzipped, in time order, with Pehra's column names. Average precision on its last
quarter shows that both did learn.
"""

import tempfile
from pathlib import Path
from statistics import median

import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks.environments import python_of
from benchmarks.speed.commands import replay, simulated, timed, warm_up
from benchmarks.speed.systems import PEERS
from benchmarks.tables import column, note, spread, table


def measure(options, broker):
    with tempfile.TemporaryDirectory(prefix="pehra-bench-") as name:
        folder, scores = Path(name), Path(name, "scores.csv")
        file = options.file or simulated(folder / "whole", "--days=28")
        warm_up(folder)
        results = {}
        if "pehra" in options.systems:
            results["Pehra"] = _runs(replay(file, "--scores", scores), file, scores, options.repeats)
        if "river" in options.systems:
            river = [python_of("river"), PEERS / "river_replay.py", file, scores]
            results["River"] = _runs(river, file, scores, options.river_replays)
    return results


def _runs(command, file, scores, repeats):
    runs = [timed(*command) for _ in range(repeats)]
    note(f"Replay: {runs}")
    truth = pl.read_csv(file, columns=["id", "fraud"], schema_overrides={"id": pl.String})
    served = pl.read_csv(scores, columns=["id", "score"], schema_overrides={"id": pl.String})
    if len(served) != len(truth):
        raise RuntimeError(f"{len(served):,} scores were written for {len(truth):,} payments")
    graded = truth.tail(len(truth) // 4).join(served, on="id")
    precision = average_precision_score(graded["fraud"], graded["score"])
    return [run | {"payments": len(truth), "precision": precision} for run in runs]


def report(results):
    digits = {"payments": 0, "wall_s": 1, "cpu_s": 1, "precision": 3}
    rows = [
        [title, *(spread(column(runs, n), d) for n, d in digits.items())] for title, runs in results.items()
    ]
    text = table("Replay", ["System", "Payments", "Seconds", "CPU-seconds", "Average precision"], rows)
    if len(results) < 2:
        return text
    ours, theirs = (median(column(results[title], "wall_s")) for title in ("Pehra", "River"))
    return f"{text}\nPehra is {theirs / ours:.1f} times as fast (target: 10)"
