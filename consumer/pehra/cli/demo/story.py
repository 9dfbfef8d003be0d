"""What the demo tells: Pehra beside a frozen copy of itself, graded by the simulator's truth."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.decisions.budget import Budget
from pehra.features.local_time import local_ms
from pehra.messages.hashing import hash_ids
from pehra.messages.internal import ALLOW, BLOCK, Scored
from pehra.model.basis import Basis
from pehra.model.committee import Committee
from pehra.settings import Settings
from pehra.settings.decisions import BlockingSettings
from pehra.units import DAY_MS
from pehra_sim import Simulation, Tick


class Grade(NamedTuple):
    """Of some stretch of time. A ratio whose denominator is zero is None."""

    payments: int
    frauds: int
    error: float | None
    never_flag_error: float | None
    recall: float | None
    frozen_recall: float | None
    blocked: int
    goods_blocked: int


class PlotPoint(NamedTuple):
    day: float
    last_day: Grade
    regret: float | None


class Story:
    """The frozen model keeps the weights from before the first move. It has the same features and budget."""

    def __init__(self, simulation: Simulation, settings: Settings) -> None:
        self.simulation, self.payments = simulation, 0
        self.plot_points: list[PlotPoint] = []
        self._settings = settings
        self._frozen = Committee.untrained(Basis(settings.signals, settings.aggregates))
        self._ticks: list[Tick] = []
        self._frozen_budget = Budget(settings.decisions)

    @property
    def day(self) -> float:
        return self._day_of(self.simulation.now_ms)

    @property
    def moves(self) -> list[tuple[float, str]]:
        return [(self._day_of(move.time_ms), move.description) for move in self.simulation.moves]

    def add(self, tick: Tick, scored: list[Scored], committee: Committee, regret: float | None) -> None:
        if not scored:
            return
        rows, codes = joined([block.rows for block in scored]), np.concatenate([b.codes for b in scored])
        by_id, wanted = rows["id"][:, 0].argsort(), hash_ids(tick.payments["id"].to_list())[:, 0]
        order = by_id[rows["id"][by_id, 0].searchsorted(wanted)]
        rows, codes = rows[order], codes[order]
        if not self.simulation.moves:
            self._frozen = committee
        payments = tick.payments.with_columns(
            day=(pl.col("time_ms") - self.simulation.start_ms) / DAY_MS,
            likely=rows["margin"] > 0,
            flagged=rows["action"] != ALLOW,
            blocked=rows["action"] == BLOCK,
            frozen_flagged=self._frozen_alerts(rows, codes),
        )
        self._ticks.append(Tick(payments, tick.labels))
        self.payments += len(payments)
        if self.day >= 1:
            self.plot_points.append(PlotPoint(self.day, self.grade(self.day - 1, self.day), regret))

    def grade(self, from_day: float, to_day: float) -> Grade:
        frames = [frame for frame, _ in self._ticks if frame["day"][-1] >= from_day] or [self._ticks[-1][0]]
        part, fraud = pl.concat(frames).filter(pl.col("day").is_between(from_day, to_day)), pl.col("fraud")
        figures = part.select(
            payments=pl.len(),
            frauds=fraud.sum(),
            error=(pl.col("likely") != fraud).mean(),
            never_flag_error=fraud.mean(),
            recall=pl.col("flagged").filter(fraud).mean(),
            frozen_recall=pl.col("frozen_flagged").filter(fraud).mean(),
            blocked=pl.col("blocked").sum(),
            goods_blocked=(pl.col("blocked") & ~fraud).sum(),
        )
        return Grade(*figures.row(0))

    def write_report(self, path: Path) -> None:
        """To a backtest, a payment that was blocked is one that another system stopped."""
        from pehra.replay.report import report_on_frames

        payments, labels = map(pl.concat, zip(*self._ticks, strict=True))
        payments = payments.with_columns(outcome=pl.when("blocked").then(pl.lit("blocked")))
        report_on_frames(
            payments, labels, self._settings.model_copy(update={"blocking": BlockingSettings()}), path
        )

    def _frozen_alerts(self, rows: Array, codes: Array) -> Array:
        moved = bool(self.simulation.moves)
        margins = self._frozen.margins(codes) if moved else rows["margin"].astype(float)
        times_ms = local_ms(rows["time_ms"], self._settings.timezone)
        alerts: Array = margins > self._frozen_budget.spend(margins, times_ms, bool(rows["warm"].all()))
        return alerts if moved else rows["action"] != ALLOW

    def _day_of(self, time_ms: int) -> float:
        return (time_ms - self.simulation.start_ms) / DAY_MS
