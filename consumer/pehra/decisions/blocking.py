"""Which would-be blocks are carried out. The others are spared, which makes them reviews."""

import math

import numpy as np
from msgspec import Struct

from pehra.compiled import Array, kernel
from pehra.decisions.budget import logit
from pehra.decisions.serving import ScoredBatch, Serving
from pehra.features.catalogue import REPORTS_ON
from pehra.features.scales import MISSING
from pehra.messages.decision import BY_SCORE, CAPPED, EXPLORED, LATE, ONE_REPORT, SWITCHED_OFF
from pehra.messages.internal import BLOCK, REVIEW
from pehra.settings import Settings
from pehra.settings.decisions import BlockingSettings
from pehra.units import DAY_MS

_BURST_PAYMENTS = 10_000
"""Unused blocks are saved up over this many payments, or over a day's if that is more."""


class Allowance(Struct):
    """How many payments one partition may still block, and how much it has let through today to explore."""

    blocks: float = 0.0
    day: int = 0
    explored_paise: int = 0

    def earn(self, payments: int, day_payments: float, limits: BlockingSettings) -> None:
        """Blocks are earned before they are spent, so their share of all payments never passes the cap."""
        most = max(limits.max_share * max(day_payments, _BURST_PAYMENTS), 1)
        self.blocks = min(self.blocks + limits.max_share * payments, most)

    def explore(self, amount_paise: int, local_clock_ms: int, cap_paise: float) -> bool:
        """Take the amount from the day's cap on exploring, if it fits."""
        if local_clock_ms // DAY_MS != self.day:
            self.day, self.explored_paise = local_clock_ms // DAY_MS, 0
        allowed = cap_paise > 0 and self.explored_paise + amount_paise <= cap_paise
        self.explored_paise += amount_paise * allowed
        return allowed


class Blocker:
    """Blocks for one partition, which has an equal share of the cap on exploring."""

    def __init__(self, settings: Settings, serving: Serving, partitions: int) -> None:
        self.allowance, limits = Allowance(), settings.blocking
        self._limits, self._serving, self._late_after_ms = limits, serving, settings.decisions.late_after_ms
        self._threshold_margin = logit(limits.threshold) if limits.enabled else math.inf
        self._explore_paise = limits.explore_rupees_per_day * 100 / partitions
        self._payee_reputation = np.array([f.subject == REPORTS_ON["payee"] for f in serving.basis.features])

    def block(self, rows: Array, batch: ScoredBatch, day_payments: float) -> None:
        """Add the score's blocks to those of the lists and rules, and make reviews of all that are spared."""
        deadline_ms = batch.now_ms - self._late_after_ms
        wanted = _would_block(rows, batch.payments.rows, batch.margins, self._threshold_margin, deadline_ms)
        earned_to = 0  # earning payment by payment makes the blocks the same however they are batched
        for i, lone_report in zip(wanted.tolist(), self._rest_on_one_report(batch, wanted), strict=True):
            self.allowance.earn(i + 1 - earned_to, day_payments, self._limits)
            earned_to, row = i + 1, rows[i]
            if why := self._spare(row, lone_report, int(batch.local_clock_ms[i])):
                row["action"], row["spared"] = REVIEW, why
        self.allowance.earn(len(rows) - earned_to, day_payments, self._limits)

    def _spare(self, row: np.void, lone_report: bool, local_clock_ms: int) -> int:
        """Why not to block it, or 0, which takes a block from the allowance if the score asked for it."""
        if not (self._limits.enabled and self._serving.blocking):
            return SWITCHED_OFF
        if row["late"]:
            return LATE
        if row["decided_by"] != BY_SCORE:  # the limits below do not hold for a list or a rule
            return 0
        if lone_report:
            return ONE_REPORT
        if self.allowance.blocks < 1:
            return CAPPED
        drawn = (int(row["id"][1]) >> 32) / 2**32 < self._limits.explore_share  # by hash, so a redo agrees
        if drawn and self.allowance.explore(int(row["amount_paise"]), local_clock_ms, self._explore_paise):
            row["weight"] = 1 / self._limits.explore_share
            return EXPLORED
        self.allowance.blocks -= 1
        return 0

    def _rest_on_one_report(self, batch: ScoredBatch, which: Array) -> list[bool]:
        """Whether each would be under the threshold, but for a lone report on its payee."""
        if not len(which):
            return []
        lone = batch.values[self._serving.basis.names.index("payee_streak"), which] == 1
        without = batch.codes[which]
        without[:, self._payee_reputation] = MISSING
        resting: list[bool] = (
            lone & (self._serving.committee.margins(without) <= self._threshold_margin)
        ).tolist()
        return resting


@kernel
def _would_block(rows: Array, payments: Array, margins: Array, threshold: float, deadline_ms: int) -> Array:
    """Mark the scores that are late, and those high enough to block. Returns where the blocks are."""
    wanted, count = np.empty(len(rows), np.int64), 0
    for i, row in enumerate(rows):
        # A payment with an old date has probably gone through. But the date may be wrong, or chosen by the
        # sender, so it never overrides a list or a rule.
        backdated = payments[i].late and row.decided_by <= BY_SCORE
        row.late = 0 < payments[i].arrived_ms < deadline_ms or backdated
        if row.decided_by == BY_SCORE and margins[i] > threshold:
            row.action = BLOCK
        if row.action == BLOCK:
            wanted[count], count = i, count + 1
    return wanted[:count]


def let_through(rows: Array) -> None:
    """Undo the blocks in a shadow's or a backtest's SCORED rows. They stopped nothing, so all are learnt."""
    rows["action"][rows["action"] == BLOCK] = REVIEW
    rows["weight"] = 1
