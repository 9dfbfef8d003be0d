"""`pehra dead-letters`."""

import json

from typer import Typer

from pehra.cli.options import AsJson, Bootstrap, Config, Prefix, control

dead_letters = Typer(help="See why messages could not be used, and send them again once that is mended.")


@dead_letters.command("list")
def list_(
    as_json: AsJson = False, config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None
) -> None:
    """Count the dead letters that have not been sent again, by cause."""
    from pehra.cli.tables import iso_time, local_time, new_table, number, print_table
    from pehra.service.dead_letters import summarise

    cluster = control(config, bootstrap, prefix).cluster
    found = summarise(cluster)
    if as_json:
        groups = [
            fault._asdict() | {"count": t.count, "first": iso_time(t.first_ms), "last": iso_time(t.last_ms)}
            for fault, t in found
        ]
        print(json.dumps(groups))
    elif found:
        table = new_table(number("Count"), "Cause", "Reason", "Topic", "Latest")
        for (topic, cause, reason), tally in found:
            table.add_row(
                f"{tally.count:,}", cause, reason, topic, local_time(tally.last_ms, cluster.settings)
            )
        print_table(table)
    else:
        print("There are no dead letters.")


@dead_letters.command()
def retry(
    as_json: AsJson = False, config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None
) -> None:
    """Send again, once each, the dead letters that these settings can read. Restart Pehra with them first."""
    from pehra.service import dead_letters

    sent, left = dead_letters.retry(control(config, bootstrap, prefix).cluster)
    if as_json:
        print(json.dumps({"retried": sent, "unreadable": left}))
    else:
        print(
            f"Sent {sent:,} again." + f" These settings still cannot read {left:,}, which stay." * bool(left)
        )
