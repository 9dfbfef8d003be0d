"""How well the alert budget is spent: parts of `python -m benchmarks.decisions`."""

from collections import Counter

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks.tables import spread
from pehra.features.local_time import local_ms
from pehra.messages.internal import ALLOW, BLOCK
from pehra.settings import Settings
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS
from pehra_sim import load_scenario
from tests.support.budgets import flagged_by_partitions
from tests.support.closed_loop import run

DAY, FLAGGED = pl.col("day"), pl.col("action") != ALLOW


def recall(frame, *conditions):
    return frame.filter("fraud", "warm", *conditions).select(FLAGGED.mean()).item()


def precision(frame, start_day, stop_day):
    part = frame.filter(DAY.is_between(start_day, stop_day, closed="left"))
    return average_precision_score(part["fraud"], part["score"])


def budget(seeds):
    """Daily alerts against the budget, and the same scores spent by twelve processes.

    Each of those hears of the others only every ten minutes of payment time. Live, that is every second.
    """
    settings, ratios, one, twelve = Settings(decisions={"alerts_per_day": 100}), [], [], []
    for seed in seeds:
        frame = run(load_scenario("ring"), settings, seed).payments
        days = frame.group_by(DAY.floor()).agg(pl.col("warm").all(), alerts=FLAGGED.sum()).filter("warm")
        ratios += (days["alerts"] / 100).to_list()
        scores, warm = frame["score"].to_numpy(), frame["warm"].to_numpy()
        margins, homes = np.log(scores / (1 - scores)), (frame["payer"] % 12).to_numpy()
        times_ms = local_ms(frame["time_ms"].to_numpy(), settings.timezone)
        alerts = flagged_by_partitions(margins, times_ms, homes, 10 * MINUTE_MS, warm)
        one.append(recall(frame))
        twelve.append(recall(frame.with_columns(action=alerts.astype(np.uint8))))
    print(f"Daily alerts on ring are {spread(ratios, 2)} times the budget")
    print(f"Recall at 100 alerts a day: one partition {spread(one, 3)}, twelve {spread(twelve, 3)}")


def weekend(seeds):
    """Four fifths of good payments stay away on Saturdays and Sundays, and none of the fraud does."""

    def thinned(tick, origin_ms):
        weekday = (pl.col("time_ms") - origin_ms) // DAY_MS % 7 < 5
        return tick.payments.filter(weekday | pl.col("fraud") | (pl.col("id").hash() % 5 == 0))

    scenario = load_scenario("steady").changed(days=21)
    frames = [
        run(scenario, Settings(), seed, payments_of=thinned).payments.filter(DAY >= 5) for seed in seeds
    ]
    quiet, other = ([recall(frame, days) for frame in frames] for days in (DAY % 7 >= 5, DAY % 7 < 5))
    print(f"Recall over a quiet weekend is {spread(quiet, 3)}, and on other days {spread(other, 3)}")


def small(seeds):
    """240 payments a day, for 150 days."""
    scenario = load_scenario("steady").changed(payers=100, days=150)
    frames = [run(scenario, Settings(), seed, step_ms=6 * HOUR_MS).payments.filter("warm") for seed in seeds]
    spent = [frame.select(FLAGGED.mean()).item() / Settings().decisions.budget for frame in frames]
    print(
        f"At 240 payments a day the model is warm on day {spread([frame['day'][0] for frame in frames])}. "
        f"Recall is then {spread(map(recall, frames), 3)}, with {spread(spent, 2)} times the budget"
    )


def festival(seeds):
    """Three days with three times the payments, of three times the amounts, and blocking on."""
    settings, calm = (
        Settings(blocking={"enabled": True}),
        load_scenario("festival").changed(days=15, festival=None),
    )
    festive = calm.changed(festival={"day": 12, "payments_factor": 3, "amount_factor": 3})
    wrong, stopped, falls = [], [], []
    for seed in seeds:
        frame, usual = (run(scenario, settings, seed).payments for scenario in (festive, calm))
        during = frame.filter(DAY >= 12)
        wrong.append(1 - during.filter(action=BLOCK)["fraud"].mean())
        stopped.append((during.filter("fraud")["action"] == BLOCK).mean())
        falls.append(precision(usual, 12, 15) - precision(frame, 12, 15))
    print(
        f"In a festival, {spread(wrong, 3)} of blocks are wrong, and {spread(stopped, 3)} of fraud is "
        f"blocked. Average precision is {spread(falls, 3)} lower than without one"
    )


def reasons(seeds):
    """What the alerts of `mixed` name."""
    alerts = run(load_scenario("mixed").changed(days=12), Settings(), seeds[0]).reasons
    named = Counter(reason.feature for own in alerts for reason in own)
    print(
        "Named in alerts: " + ", ".join(f"{name} {n / len(alerts):.0%}" for name, n in named.most_common(12))
    )
    print(
        f"kind is named in {named['kind']} of {len(alerts)} alerts, and a new device in {named['new_device']}"
    )
