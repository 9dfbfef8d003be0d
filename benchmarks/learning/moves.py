"""How Pehra fares when fraud or honest spending changes, on the simulator."""

import numpy as np

from benchmarks.learning.rivals import compete, peers
from benchmarks.learning.streams import days, precision, replayed, simulated, simulated_with_attacks
from benchmarks.tables import spread, table
from pehra.messages.internal import ALLOW

MOVE_DAY = 14
_SPANS = {"AP, ten days after the move": (0, 10), "Days 2 and 3": (1, 3), "Days 4 to 10": (3, 10)}


def ring(options):
    """The trees are retrained nightly. On the first day each peer gets as many alerts as Pehra raised."""
    rivals, results = peers(1, [0.5, 1], [7, 56], options.quick), {}
    for seed in range(options.seeds):
        feed, start_ms = simulated("ring", seed, days=MOVE_DAY + 10)
        spans = [days(feed, start_ms, MOVE_DAY + first, MOVE_DAY + last) for first, last in _SPANS.values()]
        run, first_day = replayed(feed, keep_features=True), days(feed, start_ms, MOVE_DAY, MOVE_DAY + 1)
        fraud, alerts = feed.payments.fraud[first_day] == 1, run.actions[first_day] != ALLOW
        for name, scores in {"Pehra": run.scores, **dict(compete(run, spans[0], rivals))}.items():
            flagged = alerts if name == "Pehra" else np.argsort(-scores[first_day])[: alerts.sum()]
            figures = [fraud[flagged].sum() / fraud.sum(), *(precision(feed, scores, span) for span in spans)]
            results.setdefault(name, []).append(figures)
    rows = [[name, *(spread(one, 3) for one in zip(*seeds, strict=True))] for name, seeds in results.items()]
    for name in (name for name in rivals if "retrained" in name):
        lead = np.median(np.subtract(results["Pehra"], results[name]), axis=0)
        rows.append([f"Pehra's lead over {name}", *(f"{one:+.3f}" for one in lead)])
    return table("After the ring moves", ["Model", "Recall on the first day", *_SPANS], rows)


def mules(options):
    """Recall at the default budget from day 14, when the collect scam begins."""
    results = {}
    for seed in range(options.seeds):
        feed, start_ms, attacks = simulated_with_attacks("mules", seed)
        flagged = replayed(feed).actions != ALLOW
        parts = days(feed, start_ms, MOVE_DAY, 28), days(feed, start_ms, MOVE_DAY, MOVE_DAY + 1)
        for name in sorted(set(attacks) - {None}):
            results.setdefault(name, []).append(
                [flagged[part][attacks[part] == name].mean() for part in parts]
            )
    rows = [[name, *(spread(one, 2) for one in zip(*seeds, strict=True))] for name, seeds in results.items()]
    return table("Recall on mules", ["Accounts", "Days 14 to 28", "Day 14"], rows)


def festival(options):
    """Three days with three times the payments, of three times the amounts, against the same days without."""
    calm, festive = [], []
    for seed in range(options.seeds):
        for column, season in (
            (calm, None),
            (festive, {"day": 12, "payments_factor": 3, "amount_factor": 3}),
        ):
            feed, start_ms = simulated("festival", seed, days=15, festival=season)
            column.append(precision(feed, replayed(feed).scores, days(feed, start_ms, 12, 15)))
    cells = [spread(column, 3) for column in (calm, festive, np.subtract(calm, festive))]
    return table("Average precision in a festival", ["Without it", "In it", "Fall"], [cells])
