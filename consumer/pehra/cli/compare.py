"""`pehra compare`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pehra.cli.options import AsJson, Bootstrap, Config, Prefix, kafka_settings
from pehra.errors import PehraError
from pehra.settings.section import parse_duration

if TYPE_CHECKING:
    from pehra.monitor.contest import Contest

_MEASURES = {
    "average_precision": ("Average precision", ".3f"),
    "recall": ("Frauds caught", ".1%"),
    "rupee_recall": ("Fraud rupees caught", ".1%"),
    "precision": ("Alerts that were fraud", ".1%"),
    "alert_share": ("Payments flagged", ".2%"),
}


def compare(
    name: Annotated[str, Argument(help="The name that was given to --shadow.")],
    since: Annotated[
        str, Option(metavar="TIME", help="Use the verdicts of this last stretch of time.")
    ] = "7d",
    as_json: AsJson = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
) -> None:
    """Say whether a shadow or the live deployment did better, on the same labelled payments."""
    from msgspec import json, structs

    from pehra.kafka.cluster import Cluster
    from pehra.service import manifest, shadow

    try:
        since_ms = parse_duration(since)
    except ValueError as error:
        raise PehraError(f"--since: {error}.") from None
    cluster = Cluster(kafka_settings(config, bootstrap, prefix, name))
    contest = shadow.compare(cluster, since_ms)
    if as_json:
        verdict = {"winner": contest.winner, "verdict": _verdict(contest, name)}
        print(json.encode(verdict | structs.asdict(contest)).decode())
    else:
        print(f"Both scored {contest.payments:,} labelled payments, of which {contest.frauds:,} were fraud.")
        _print_measures(contest, name, manifest.completed(cluster.live).input.reporting_currency)
        print(_verdict(contest, name))


def _print_measures(contest: "Contest", name: str, currency: str) -> None:
    from pehra.cli.tables import new_table, number, print_table
    from pehra.messages.currencies import in_currency

    table = new_table("", *map(number, ["Live", f"Shadow {name}", "Difference", "95% interval"]))
    for field, (title, form) in _MEASURES.items():
        each = getattr(contest, field)
        difference, interval = each.shadow - each.live, f"{each.low:+{form}} to {each.high:+{form}}"
        figures = f"{each.live:{form}}", f"{each.shadow:{form}}", f"{difference:+{form}}", interval
        table.add_row(in_currency(title, currency), *figures)
    print_table(table)


def _verdict(contest: "Contest", name: str) -> str:
    from pehra.monitor.contest import FEWEST_FRAUDS

    if contest.winner:
        better = f"Shadow {name}" if contest.winner == "shadow" else "The live deployment"
        if contest.average_precision.winner:
            return f"{better} is better: its scores rank fraud higher."
        return f"{better} is better: the scores are level, but its rules choose better alerts."
    if contest.frauds < FEWEST_FRAUDS:
        return f"It is too close to call on so few frauds. A verdict needs {FEWEST_FRAUDS}."
    if {contest.recall.winner, contest.precision.winner} == {"live", "shadow"}:
        return "It is too close to call: one catches more fraud, and the other raises fewer false alerts."
    return "It is too close to call."
