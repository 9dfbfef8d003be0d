"""A rival's alerts: raised by Pehra's own alert budget, and exactly as many.

Taking a rival's highest scores after the fact would be unfair. A live threshold cannot see the rest of the
day, and that alone costs it several frauds in a hundred.
"""

import numpy as np

from pehra.compiled import Array
from pehra.decisions.budget import Budget
from pehra.features.local_time import local_ms
from pehra.replay.grading.span import BLOCK_ROWS, GradedSpan
from pehra.replay.run import Run


def as_many_alerts(span: GradedSpan, scores: Array) -> Array:
    """The budget is given Pehra's scores in the rival's order, so the rival's scale does not matter."""
    run, first = span.run, span.positions[0]
    rising = np.lexsort((run.payments.id_hashes[span.positions, 0], scores))  # so no tie favours fraud
    rescaled = np.empty(len(scores))
    rescaled[rising] = np.sort(span.scores)

    budget, earlier = Budget(run.settings.decisions), np.flatnonzero(~np.isnan(run.scores[:first]))
    _spend(budget, run, earlier, run.scores[earlier])  # this gives the budget a history to start from
    return _evened(_spend(budget, run, span.positions, rescaled), rising, int(span.alerts.sum()))


def _spend(budget: Budget, run: Run, positions: Array, scores: Array) -> Array:
    """Which of these scores the budget flags."""
    alerts = np.empty(len(scores), bool)
    for start in range(0, len(scores), BLOCK_ROWS):
        part = slice(start, start + BLOCK_ROWS)
        clock_ms = local_ms(run.payments.time_ms[positions[part]], run.settings.timezone)
        margins = np.log(scores[part]) - np.log1p(-scores[part])
        alerts[part] = margins > budget.spend(margins, clock_ms)
    return alerts


def _evened(alerts: Array, rising: Array, count: int) -> Array:
    """Drop the weakest alerts, or add the strongest of the rest. Either favours the rival a little."""
    flagged = alerts[rising]
    weakest_first = np.append(rising[~flagged], rising[flagged])
    evened = np.zeros(len(alerts), bool)
    evened[weakest_first[len(alerts) - count :]] = True
    return evened
