"""What the model learnt: where it draws the line, and the reasons that it gave."""

from collections import defaultdict

import numpy as np

from pehra.compiled import Array
from pehra.features.local_time import local_hours
from pehra.messages.internal import ACTIONS
from pehra.messages.outgoing import Reason
from pehra.model.committee import Committee
from pehra.replay.grading.findings import Boundary, CitedFeature, DecisionMap, TopAlert
from pehra.replay.grading.span import GradedSpan, moment, moment_of, ratios

_MAP_PAYMENTS, _MAP_FRAUDS, _AMOUNT_BANDS, _FEWEST_IN_CELL = 500_000, 250, 18, 3
_CITED_FEATURES, _TOP_ALERTS = 8, 10


def turning_point(span: GradedSpan) -> int:
    """What divides "before" from "after": the last drift alarm, or else the middle of the span."""
    drift = _last_drift(span)
    return int(span.positions[len(span.positions) // 2]) if drift is None else drift


def boundary(span: GradedSpan) -> Boundary:
    """Two models' decisions on the same real payments.

    Many features follow from the amount and the hour, so made-up payments on a grid would mislead.
    """
    run, drift = span.run, _last_drift(span)
    # An alarm comes hours after the change, so the period before its own is the last that is untouched.
    early = span.first_period if drift is None else max(int(run.periods.holding(np.array(drift))) - 1, 0)
    then, end = int(run.periods.starts[early]), len(run.scores)
    sample = span.positions[:: len(span.positions) // _MAP_PAYMENTS + 1]
    edges = _rupee_edges(span)
    hours, rupees = _places(span, sample)
    cells = np.digitize(rupees, edges[1:-1]) * 24 + hours.astype(int)
    payments = np.bincount(cells, minlength=_AMOUNT_BANDS * 24)

    def decisions(committee: Committee, start: int, stop: int) -> DecisionMap:
        margins = span.each_block(committee.margins, sample)
        alerts = margins > np.quantile(margins, 1 - span.alerts.mean())
        shares = ratios(np.bincount(cells, alerts, len(payments)), payments * (payments >= _FEWEST_IN_CELL))
        frauds = (start + np.flatnonzero(span.truth[start:stop] == 1))[-_MAP_FRAUDS:]
        dots = np.column_stack(_places(span, frauds)).round(2).tolist()
        rows = [shares[band * 24 : band * 24 + 24] for band in range(_AMOUNT_BANDS)]
        return DecisionMap(moment_of(run, max(stop - 1, 0)), rows, [(hour, amount) for hour, amount in dots])

    return Boundary(
        drift=None if drift is None else moment_of(run, drift),
        rupee_edges=edges.tolist(),
        before=decisions(run.committees[early], 0, then),
        after=decisions(run.committees[-1], then if drift is None else drift, end),
    )


def cited_features(span: GradedSpan) -> list[CitedFeature]:
    """The features that were most often given as reasons."""
    alerts, turn = span.positions[span.alerts], turning_point(span)
    cited: dict[str, dict[int, Reason]] = defaultdict(dict)
    for position in alerts.tolist():
        for reason in span.run.reasons.get(position, ()):
            if reason.share is not None:  # a rule or a list is nothing that the model learnt
                cited[reason.feature][position] = reason
    found = []
    for feature in sorted(cited, key=lambda feature: -len(cited[feature]))[:_CITED_FEATURES]:
        positions = np.array(list(cited[feature]))
        before, after = ratios(*(np.bincount(some >= turn, minlength=2) for some in (positions, alerts)))
        reasons = sorted(cited[feature].values(), key=lambda reason: reason.share or 0)
        precision = float(span.truth[positions].mean())
        found.append(CitedFeature(feature, reasons[len(reasons) // 2].text, before, after, precision))
    return found


def top_alerts(span: GradedSpan) -> list[TopAlert]:
    """By the rupees at risk: the amount times the score."""
    run, alerts = span.run, np.flatnonzero(span.alerts)
    at_risk = span.rupees[alerts] * span.scores[alerts]
    return [
        TopAlert(
            id=run.payments.ids.between(position, position + 1)[0],
            time=moment(run, run.payments.time_ms[position]),
            rupees=int(run.payments.amount_paise[position]) / 100,
            score=float(run.scores[position]),
            action=ACTIONS[run.actions[position]],
            fraud=bool(span.truth[position]),
            reasons=[reason.text for reason in run.reasons.get(position, ())],
        )
        for position in span.positions[alerts[np.argsort(-at_risk, kind="stable")[:_TOP_ALERTS]]].tolist()
    ]


def _last_drift(span: GradedSpan) -> int | None:
    inside = [drift for drift in span.run.drifts if span.positions[0] < drift < span.positions[-1]]
    return inside[-1] if inside else None


def _places(span: GradedSpan, positions: Array) -> tuple[Array, Array]:
    payments = span.run.payments
    hours = local_hours(payments.time_ms[positions], span.run.settings.timezone)
    return hours, payments.amount_paise[positions] / 100


def _rupee_edges(span: GradedSpan) -> Array:
    low, high = np.quantile(span.rupees, [0.002, 0.9999])
    low = max(low, 1)
    return np.geomspace(
        low, max(high, np.quantile(span.rupees[span.fraud], 0.99), 10 * low), _AMOUNT_BANDS + 1
    )
