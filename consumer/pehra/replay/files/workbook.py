"""Spreadsheets."""

import re
from collections.abc import Collection
from functools import partial
from pathlib import Path
from zipfile import ZipFile, ZipInfo, is_zipfile

import fastexcel
import polars as pl

from pehra.errors import PehraError
from pehra.replay.files.frames import frame_table
from pehra.replay.files.table import HEADER_SEARCH_ROWS, Table, check_width, header_fit

MAX_UNPACKED_BYTES = 1_000_000_000
_SMALL_GRID_CELLS = 2_000_000
_BYTES_A_CELL = 8  # fewer than any cell takes, so a sheet without large gaps stays under the bound


def open_workbook(path: Path, wanted: Collection[str]) -> Table:
    sheets = _sparse_sheets(path) if is_zipfile(path) and _has_stray_cell(path) else _dense_sheets(path)
    tops = [(sheet, place) for sheet in sheets for place in range(min(sheet.height, HEADER_SEARCH_ROWS))]
    if not tops:
        raise PehraError(f"{path} is empty.")
    sheet, place = max(tops, key=lambda top: header_fit(top[0].row(top[1])[1:], wanted))
    header = sheet.row(place)[1:]
    if any(other.row(row)[1:] == header for other, row in tops if other is not sheet):
        raise PehraError(f"Several sheets of {path} have the same header. Keep one sheet, or join them.")
    check_width(path, len(header) - header.count(None))
    return frame_table([(cell or "").strip() for cell in header], sheet.slice(place + 1).lazy())


def _dense_sheets(path: Path) -> list[pl.DataFrame]:
    book = fastexcel.read_excel(path)
    load = partial(book.load_sheet, header_row=None, skip_rows=0, dtypes="string")
    return [load(name).to_polars().with_row_index("line", 1) for name in book.sheet_names]


def _sparse_sheets(path: Path) -> list[pl.DataFrame]:
    """Several times slower, but it keeps only the cells that are filled."""
    from openpyxl import load_workbook

    sheets = []
    for sheet in load_workbook(path, read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()
        rows = [
            {"line": line} | {str(place): str(cell) for place, cell in enumerate(row) if cell is not None}
            for line, row in enumerate(sheet.iter_rows(values_only=True), 1)
            if row
        ]
        places = sorted({int(key) for row in rows[:HEADER_SEARCH_ROWS] for key in row if key != "line"})
        sheets.append(pl.DataFrame(rows, {"line": pl.Int64} | dict.fromkeys(map(str, places), pl.String)))
    return sheets


def _has_stray_cell(path: Path) -> bool:
    """fastexcel sets aside the whole grid up to the farthest cell, and aborts the process if it cannot."""
    with ZipFile(path) as book:
        if sum(part.file_size for part in book.infolist()) > MAX_UNPACKED_BYTES:
            raise PehraError(
                f"{path} unpacks to over the limit of {MAX_UNPACKED_BYTES:,} bytes. Save it as CSV."
            )
        sheets = [part for part in book.infolist() if "worksheets/" in part.filename]
        return any(
            _grid_cells(book, one) > _SMALL_GRID_CELLS + one.file_size / _BYTES_A_CELL for one in sheets
        )


def _grid_cells(book: ZipFile, sheet: ZipInfo) -> int:
    rows, columns, block = 1, 26, b""
    with book.open(sheet) as xml:
        while more := xml.read(2**22):
            block = block[-32:] + more
            rows = max([rows, *map(int, re.findall(rb'r="(\d{1,9})"', block))])
            for letters in set(re.findall(rb'r="([A-Z]{2,3})\d', block)):
                columns = max(columns, sum((letter - 64) * 26**i for i, letter in enumerate(letters[::-1])))
    return rows * columns
