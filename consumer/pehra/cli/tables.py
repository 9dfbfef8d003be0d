"""Tables and times, as the commands print them."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from rich import box
from rich.columns import Columns
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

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


def print_facts(facts: Mapping[str, Sequence[str]]) -> None:
    """Each heading beside its lines. One with no lines is left out."""
    table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for heading, lines in facts.items():
        if lines:
            table.add_row(heading, "\n".join(map(printable, lines)))
    print_table(table)


def print_columns(cells: Iterable[str]) -> None:
    Console().print(Columns(map(Text, cells), padding=(0, 3), column_first=True))


def printable(text: str) -> str:
    r"""An id comes from outside, and must not give the terminal orders.

    >>> print(printable("T1\x1b[2J"))
    'T1\x1b[2J'
    """
    return text if text.isprintable() else repr(text)


def local_time_of(iso_text: str, settings: Settings) -> str:
    return local_time(round(datetime.fromisoformat(iso_text).timestamp() * 1000), settings)


def iso_time(time_ms: int) -> str:
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat()


def local_time(time_ms: int, settings: Settings) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, settings.timezone):%Y-%m-%d %H:%M}" if time_ms else "-"
