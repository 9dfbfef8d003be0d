"""A rival's alerts: raised by Pehra's own rule, and exactly as many.

Taking a rival's highest scores after the fact would be unfair. A live threshold cannot see the rest of the
day, and that alone costs it several frauds in a hundred.
"""

import numpy as np

from pehra.compiled import Array
from pehra.decisions.budget import Budget
from pehra.features.local_time import local_ms
from pehra.replay.grading.span import GradedSpan
from pehra.replay.run import Run


def as_many_alerts(span: GradedSpan, scores: Array) -> Array:
    """The rule is given Pehra's scores in the rival's order, so the rival's scale does not matter."""
    run, first = span.run, span.positions[0]
    tie_breaks = run.payments.id_hashes[span.positions, 0]  # random, so no tie favours fraud
    rising = np.lexsort((tie_breaks, scores))
    rescaled = np.empty(len(scores))
    rescaled[rising] = np.sort(span.scores)

    earlier = np.flatnonzero(~np.isnan(run.scores[:first]))  # these give the rule a history to start from
    alerts = _review(run, np.append(earlier, span.positions), np.append(run.scores[earlier], rescaled))
    return _evened(alerts[len(earlier) :], rising, int(span.alerts.sum()))


def _review(run: Run, positions: Array, scores: Array) -> Array:
    clock_ms = local_ms(run.payments.time_ms[positions], run.settings.timezone)
    margins = np.log(scores) - np.log1p(-scores)
    alerts: Array = margins > Budget(run.settings.decisions).spend(margins, clock_ms)
    return alerts


def _evened(alerts: Array, rising: Array, count: int) -> Array:
    """Drop the weakest alerts, or add the strongest of the rest. Either favours the rival a little."""
    by_claim = rising[np.argsort(alerts[rising], kind="stable")]
    evened = np.zeros(len(alerts), bool)
    evened[by_claim[len(alerts) - count :]] = True
    return evened
