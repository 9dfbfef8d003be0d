"""What every kind of file is turned into: headers, and chunks of cells."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np
import polars as pl

from pehra.compiled import Array
from pehra.errors import PehraError
from pehra.messages.batch import Fault, Keys, Rows
from pehra.messages.columns import Column
from pehra.messages.formats.shape import Objects, Shape
from pehra.messages.vocabulary import Skip

HEADER_SEARCH_ROWS = 50
MAX_COLUMNS = 2000
_CHUNK_CELLS = 400_000


class Cells(Rows, Protocol):
    """Some rows of a file."""

    lines: pl.Series

    def series(self, path: Keys) -> pl.Series:
        """As `at`. Where the values are of several types, it has only those that are text."""

    def originals(self) -> tuple[list[str], pl.DataFrame]:
        """The titles and the cells that rejected rows are shown with."""


@dataclass(frozen=True)
class Table:
    headers: list[Keys]
    chunks: Callable[[Sequence[Keys]], Iterator[Cells]]
    """Reads the file from its top, given the paths that are needed."""
    has_header_row: bool = True
    """If not, the headers are those of the first rows, and later rows may have more."""
    parts: dict[Path, list[Keys]] = field(default_factory=dict)
    """In a folder, the headers of each file that has a header row."""


@dataclass
class FrameCells:
    """A path is a header, and then any keys within JSON that its cells hold as text."""

    headers: list[str]
    frame: pl.DataFrame
    lines: pl.Series
    faults: dict[int, Fault] = field(default_factory=dict)
    skips: dict[int, Skip] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    """Further columns, which the names of the file's folders give."""
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = len(self.lines)

    def at(self, path: Keys) -> Column:
        cells = self.series(path[:1]).to_list()
        return Objects.within(Shape([path[1:]]), cells).at(path[1:]) if path[1:] else cells

    def series(self, path: Keys) -> pl.Series:
        if path[1:]:
            return texts_of(self.at(path))
        if path[0] in self.headers:
            return self.frame.to_series(self.headers.index(path[0]))
        return pl.repeat(self.constants.get(path[0]), self.size, dtype=pl.String, eager=True)

    def originals(self) -> tuple[list[str], pl.DataFrame]:
        return self.headers, self.frame


def texts_of(values: Column) -> pl.Series:
    if (types := set(map(type, values))) <= {str, type(None)}:
        return pl.Series(values, dtype=pl.String)
    return (
        texts_of([value if type(value) is str else None for value in values])
        if str in types
        else blank(len(values))
    )


def blank(size: int) -> pl.Series:
    return pl.Series(dtype=pl.String).extend_constant(None, size)


def chunk_rows(width: int) -> int:
    return max(1, _CHUNK_CELLS // max(width, 8))


def check_width(file: object, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise PehraError(f"{file} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer.")


def plain(header: str) -> str:
    """What is left of a header when case, spaces and their stand-ins do not count.

    >>> plain(" Payer VPA") == plain("PAYER_VPA")
    True
    """
    return re.sub(r"[\s_\-\ufeff\u200b]", "", header).casefold()


def header_fit(row: Sequence[str | None], wanted: Collection[str]) -> tuple[int, int]:
    """How like the header a row is: by the wanted names in it, then by its cells that start with a letter."""
    cells = [plain(cell) for cell in row[: MAX_COLUMNS + 1] if cell]
    names = set(cells) & set(map(plain, wanted))
    if any(map(looks_like_data, cells)):
        names.discard("fraud")  # beside an id or a date, it is a label's answer
    return len(names), sum(cell[:1].isalpha() for cell in cells)


def looks_like_data(cell: str) -> bool:
    """
    >>> [looks_like_data(cell) for cell in ("7", "T2401", "asha@okbank", "Txn ID", "V12")]
    [True, True, True, False, False]
    """
    return re.search(r"^\d|\d{4}|\w@", cell) is not None


def time_order(time_ms: Array) -> Array | None:
    """The positions in order of time, or None if the rows are in that order already.

    Ties keep the file's order, or its reverse when the file runs from newest to oldest.
    """
    if (time_ms[1:] >= time_ms[:-1]).all():
        return None
    timed_ms = time_ms[time_ms != 0]  # a label with no time says nothing of the direction
    # A bare majority is too few: a file with updates of earlier payments steps back as often as forward.
    if np.sum(timed_ms[1:] < timed_ms[:-1]) > 2 * np.sum(timed_ms[1:] > timed_ms[:-1]):
        return len(time_ms) - 1 - np.argsort(time_ms[::-1], kind="stable")
    return np.argsort(time_ms, kind="stable")
