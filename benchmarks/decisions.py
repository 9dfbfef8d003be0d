"""How Pehra's decisions fare on the simulator: `python -m benchmarks.decisions [PART]`."""

import argparse
from statistics import median

import numpy as np
import polars as pl

from benchmarks.budget import budget, festival, precision, reasons, small, weekend
from benchmarks.rules import starter
from pehra.messages.internal import BLOCK
from pehra.settings import Settings
from pehra.units import DAY_MS, HOUR_MS
from pehra_sim import load_scenario
from pehra_sim.scenario import SCENARIOS
from tests.support.closed_loop import run


def loop(seeds) -> None:
    """Rupees lost with blocking on, beside a model whose weights are frozen after five days."""
    settings = Settings(blocking={"enabled": True, "explore_rupees_per_day": 20_000})
    ring = load_scenario("ring").changed(move_days=())
    totals = np.zeros(2)
    for seed in seeds:
        runs = [run(ring, settings, seed), run(ring, settings, seed, freeze_after_ms=5 * DAY_MS)]
        lost = [
            r.payments.filter("fraud", pl.col("action") != BLOCK)["amount_paise"].sum() / 100 for r in runs
        ]
        fled = sum(move.cause == "blocked" for move in runs[0].moves)
        print(f"seed {seed}: fled {fled} times; lost ₹{lost[0]:,.0f}, frozen ₹{lost[1]:,.0f}")
        totals += lost
    print(f"Pehra lost {totals[0] / totals[1]:.2f} times what the frozen model did")

    stubborn = ring.changed(attacks=[ring.attacks[0].model_copy(update={"stays_days": 365})])
    for rupees in (0, 20_000):
        settings = Settings(blocking={"enabled": True, "explore_rupees_per_day": rupees})
        frauds = run(stubborn, settings, 0).payments.filter("fraud")
        weeks = frauds.group_by(pl.col("day") // 7).agg((pl.col("action") == BLOCK).mean()).sort("day")
        blocked = weeks["action"].round(2).to_list()
        print(f"A ring that never moves, exploring ₹{rupees:,} a day: blocked by week {blocked}")


def guard(seeds) -> None:
    """Six hours of a broken feed on day 10, and every scenario with a sound one."""
    start_ms = 10 * DAY_MS + 10 * HOUR_MS

    def within(frame: pl.DataFrame, origin_ms: int) -> pl.Series:
        return (frame["time_ms"] - origin_ms).is_between(start_ms, start_ms + 6 * HOUR_MS)

    def inverted(tick, origin_ms):
        return tick.labels.with_columns(fraud=tick.labels["fraud"] ^ within(tick.labels, origin_ms))

    def all_fraud(tick, origin_ms):
        accused = tick.payments.filter(within(tick.payments, origin_ms))
        return pl.concat([tick.labels, accused.select("id", "time_ms", fraud=True)], how="diagonal")

    for feed, fault in (("everything", inverted), ("fraud_only", inverted), ("fraud_only", all_fraud)):
        scenario = load_scenario("steady").changed(days=15, reports={"feed": feed})
        drops = {True: [], False: []}
        for seed in seeds:
            clean = precision(run(scenario, Settings(), seed).payments, 10.4, 15)
            for on in drops if seed == seeds[0] else [True]:
                broken = run(scenario, Settings(labels={"guard": on}), seed, labels_of=fault)
                drops[on].append(clean - precision(broken.payments, 10.4, 15))
        print(
            f"{fault.__name__} on a feed of {feed}: average precision falls by {median(drops[True]):.3f} "
            f"(worst {max(drops[True]):.3f}), and with no guard by {drops[False][0]:.3f}"
        )
    for name in SCENARIOS:
        held = [
            run(load_scenario(name).changed(reports=reports), settings).counts["labels", "suspect"]
            for settings in (Settings(), Settings(blocking={"enabled": True}))
            for reports in ({}, {"weekday_batch": True}, {"feed": "everything"})
        ]
        print(f"{name}: labels held on three sound feeds, without and with blocking: {held}")


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (budget, weekend, small, festival, reasons, starter, loop, guard)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--seeds", type=int, default=5)
    chosen = parser.parse_args()
    for part in [parts[chosen.part]] if chosen.part else parts.values():
        part(range(chosen.seeds))
