"""The report's charts, drawn from the findings."""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import product

from pehra.messages.currencies import in_currency
from pehra.replay.grading.findings import Boundary, Calibration, Comparison, DecisionMap, Detail, Findings
from pehra.replay.report.drawing import Axis, Chart, linear_axis, log_axis, time_axis

SHADES = (0.002, 0.02, 0.1, 0.25, 0.5)
"""The share of alerts at which a cell of a map turns one shade darker. The last is the boundary."""

_FEWEST_IN_BAND = 20


def _percent(share: float) -> str:
    return f"{100 * share:.10f}".rstrip("0").rstrip(".") + "%"


def _number(value: float) -> str:
    return f"{value:,.10g}".replace("-", "−")


_WHOLE = Axis(0, 1, {quarter / 4: _percent(quarter / 4) for quarter in range(5)})


def draw(findings: Findings, comparison: Comparison, detail: Detail) -> dict[str, Chart]:
    boundary, errors, regret = detail.boundary, detail.errors, detail.regret
    recalls = [(c.key, c.name, c.recall_by_period) for c in comparison.contenders]
    mistakes = [("pehra", "Pehra", errors.served), ("frozen", "never flag", errors.never_flag)]
    return {
        "recall": _over_time(findings, _WHOLE, recalls),
        "errors": _over_time(findings, linear_axis(errors.served + errors.never_flag, _percent), mistakes),
        "regret": _over_time(
            findings, linear_axis(regret.cumulative, _number), [("pehra", "", regret.cumulative)]
        ),
        "recent": _over_time(
            findings, linear_axis(regret.by_period, _number), [("pehra", "", regret.by_period)]
        ),
        "precision": _precision_recall(comparison),
        "calibration": _calibration(detail.calibration),
        "before": _map(boundary, boundary.before, findings.source.currency),
        "after": _map(boundary, boundary.after, findings.source.currency),
    }


def _over_time(
    findings: Findings, y: Axis, series: Sequence[tuple[str, str, Sequence[float | None]]]
) -> Chart:
    period_s = findings.period_ms / 1000
    chart = Chart(time_axis(findings.periods, period_s), y)
    middles = [start.timestamp() + period_s / 2 for start in findings.periods]
    for style, label, values in series:
        chart.line(style, zip(middles, values, strict=False), label)
    for drift in findings.drifts:
        chart.line("drift", [(drift.timestamp(), y.low), (drift.timestamp(), y.high)], "drift alarm")
    if findings.comparison:
        chart.boxes("learning", [(chart.x.low, findings.comparison.first.timestamp(), y.low, y.high)])
        chart.legend["learning"] = "learning, not compared"
    return chart


def _precision_recall(comparison: Comparison) -> Chart:
    chart = Chart(_WHOLE, _WHOLE)
    for contender in comparison.contenders:
        chart.line(contender.key, contender.curve, contender.name)
    pehra = comparison.contenders[0]
    chart.dots("pehra", [(pehra.recall, pehra.precision)] if pehra.precision else [])
    return chart


def _calibration(calibration: Calibration) -> Chart:
    bands = [band for band in calibration.bands if band.payments >= _FEWEST_IN_BAND and band.fraud_rate]
    points = [(band.mean_score, band.fraud_rate) for band in bands]
    lowest = min([0.01, *map(min, points)])
    axis = log_axis(10 ** math.floor(math.log10(lowest)), 1, _percent)
    chart = Chart(axis, axis)
    chart.line("pehra", points, "Pehra")
    chart.line("frozen", [(axis.low, axis.low), (1, 1)], "perfect")
    chart.dots("pehra", points)
    return chart


def _map(boundary: Boundary, decisions: DecisionMap, currency: str) -> Chart:
    edges, shares = boundary.rupee_edges, decisions.alert_shares
    hours = Axis(0, 24, {hour: f"{hour:02}:00" for hour in range(0, 25, 6)})
    chart = Chart(hours, log_axis(edges[0], edges[-1], in_currency("₹{:,.0f}", currency).format))
    shades = {
        (band, hour): bisect(SHADES, share)
        for band, hour in product(range(len(shares)), range(24))
        if (share := shares[band][hour]) is not None
    }
    for shade in range(len(SHADES) + 1):
        cells = [cell for cell in shades if shades[cell] == shade]
        chart.boxes(
            f"shade-{shade}", [(hour, hour + 1, edges[band], edges[band + 1]) for band, hour in cells]
        )
    chart.boxes("border", _border({cell for cell in shades if shades[cell] == len(SHADES)}, edges))
    chart.dots("fraud", decisions.frauds)
    return chart


def _border(inside: set[tuple[int, int]], edges: list[float]) -> Iterator[tuple[float, float, float, float]]:
    for (band, hour), side in product(sorted(inside), (0, 1)):
        if (band, hour + 2 * side - 1) not in inside:
            yield hour + side, hour + side, edges[band], edges[band + 1]
        if (band + 2 * side - 1, hour) not in inside:
            yield hour, hour + 1, edges[band + side], edges[band + side]
