"""`pehra alerts`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pehra.cli.options import AsJson, Bootstrap, Config, Prefix, control, moment_ms
from pehra.settings import Settings

if TYPE_CHECKING:
    from pehra.messages.questions import Alert

_ON_SCREEN, _MOST = 50, 100_000


def alerts(
    since: Annotated[
        str | None,
        Option(metavar="TIME", help="An ISO 8601 time, or how long ago, such as 24h."),
    ] = None,
    only_open: Annotated[bool, Option("--open", help="Only those that have no label yet.")] = False,
    limit: Annotated[
        int | None,
        Option(
            min=1,
            max=_MOST,
            help="The most to list.",
            show_default=f"{_ON_SCREEN} in a table, else {_MOST:,}",
        ),
    ] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="Write them to this CSV file.")] = None,
    as_json: AsJson = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
) -> None:
    """List flagged payments, the largest expected loss first. It needs a learner."""
    from msgspec import json

    from pehra.service import questions

    cluster = control(config, bootstrap, prefix).cluster
    since_ms = moment_ms("--since", since, cluster.settings) if since else 0
    most = limit or (_MOST if csv or as_json else _ON_SCREEN)
    found, matches = questions.alerts(cluster, since_ms, only_open, most)
    if csv:
        _write(found, csv)
    if as_json:
        sys.stdout.buffer.write(json.encode(found) + b"\n")
    elif csv:
        print(f"Wrote {len(found):,} alerts to {csv}.")
    elif found:
        _print(found, cluster.settings)
    else:
        print("There are no such alerts.")
    if matches > len(found):
        print(
            f"These are the largest {len(found):,} of {matches:,}. See --limit and --since.", file=sys.stderr
        )


def _print(found: "list[Alert]", settings: Settings) -> None:
    from pehra.cli.tables import local_time_of, new_table, number, print_table, printable

    table = new_table("Id", "Time", *map(number, ("Amount", "Score", "Loss")), "Action", "First reason")
    for alert in found:
        figures = f"{alert.amount:,.0f}", f"{alert.score:.2f}", f"{alert.expected_loss:,.0f}"
        texts = printable(alert.id), local_time_of(alert.time, settings)
        table.add_row(*texts, *figures, alert.action, *alert.reasons[:1])
    print_table(table)


def _write(found: "list[Alert]", path: Path) -> None:
    import polars as pl
    from msgspec import structs

    from pehra.messages.questions import Alert
    from pehra.replay.files import write_csv

    rows = [structs.asdict(alert) | {"reasons": "; ".join(alert.reasons)} for alert in found]
    write_csv(pl.DataFrame(rows, schema=Alert.__struct_fields__), path)
