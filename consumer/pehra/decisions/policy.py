"""The action for each scored payment, and the reasons for it."""

import math
from collections import Counter

import numpy as np

from pehra.compiled import Array
from pehra.decisions.blocking import Blocker
from pehra.decisions.budget import Budget
from pehra.decisions.reasons import Reasons
from pehra.decisions.rules import Facts
from pehra.decisions.serving import ScoredBatch, Serving
from pehra.messages.decision import (
    BY_ALLOW_LIST,
    BY_DENY_LIST,
    BY_RULE,
    BY_SCORE,
    DECIDERS,
    SPARED,
    WARMING_UP,
)
from pehra.messages.internal import ACTIONS, ALLOW, BLOCK, REVIEW
from pehra.messages.outgoing import Reason
from pehra.settings import Settings

_LISTS = {"allow": (ALLOW, BY_ALLOW_LIST), "deny": (BLOCK, BY_DENY_LIST)}


class Policy:
    """Decides for one partition."""

    def __init__(self, settings: Settings, serving: Serving, partition: int, partitions: int) -> None:
        self.budget = Budget(settings.decisions, serving.outlooks, partition)
        self.blocker = Blocker(settings, serving, partitions)
        self._serving, self._reasons = serving, Reasons(serving, settings.input.currency)

    def decide(
        self, rows: Array, batch: ScoredBatch, counts: Counter[tuple[str, str]]
    ) -> dict[int, list[Reason]]:
        """Fill in the SCORED rows' decisions. Lists outrank rules, and the score decides what is left."""
        serving = self._serving
        rows["decided_by"] = BY_SCORE if serving.warm else WARMING_UP
        facts = Facts(batch.payments, batch.values, batch.scores)
        for name, hits in serving.rules.apply(facts, rows):
            counts["rule_hits", name] += hits
        listed = serving.lists.find(rows)
        for i, (name, _) in listed.items():
            rows["action"][i], rows["decided_by"][i] = _LISTS[name]

        # What a list or a rule decided counts as traffic, but must not spend the alert budget.
        margins = np.where(rows["decided_by"] <= BY_SCORE, batch.margins, -math.inf)
        rows["review_margin"] = thresholds = self.budget.spend(margins, batch.local_clock_ms, serving.warm)
        rows["action"][margins > thresholds] = REVIEW
        self.blocker.block(rows, batch, self.budget.own_usual_day)

        alerts = rows["action"].nonzero()[0]  # ALLOW is 0
        _count(rows, alerts, counts)
        return self._explain(rows, batch, alerts, listed)

    def _explain(
        self, rows: Array, batch: ScoredBatch, alerts: Array, listed: dict[int, tuple[str, str]]
    ) -> dict[int, list[Reason]]:
        """The list or rule that decided comes first, and then what the model found."""
        reasons = (
            self._reasons.of(batch.values, batch.codes, alerts) if self._serving.warm and len(alerts) else {}
        )
        for i, (name, role) in listed.items():
            reasons[i] = [Reason(f"{name}_list", f"{role} is on the {name} list", None), *reasons.get(i, ())]
        if self._serving.rules:
            ruled = (rows["decided_by"] == BY_RULE).nonzero()[0]
            for i, place in zip(ruled.tolist(), rows["deciding_rule"][ruled].tolist(), strict=True):
                reasons[i] = [self._serving.rules.reason(place), *reasons.get(i, ())]
        return reasons

    def status(self) -> dict[str, float]:
        alerts, payments = self.budget.sizes()
        return {
            "review_threshold": 1 / (1 + np.exp(-self.budget.threshold)),
            "alert_budget": min(alerts / payments, 1) if payments else 0,
            "alerts_per_day": alerts,
        }


def _count(rows: Array, alerts: Array, counts: Counter[tuple[str, str]]) -> None:
    counts["scores", "allow"] += len(rows) - len(alerts)
    if not len(alerts):
        return
    columns = (rows[field][alerts].tolist() for field in ("action", "decided_by", "spared"))
    for (action, decider, spared), count in Counter(zip(*columns, strict=True)).items():
        counts["scores", ACTIONS[action]] += count
        counts["alerts", DECIDERS[decider]] += count
        if spared:
            counts["blocks_spared", SPARED[spared]] += count
