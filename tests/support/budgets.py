"""One alert budget, spent by several processes."""

import numpy as np

from pehra.decisions.budget import Budget
from pehra.decisions.outlook import Outlooks
from pehra.settings.decisions import Decisions


def flagged_by_partitions(margins, times_ms, homes, step_ms, warm=None):
    """At 100 alerts a day. Each partition is a process, which hears the others' outlooks after each step."""
    boards = [Outlooks(int(homes.max()) + 1) for _ in range(homes.max() + 1)]
    budgets = [Budget(Decisions(alerts_per_day=100), board, number) for number, board in enumerate(boards)]
    alerts = np.zeros(len(margins), bool)
    for step in np.split(np.arange(len(margins)), np.flatnonzero(np.diff(times_ms // step_ms)) + 1):
        for number, budget in enumerate(budgets):
            own = step[homes[step] == number]
            alerts[own] = margins[own] > budget.spend(
                margins[own], times_ms[own], warm is None or bool(warm[step[0]])
            )
        for outlook in filter(None, [budget.post(times_ms[step[-1]]) for budget in budgets]):
            for board in boards:
                board.hear(outlook)
    return alerts
