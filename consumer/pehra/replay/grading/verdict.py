"""The answer in words."""

from typing import Literal

from pehra.messages.currencies import in_currency
from pehra.plurals import counted
from pehra.replay.feed import USUAL_DELAY_MS, Feed
from pehra.replay.grading.findings import Comparison, Conclusion, Contender, InputSummary, Standing
from pehra.replay.words import duration, listed, money, opening, percent
from pehra.settings.section import parse_duration

FEWEST_REPORTS, FEWEST_FRAUDS, FEWEST_ALERTS = 100, 50, 50
_AS_MANY = {"behind": "fewer", "level": "about as many", "ahead": "more"}
_DELAYS = ("3d", "2d", "1d", "12h", "6h", "3h", "1h", "30m", "10m", "1m")
_SPANS_A_DELAY = 4
"""A file must cover this many label delays, or too much of it passes before the first labels come."""


def give_verdict(feed: Feed, source: InputSummary, comparison: Comparison | None) -> Conclusion:
    lack, usual_advice = _missing_evidence(source, comparison)
    if lack or comparison is None:
        advice = _shorter_delay(feed, source) or usual_advice
        return Conclusion("too_thin", "The evidence is too thin for a verdict.", f"{lack} {advice}".strip())
    pehra, *rivals = comparison.contenders
    catch = f"{pehra.caught:,} of {comparison.frauds:,} frauds ({percent(pehra.recall)})"
    currency = source.currency
    saved = (
        f"{money(pehra.rupees_caught, currency)} of the {money(comparison.fraud_rupees, currency)} at stake"
    )
    alerts = f"{comparison.alerts:,} alerts on {comparison.payments:,} payments"
    if not rivals:
        return Conclusion("alone", f"Pehra caught {catch} and {saved}.", f"It raised {alerts}.")
    text = f"With {alerts}, it caught {catch} and {saved}."
    for yours in (rival for rival in rivals if rival.key == "yours"):
        text += f" {opening(yours.name)} caught {yours.caught:,} and {money(yours.rupees_caught, currency)}."
    standings = set(map(_standing, rivals))
    headline = in_currency(_headline(rivals), currency)
    return Conclusion(standings.pop() if len(standings) == 1 else "mixed", headline, text)


def _standing(rival: Contender) -> Standing | Literal["mixed"]:
    """By frauds, unless Pehra lost on rupees."""
    if rival.pehra_on_rupees == "behind":
        return "mixed" if rival.pehra_on_frauds == "ahead" else "behind"
    return rival.pehra_on_frauds or "level"


def _headline(rivals: list[Contender]) -> str:
    """Always both counts and rupees, since they can disagree. A loss is named first."""
    alike: dict[str, list[str]] = {}
    for rival in sorted(rivals, key=lambda one: "behind" not in (one.pehra_on_frauds, one.pehra_on_rupees)):
        alike.setdefault(_how_it_compares(rival), []).append(rival.name)
    return " ".join(
        f"Against {listed(names)}, {'it' if place else 'Pehra'} caught {catch}."
        for place, (catch, names) in enumerate(alike.items())
    )


def _how_it_compares(rival: Contender) -> str:
    frauds, amounts = rival.pehra_on_frauds or "level", rival.pehra_on_rupees or "level"
    if frauds == amounts:
        return f"{_AS_MANY[frauds]} frauds and rupees"
    joint = "but" if "behind" in (frauds, amounts) else "and"
    return f"{_AS_MANY[frauds]} frauds {joint} {_AS_MANY[amounts]} rupees"


def _shorter_delay(feed: Feed, source: InputSummary) -> str:
    """Advice for a file that is too short for the label delay that was assumed for it."""
    span_ms = (source.last - source.first).total_seconds() * 1000
    if not (feed.assumes_delay and len(feed.delays_ms)) or span_ms >= _SPANS_A_DELAY * USUAL_DELAY_MS:
        return ""
    fitting = [text for text in _DELAYS if _SPANS_A_DELAY * parse_duration(text) <= span_ms] or [_DELAYS[-1]]
    left_ms = source.last.timestamp() * 1000 - feed.reported_payments_ms()
    enough = [text for text in fitting if (left_ms >= parse_duration(text)).sum() >= FEWEST_REPORTS]
    delay = (enough or fitting)[0]
    wait = f", with PEHRA_LABELS__WAIT={delay}" if parse_duration(delay) < source.wait_ms else ""
    caveat = (
        "If your reports take longer, that flatters Pehra." if enough else "A verdict also needs more fraud."
    )
    return (
        f"The file covers {duration(span_ms)}, too short for the default label delay of "
        f"{duration(USUAL_DELAY_MS)}. Try --label-delay {delay}{wait}. {caveat}"
    )


def _missing_evidence(source: InputSummary, comparison: Comparison | None) -> tuple[str, str]:
    """What a verdict lacks, if anything, and the usual remedy."""
    if not source.labels:
        return "There are no labels, so nothing was learnt and the scores mean nothing.", ""
    frauds, alerts = (comparison.frauds, comparison.alerts) if comparison else (0, 0)
    labels, budget = "Check the labels", "Raise the alert budget"
    for found, fewest, noun, where, remedy in (
        (source.reports, FEWEST_REPORTS, "fraud report", "arrived before the file ended", labels),
        (frauds, FEWEST_FRAUDS, "fraud", "could be graded once the models had had time to learn", labels),
        (alerts, FEWEST_ALERTS, "alert", "fitted in the budget", budget),
    ):
        if found < fewest:
            few = f"Only {counted(found, noun)}" if found else f"No {noun}"
            return f"{few} {where}, and a verdict needs {fewest}.", f"{remedy}, or try a longer file."
    return "", ""
