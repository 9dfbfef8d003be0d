"""Which would-be blocks are carried out, and which become reviews."""

import numpy as np
from msgspec import Struct

from pehra.compiled import Array
from pehra.decisions.budget import logit
from pehra.decisions.serving import Batch, Serving
from pehra.features.catalogue import PAYEE_REPUTATION
from pehra.features.scales import MISSING
from pehra.messages.decision import BY_SCORE, CAPPED, EXPLORED, LATE, ONE_REPORT, SWITCHED_OFF
from pehra.messages.internal import BLOCK, REVIEW
from pehra.settings.decisions import Blocking
from pehra.units import DAY_MS

_BURST_PAYMENTS = 10_000
"""Unused blocks are saved up over this many payments, or over a day's if that is more."""


class Allowance(Struct):
    """What one partition may still block and let through."""

    blocks: float = 0.0
    day: int = 0
    explored_paise: int = 0

    def earn(self, payments: int, day_payments: float, limits: Blocking) -> None:
        """Blocks are earned before they are spent, so their share of all payments never passes the cap."""
        most = max(limits.max_share * max(day_payments, _BURST_PAYMENTS), 1)
        self.blocks = min(self.blocks + limits.max_share * payments, most)

    def explore(self, amount_paise: int, local_clock_ms: int, cap_paise: float) -> bool:
        if local_clock_ms // DAY_MS != self.day:
            self.day, self.explored_paise = local_clock_ms // DAY_MS, 0
        allowed = cap_paise > 0 and self.explored_paise + amount_paise <= cap_paise
        self.explored_paise += amount_paise * allowed
        return allowed


class Blocker:
    """For one of `partitions` equal parts of the traffic."""

    def __init__(self, limits: Blocking, serving: Serving, partitions: int) -> None:
        self.allowance = Allowance()
        self._limits, self._serving = limits, serving
        self._margin = logit(limits.threshold)
        self._explore_paise = limits.explore_rupees_per_day * 100 / partitions
        self._reports = np.isin(serving.basis.names, list(PAYEE_REPUTATION))

    def block(self, rows: Array, batch: Batch, day_payments: float) -> None:
        """Add the score's blocks to those of the lists and rules, and make reviews of all that are spared."""
        if self._limits.enabled:
            rows["action"][(batch.margins > self._margin) & (rows["decided_by"] == BY_SCORE)] = BLOCK
        wanted = (rows["action"] == BLOCK).nonzero()[0]
        earned_to = 0
        for i, lone_report in zip(wanted.tolist(), self._rest_on_one_report(batch, wanted), strict=True):
            self.allowance.earn(i + 1 - earned_to, day_payments, self._limits)
            earned_to, row = i + 1, rows[i]
            if why := self._spare(row, lone_report, int(batch.local_clock_ms[i])):
                row["action"], row["spared"] = REVIEW, why
        self.allowance.earn(len(rows) - earned_to, day_payments, self._limits)

    def _spare(self, row: np.void, lone_report: bool, local_clock_ms: int) -> int:
        """Why not to block it, or 0. The limits on the model's blocks do not hold for a list or a rule."""
        if not (self._limits.enabled and self._serving.blocking):
            return SWITCHED_OFF
        if row["late"]:
            return LATE
        if row["decided_by"] != BY_SCORE:
            return 0
        if lone_report:
            return ONE_REPORT
        if self.allowance.blocks < 1:
            return CAPPED
        drawn = (int(row["id"][1]) >> 32) / 2**32 < self._limits.explore_share
        if drawn and self.allowance.explore(int(row["amount_paise"]), local_clock_ms, self._explore_paise):
            row["weight"] = 1 / self._limits.explore_share
            return EXPLORED
        self.allowance.blocks -= 1
        return 0

    def _rest_on_one_report(self, batch: Batch, which: Array) -> list[bool]:
        """Whether each would be under the threshold, but for a lone report on its payee."""
        if not len(which):
            return []
        lone = batch.values[self._serving.basis.names.index("payee_streak"), which] == 1
        without = batch.codes[which]
        without[:, self._reports] = MISSING
        resting: list[bool] = (lone & (self._serving.committee.margins(without) <= self._margin)).tolist()
        return resting
