"""`pehra replay`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pehra.cli.options import Config, column_mapping
from pehra.errors import PehraError
from pehra.settings import load_settings
from pehra.settings.section import parse_duration

if TYPE_CHECKING:
    from pehra.replay.grading.findings import Findings
    from pehra.replay.run import OnProgress

_READING, _WRITING = "Reading your files", "Results"


def _option(about: str, panel: str, *names: str, metavar: str = "FILE") -> object:
    return Option(*names, help=about, metavar=metavar, rich_help_panel=panel)


_LABELS = _option("Labels, with columns id, fraud and time.", _READING)
_ALL_FRAUD = _option("Every row of the labels file reports fraud.", _READING, "--all-fraud", metavar="")
_DELAY = _option(
    "Learn from the fraud column, this long after each payment. Default: 7d.", _READING, metavar="TIME"
)
_COLUMN = _option(
    "Your column for a field, as in payer=PAYER_VPA. Repeatable.", _READING, metavar="FIELD=HEADER"
)
_LABEL_COLUMN = _option("The same for the labels file.", _READING, metavar="FIELD=HEADER")
_TIME_FORMAT = _option("A strftime pattern, a unit like epoch_ms, or step:1h.", _READING, metavar="FORMAT")
_SCORES = _option("Write each payment's score and action as CSV.", _WRITING)
_INPUTS = _option("Write each payment's features and aggregates as CSV.", _WRITING)
_SEGMENT = _option("Break the results down by a column, such as kind. Repeatable.", _WRITING, metavar="FIELD")
_REPORT = _option("Write an HTML page that compares Pehra with other models.", _WRITING)
_JSON = _option("Print the report's figures as JSON.", _WRITING, "--json", metavar="")
_SAVE_MODEL = _option("Save what was learnt, for `pehra model import`.", _WRITING)
_REJECTS = _option("Where rows that cannot be read go. Default: NAME.rejects.csv.", _WRITING)


def replay(
    payments: Annotated[
        Path, Argument(help="A file of payments, such as CSV, Parquet or xlsx, or a folder of parts.")
    ],
    labels: Annotated[Path | None, _LABELS] = None,
    all_fraud: Annotated[bool, _ALL_FRAUD] = False,
    label_delay: Annotated[str | None, _DELAY] = None,
    column: Annotated[list[str] | None, _COLUMN] = None,
    label_column: Annotated[list[str] | None, _LABEL_COLUMN] = None,
    time_format: Annotated[str | None, _TIME_FORMAT] = None,
    scores: Annotated[Path | None, _SCORES] = None,
    inputs: Annotated[Path | None, _INPUTS] = None,
    segment: Annotated[list[str] | None, _SEGMENT] = None,
    report: Annotated[Path | None, _REPORT] = None,
    as_json: Annotated[bool, _JSON] = False,
    save_model: Annotated[Path | None, _SAVE_MODEL] = None,
    rejects: Annotated[Path | None, _REJECTS] = None,
    config: Config = None,
) -> None:
    """Backtest on a file of payments, through the live code."""
    from pehra.replay.job import ReplayJob
    from pehra.service import keys

    if all_fraud and not labels:
        raise PehraError("--all-fraud describes the labels file. Give it with --labels FILE.")
    reading = {
        "columns": column_mapping("--column", column),
        "label_columns": column_mapping("--label-column", label_column),
        "time_format": time_format,
    }
    given = settings = load_settings(config, {"input": reading})
    key_file = keys.key_file(save_model) if save_model and not given.secret else None
    if save_model and key_file:  # a deployment that starts from this model takes over its key
        settings = keys.read_beside(save_model, given) or keys.with_new_key(given)
    job = ReplayJob(
        settings=settings,
        config=config,
        payments=payments,
        labels=labels,
        all_fraud=all_fraud,
        delay_ms=_delay_ms(label_delay),
        with_rivals=bool(report or as_json),
        scores=scores,
        inputs=inputs,
        segments=tuple(dict.fromkeys(segment or ())),
        report=report,
        model=save_model,
        rejects=rejects,
    )

    def save_key() -> None:
        if save_model and key_file:
            keys.write_beside(save_model, settings)

    with _progress_bar() as progress:
        findings = job.run(progress, save_key)
    _show(findings, [scores, inputs, report, save_model, key_file], as_json)


def _delay_ms(text: str | None) -> int | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise PehraError(f"--label-delay: {error}.") from None


@contextmanager
def _progress_bar() -> Iterator["OnProgress"]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("", total=1)
        yield lambda doing, share: bar.update(task, description=doing, completed=share)


def _show(findings: "Findings", written: list[Path | None], as_json: bool) -> None:
    """Rejected rows are printed last, and on stderr, so that neither scrolling nor a pipe hides them."""
    from msgspec import json
    from rich.console import Console

    from pehra.replay.summary import rejected_rows, summary

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=not sys.stdout.isatty())
    if as_json:
        sys.stdout.buffer.write(json.encode(findings) + b"\n")
    else:
        for part in summary(findings):
            console.print(part)
        if any(written):
            console.print(f"Wrote {', '.join(str(path) for path in written if path)}.")
        if findings.comparison and not findings.detail:
            console.print("Add --report FILE to compare with a frozen and a retrained model.")
    sys.stdout.flush()
    for rejected in findings.rejected:
        Console(stderr=True, soft_wrap=True).print(rejected_rows(rejected))
