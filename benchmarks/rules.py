"""The starter rules, graded on the simulator: a part of `python -m benchmarks.decisions`."""

from pathlib import Path

import polars as pl

from benchmarks.tables import table
from pehra.replay.feed import choose_feed
from pehra.replay.files import labels_from_frame, payments_from_frame
from pehra.replay.grading.rules import grade_rules
from pehra.replay.pipeline import Pipeline
from pehra.replay.run import run_backtest
from pehra.replay.words import percent, rupees
from pehra.settings import Settings
from pehra.units import DAY_MS
from pehra_sim import Simulation, load_scenario

STARTER = Path(__file__).parents[1] / "config" / "rules" / "upi.toml"


def starter(seeds):
    settings = Settings(decisions={"rules": STARTER})
    for name in ("mixed", "mules"):
        ticks = list(Simulation(load_scenario(name), seeds[0]).ticks(DAY_MS))
        payments, labels = (
            pl.concat(frames) for frames in zip(*((t.payments, t.labels) for t in ticks), strict=True)
        )
        feed = choose_feed(payments_from_frame(payments, settings), labels_from_frame(labels, settings))
        run = run_backtest(Pipeline(settings), feed, settings, keep_features=False)
        rows = [
            [rule.name, rule.hits, percent(rule.precision), rule.only_frauds, rupees(rule.only_rupees)]
            for rule in grade_rules(run, feed.payments.fraud)
        ]
        title = f"{name}: {len(payments):,} payments, {run.counts['alerts', 'rule']:,} alerts by rules"
        print(table(title, ["Rule", "Hits", "Precision", "Only it caught", "Their rupees"], rows))
