"""`pehra labels`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pehra.cli.options import QUEUED, AsJson, Bootstrap, Config, Prefix, column_mapping, control
from pehra.errors import PehraError

labels = Typer(help="Add labels, or decide on those that were held because their feed looked broken.")


@labels.command()
def add(
    id: Annotated[str | None, Argument(metavar="[ID]", help="The payment's id.")] = None,
    fraud: Annotated[
        bool, Option("--fraud", "--all-fraud", help="It was fraud. With --file: every row was.")
    ] = False,
    good: Annotated[bool, Option("--good", help="It was not fraud.")] = False,
    file: Annotated[Path | None, Option(help="A file of labels, such as a chargeback export.")] = None,
    label_column: Annotated[
        list[str] | None, Option(metavar="FIELD=HEADER", help="The file's header for a field.")
    ] = None,
    source: Annotated[
        str | None,
        Option(help="Who says so, where a row does not.", show_default="analyst, or for a file chargeback"),
    ] = None,
    as_json: AsJson = False,
    config: Config = None,
    bootstrap: Bootstrap = None,
    prefix: Prefix = None,
) -> None:
    """Say whether a payment was fraud, or send a file of labels."""
    if file and good:
        raise PehraError("--good is for one ID. In a file, give each good payment `false` in a fraud column.")
    if (id is None) == (file is None) or (not file and fraud == good):
        raise PehraError("Give an ID with --fraud or --good, or else give --file.")

    from pehra.cli import adding_labels

    deployment = control(config, bootstrap, prefix)
    if file:
        columns = column_mapping("--label-column", label_column)
        added = adding_labels.from_file(deployment, file, columns, fraud, source or "chargeback")
    else:
        added = adding_labels.one(deployment, id or "", fraud, source or "analyst")
    print(json.dumps(added._asdict()) if as_json else added.in_words())


@labels.command()
def release(config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None) -> None:
    """The held labels are true: learn from them."""
    done = control(config, bootstrap, prefix).decide_on_suspects(release=True)
    print("Any labels that were held are released, and now count." if done else QUEUED)


@labels.command()
def discard(config: Config = None, bootstrap: Bootstrap = None, prefix: Prefix = None) -> None:
    """The held labels are wrong: drop them."""
    done = control(config, bootstrap, prefix).decide_on_suspects(release=False)
    print("Any labels that were held are discarded. Send the true ones again." if done else QUEUED)
