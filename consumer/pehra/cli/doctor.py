"""`pehra doctor`."""

import json

from typer import Exit

from pehra.cli.options import AsJson, Bootstrap, Config, Prefix, kafka_settings

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def doctor(
    as_json: AsJson = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
) -> None:
    """Check the cluster, rights and input. It writes nothing, and exits 1 if a check fails."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from pehra.kafka.cluster import Cluster
    from pehra.service.doctor import examine

    findings = list(examine(Cluster(kafka_settings(config, bootstrap, prefix))))
    if as_json:
        print(json.dumps([{"check": check, **finding._asdict()} for check, finding in findings], indent=2))
    else:
        table, console = Table.grid(padding=(0, 2)), Console()
        for check, (verdict, text) in findings:
            table.add_row(Text(verdict, _COLOURS[verdict]), check, Text(text, overflow="fold"))
        console.print(table)
    if any(finding.verdict == "fail" for _, finding in findings):
        raise Exit(1)
