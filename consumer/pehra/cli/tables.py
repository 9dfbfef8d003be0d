"""Tables and times, as the commands print them."""

import sys
from datetime import UTC, datetime

from rich import box
from rich.console import Console
from rich.table import Column, Table

from pehra.settings import Settings

_PIPE_WIDTH = 1000  # so that each row stays on one line, for grep


def new_table(*columns: Column | str) -> Table:
    """Text that does not fit goes on to the next line, because an id that is cut short is of no use."""
    folded = (Column(column, overflow="fold") if isinstance(column, str) else column for column in columns)
    return Table(*folded, box=box.SIMPLE_HEAD, pad_edge=False)


def number(heading: str) -> Column:
    return Column(heading, justify="right", no_wrap=True)


def print_table(table: Table) -> None:
    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    Console(markup=False, emoji=False, width=width).print(table)


def iso_time(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat()


def local_time(time_ms: int, settings: Settings) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, settings.timezone):%Y-%m-%d %H:%M}" if time_ms else "-"
