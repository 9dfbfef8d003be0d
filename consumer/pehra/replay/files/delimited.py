"""CSV and its kin."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import polars as pl

from pehra.errors import PehraError
from pehra.messages.batch import Fault, Field, Keys
from pehra.messages.vocabulary import Cause, Unreadable
from pehra.replay.files.table import (
    HEADER_SEARCH_ROWS,
    FrameCells,
    Table,
    check_width,
    chunk_rows,
    header_fit,
)
from pehra.replay.files.text import MAX_LINE, blocks, open_text, rest_of_line

_SEPARATORS = ",;\t|"
_UNQUOTED = "\0"
"""What separates cells once their quotes are gone. No text holds it."""
_ROW = Field("the row", (), str)
_TOO_WIDE = "has more cells than the header; put quotes right around a cell that holds the separator"
_STRAY_QUOTE = 'has a cell that holds what look like further rows; remove the stray " that opens it'

csv.field_size_limit(MAX_LINE)


class _Header(NamedTuple):
    cells: list[str]
    separator: str
    last_line: int


def open_delimited(path: Path, wanted: Collection[str]) -> Table:
    with open_text(path) as text:
        head = list(islice(iter(partial(rest_of_line, text), ""), 2 * HEADER_SEARCH_ROWS))
    if any("\0" in line for line in head):
        raise PehraError(
            f'{path} is not text. Unpack it if it is an archive, save it as "CSV UTF-8", '
            "or end its name as its format does, as in .xlsx."
        )
    candidates = (row for separator in _SEPARATORS for row in _top_rows(head, separator))
    header = max(candidates, key=lambda row: header_fit(row.cells, wanted), default=_Header([], ",", 0))
    check_width(path, len(header.cells))
    return Table([(cell,) for cell in header.cells if cell], partial(_chunks, path, header))


def _top_rows(lines: list[str], separator: str) -> Iterator[_Header]:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in islice(rows, HEADER_SEARCH_ROWS):
        yield _Header([cell.strip() for cell in cells], separator, rows.line_num)


def _chunks(path: Path, header: _Header, _: Sequence[Keys]) -> Iterator[FrameCells]:
    with open_text(path) as text:
        passed = sum(1 for _ in islice(text, header.last_line))
        for block in blocks(text):
            if (cells := _regular_cells(block, header)) is not None:
                for some in cells.iter_slices(chunk_rows(len(header.cells))):
                    yield FrameCells(header.cells, some, pl.int_range(some.height, eager=True) + passed + 1)
                    passed += some.height
                continue
            rows, separator = _rows(block, text, header.separator)
            rows = rows.with_columns(line=passed + 1 + pl.col("height").cum_sum() - pl.col("height"))
            passed += int(rows["height"].sum())
            for some in rows.filter(pl.col("text") != "").iter_slices(chunk_rows(len(header.cells))):
                yield _split(some, separator, header)


def _regular_cells(block: str, header: _Header) -> pl.DataFrame | None:
    """polars reads a block thrice as fast, if it has no quotes and each line is as wide as the header."""
    width, data = len(header.cells), np.frombuffer(block.encode(), np.uint8)
    lines = np.count_nonzero(data[:-1] == ord("\n")) + 1
    if width < 2 or '"' in block or np.count_nonzero(data == ord(header.separator)) != lines * (width - 1):
        return None
    # polars refuses a line that is too wide, so with the right total none is too narrow either.
    with suppress(pl.exceptions.PolarsError, OSError):  # polars takes text that starts "x^" for zlib data
        schema = {str(place): pl.String for place in range(width)}
        cells = pl.read_csv(
            data.tobytes(), has_header=False, separator=header.separator, quote_char=None, schema=schema
        )
        return cells if cells.height == lines else None
    return None


def _rows(block: str, text: TextIO, separator: str) -> tuple[pl.DataFrame, str]:
    """Each row's text without quotes and its height in lines, and what then separates its cells."""
    if '"' not in block:
        lines = pl.Series([block.removesuffix("\n")]).str.split("\n")[0]
        return pl.DataFrame({"text": lines, "height": 1}), separator
    own = StringIO(block.replace(_UNQUOTED, "\ufffd")).readlines()
    # The block's last row may run on, within quotes.
    reader = csv.reader(
        chain(own, iter(partial(rest_of_line, text), "")), delimiter=separator, skipinitialspace=True
    )
    rows, ends = [], [0]
    for cells in reader:
        rows.append(_UNQUOTED.join(cells))
        ends.append(reader.line_num)
        if reader.line_num >= len(own):
            break
    return pl.DataFrame({"text": rows, "height": pl.Series(ends).diff().slice(1)}), _UNQUOTED


def _split(rows: pl.DataFrame, separator: str, header: _Header) -> FrameCells:
    text, width = rows["text"], len(header.cells)
    frame = text.str.splitn(separator, width + 1).struct.unnest()
    frame = frame.with_columns(pl.when(pl.all() != "").then(pl.all()))
    faulty = {_TOO_WIDE: _too_wide(text, separator, width, frame.to_series(width))}
    if (rows["height"] > 1).any():
        faulty[_STRAY_QUOTE] = frame.select(_holds_rows(pl.all(), header)).to_series()
    faults = {
        index: Fault(_ROW, Unreadable(Cause.BAD_VALUE, complaint))
        for complaint, marked in faulty.items()
        for index in marked.arg_true()
    }
    frame = frame.with_columns(pl.last().str.replace_all(separator, header.separator, literal=True))
    return FrameCells([*header.cells, "surplus"], frame, rows["line"], faults)


def _too_wide(text: pl.Series, separator: str, width: int, surplus: pl.Series) -> pl.Series:
    """Empty cells past the header count too, unless most rows have them: some exports end each row so."""
    widths = text.str.count_matches(separator, literal=True) + 1
    if not (wide := widths > width).any():
        return wide
    usual = widths.filter((text.str.strip_chars(separator + " ") != "") & (widths >= width)).quantile(
        0.25, "lower"
    )
    return (surplus.str.strip_chars(separator + " ") != "") | (widths > (usual or width))


def _holds_rows(cells: pl.Expr, header: _Header) -> pl.Expr:
    """Two stray quotes make one cell of all that lies between them: a row's separators for each line."""
    breaks = cells.str.count_matches(r"\n+").cast(pl.Int64)
    wanted = (breaks - 1).clip(1) * (len(header.cells) - 1)
    return pl.any_horizontal(
        (breaks > 0) & (cells.str.count_matches(header.separator, literal=True) >= wanted)
    )
