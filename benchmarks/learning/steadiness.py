"""Calibration, drift alarms and regret, on the simulator."""

import numpy as np

from benchmarks.learning.moves import MOVE_DAY
from benchmarks.learning.streams import days, precision, replayed, simulated
from benchmarks.tables import spread, table
from pehra.messages.events import FRAUD
from pehra.messages.internal import ALLOW
from pehra.monitor.regret import Comparator, Evidence
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.units import DAY_MS, HOUR_MS
from pehra_sim import load_scenario
from tests.support.graded import stream, unsampled_rows

_SQRT_RATE = 1.0


def _weekly_calibration(run, start_ms, weeks):
    """Mean score over the rate of fraud that is ever reported."""
    reported = run.feed.verdicts() == FRAUD
    parts = [days(run.feed, start_ms, 7 * week, 7 * week + 7) for week in weeks]
    return [run.scores[part].sum() / reported[part].sum() for part in parts]


def calibration(options):
    """About 200 reports a week. The run goes on for two weeks more, so that late reports are counted."""
    rows = []
    for scenario in ("steady", "ring"):
        for feed_name in ("everything", "fraud_only", "good_late"):
            ratios = []
            for seed in range(options.seeds):
                feed, start_ms = simulated(scenario, seed, days=56, payers=3400, reports={"feed": feed_name})
                ratios += _weekly_calibration(replayed(feed), start_ms, range(2, 6))
            within = sum(0.8 <= ratio <= 1.25 for ratio in ratios)
            rows.append([scenario, feed_name, spread(ratios, 2), f"{within} of {len(ratios)}"])
    header = ["Scenario", "Feed", "Mean score over reported rate", "Weeks within 0.8 to 1.25"]
    return table("Calibration in weeks 3 to 6", header, rows)


def rare(options):
    """UPI's own rate of fraud, 1 in 100,000, over 15 million payments."""
    feed, start_ms = simulated("steady", 0, days=42, payers=150_000, fraud_rate=1e-5)
    run, part = replayed(feed), days(feed, start_ms, 21, 42)
    fraud, reported = feed.payments.fraud[part] == 1, (feed.verdicts() == FRAUD)[part]
    cells = [
        fraud.sum(),
        f"{precision(feed, run.scores, part):.3f}",
        f"{(run.actions[part] != ALLOW)[fraud].mean():.0%}",
        f"{run.scores[part].sum() / reported.sum():.2f}",
    ]
    header = ["Frauds", "Average precision", "Recall at the budget", "Mean score over reported rate"]
    return table("One fraud in 100,000 payments, weeks 4 to 6", header, [cells])


def drift(options):
    """50 reports a day, with a median delay of 6 hours."""
    feeds = {"payers": 5900, "reports": {"delay_hours": 6}}
    delays_h, alarms = [], []
    for seed in range(options.seeds):
        feed, start_ms = simulated("ring", seed, days=MOVE_DAY + 4, **feeds)
        since_ms = feed.payments.time_ms[replayed(feed).drifts] - start_ms - MOVE_DAY * DAY_MS
        delays_h.append(min(since_ms[since_ms > 0] / HOUR_MS, default=np.inf))
        alarms.append(len(replayed(simulated("steady", seed, days=100, **feeds)[0]).drifts))
    header = ["Hours from the move to the alarm", "Alarms in 100 steady days"]
    return table("Drift", header, [[spread(delays_h), spread(alarms)]])


def responses(options):
    """On `ring`, and on a ring that moves while a smaller gang carries on as before."""
    others = [load_scenario("ring").attacks[0], {"name": "other", "weight": 0.3, "tactics": ["sim-swap"]}]
    results = {name: ([], []) for name in ("nothing", "raise_rate", "partial_reset", "full_reset")}
    for seed in range(options.seeds):
        for column, changes in enumerate([{}, {"attacks": others}]):
            feed, start_ms = simulated("ring", seed, days=MOVE_DAY + 10, **changes)
            for name, columns in results.items():
                scores = replayed(feed, learning={"on_drift": name}).scores
                columns[column].append(precision(feed, scores, days(feed, start_ms, MOVE_DAY, MOVE_DAY + 10)))
    rows = [[name, *(spread(column, 3) for column in columns)] for name, columns in results.items()]
    return table(
        "Average precision in the ten days after a move", ["on_drift", "Alone", "With another"], rows
    )


def regret(options):
    """A steady stream with 1/√t steps. The live estimate is set against a solve over every payment."""
    settings = Settings(learning={"steps": "inverse_sqrt", "rate": _SQRT_RATE})
    basis, slopes, errors = Pipeline(settings).basis, [], []
    for seed in range(options.seeds):
        steps = list(stream(load_scenario("steady").changed(days=64), settings, seed, HOUR_MS))
        rows, evidence, comparator = unsampled_rows(steps), Evidence(basis), Comparator(basis)
        lengths = len(rows) // 2 ** np.arange(4, -1, -1)
        exact = [comparator.losses(rows[:length]) for length in lengths]
        slopes.append(np.polyfit(np.log(lengths), np.log([losses.regret for losses in exact]), 1)[0])
        for block in (block for _, blocks in steps for block in blocks):
            evidence.add(block)
        live = Comparator(basis).losses(evidence.spans()["total"])
        errors.append(100 * (live.hindsight / exact[-1].hindsight - 1))
    header = ["Log-log slope of regret, days 4 to 64", "Error of the live comparator's loss, %"]
    return table(f"Regret at rate {_SQRT_RATE:g}/√t", header, [[spread(slopes, 2), spread(errors, 1)]])
