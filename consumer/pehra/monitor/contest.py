"""Which of two deployments did better on the same labelled payments, and how sure that is.

Fraud comes in bursts, so payments are not independent. The uncertainty comes from a bootstrap that draws
whole stretches of time, the same ones for both sides.
"""

from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from pehra.compiled import Array

FEWEST_FRAUDS = 20
MARGIN = 0.02
"""A winner's lead must exceed this, since even equal settings differ a little by when each model arrives."""

_STRETCHES, _DRAWS, _THRESHOLDS = 30, 2000, 1000

Winner = Literal["live", "shadow"]


class Answers(NamedTuple):
    """What one side said of each payment."""

    margins: Array
    flagged: Array
    rule_sets: Array
    """Which set of rules it had, for a payment that matched any. Otherwise 0."""


class Measure(Struct, frozen=True):
    live: float
    shadow: float
    low: float
    high: float
    """The 95% interval of the shadow's figure less the live one."""

    @property
    def winner(self) -> Winner | None:
        return "shadow" if self.low > MARGIN else "live" if self.high < -MARGIN else None


class Contest(Struct, frozen=True):
    payments: int
    frauds: int
    rules_differ: bool
    average_precision: Measure
    recall: Measure
    rupee_recall: Measure
    precision: Measure
    alert_share: Measure

    @property
    def winner(self) -> Winner | None:
        """The scores decide. If they are level, the alerts do, but only between different rules.

        With the same rules, alerts differ only by where each budget happens to have put its threshold.
        """
        if self.frauds < FEWEST_FRAUDS:
            return None
        by_alerts = {self.recall.winner, self.precision.winner} - {None} if self.rules_differ else set()
        return self.average_precision.winner or (by_alerts.pop() if len(by_alerts) == 1 else None)


def judge(fraud: Array, rupees: Array, weights: Array, live: Answers, shadow: Answers) -> Contest:
    """The payments are in order of time, and each stands for `weights` payments. At least one is fraud."""
    bootstrap = _Bootstrap(fraud, weights)
    frauds, payments = bootstrap.total(fraud), bootstrap.total(np.ones(len(fraud)))

    def figures(side: Answers) -> list[Array]:
        caught, alerts = bootstrap.total(fraud & side.flagged), bootstrap.total(side.flagged)
        return [
            _average_precision(bootstrap, fraud, side.margins),
            _share(caught, frauds),
            _share(bootstrap.total(rupees * (fraud & side.flagged)), bootstrap.total(rupees * fraud)),
            _share(caught, alerts),
            _share(alerts, payments),
        ]

    with_fraud = frauds > 0  # a draw that has no fraud says nothing
    pairs = zip(figures(live), figures(shadow), strict=True)
    measures = [_measure(of_live[with_fraud], of_shadow[with_fraud]) for of_live, of_shadow in pairs]
    rules_differ = not np.array_equal(live.rule_sets, shadow.rule_sets)
    return Contest(round(payments[0]), int(fraud.sum()), rules_differ, *measures)


def _measure(live: Array, shadow: Array) -> Measure:
    """The interval is symmetric. With only a few bursts of fraud, the draws' own quantiles are lopsided."""
    lead, *drawn = shadow - live
    half_width = np.quantile(np.abs(np.array(drawn) - lead), 0.95)
    return Measure(float(live[0]), float(shadow[0]), float(lead - half_width), float(lead + half_width))


class _Bootstrap:
    """Each result has a row for the payments as they were, and then one for each draw."""

    def __init__(self, fraud: Array, weights: Array) -> None:
        self._weights, self._stretch = weights, np.arange(len(fraud)) * _STRETCHES // len(fraud)
        draws = np.random.default_rng(0).multinomial(_STRETCHES, [1 / _STRETCHES] * _STRETCHES, _DRAWS)
        self._draws = np.vstack([np.ones(_STRETCHES), draws])

    def total(self, values: Array) -> Array:
        totals: Array = self._draws @ np.bincount(self._stretch, values * self._weights, _STRETCHES)
        return totals

    def totals_by_band(self, values: Array, bands: Array, count: int) -> Array:
        cells = np.bincount(self._stretch * count + bands, values * self._weights, _STRETCHES * count)
        totals: Array = self._draws @ cells.reshape(_STRETCHES, count)
        return totals


def _average_precision(bootstrap: _Bootstrap, fraud: Array, margins: Array) -> Array:
    """Payments between two thresholds are flagged together. The thresholds are the frauds' own scores."""
    thresholds = np.unique(np.quantile(margins[fraud], np.linspace(0, 1, _THRESHOLDS), method="nearest"))
    bands, count = len(thresholds) - thresholds.searchsorted(margins, "right"), len(thresholds) + 1
    frauds = bootstrap.totals_by_band(fraud, bands, count)
    flagged = bootstrap.totals_by_band(np.ones(len(fraud)), bands, count).cumsum(axis=1)
    return _share((frauds * _share(frauds.cumsum(axis=1), flagged)).sum(axis=1), frauds.sum(axis=1))


def _share(part: Array, whole: Array) -> Array:
    shares: Array = np.divide(part, whole, out=np.zeros_like(part), where=whole > 0)
    return shares
