"""Open a file by the ending of its name. Parquet, workbooks and frames in memory are read here."""

import os
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import fastexcel
import polars as pl
from polars.exceptions import PanicException, PolarsError

from pehra.errors import PehraError
from pehra.replay.files.delimited import HEADER_SEARCH_ROWS, open_delimited
from pehra.replay.files.jsonlines import open_json_lines
from pehra.replay.files.table import LINE, Table, chunk_rows, header_fit, keyed
from pehra.settings import Settings
from pehra.settings.input import Input

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_NOT_TEXT = (pl.Binary, pl.Duration)
_UNREADABLE = (OSError, EOFError, zlib.error, PolarsError, PanicException, fastexcel.FastExcelError)

# In Parquet, pandas names a zone "+05:30", which polars refuses. The times themselves are in UTC.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"


@contextmanager
def opened(path: Path, wanted: Collection[str]) -> Iterator[Table]:
    """The file as a table whose header is the row with most of the wanted names."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    advice = "Check that it is whole, and that its name ends as its format does."
    try:
        if not path.is_file():
            raise PehraError(f"Cannot read {path}: {'it is not a' if path.exists() else 'no such'} file.")
        if ending in (".parquet", ".pq"):
            yield frame_table(pl.scan_parquet(path, glob=False))
        elif ending in _WORKBOOKS:
            yield _open_workbook(path, wanted)
        elif ending in (".jsonl", ".ndjson", ".json"):
            yield open_json_lines(path)
        else:
            advice += ' A cell that holds a " must be in quotes, with that " doubled.'
            yield open_delimited(path, wanted)
    except _UNREADABLE as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise PehraError(f"Cannot read {path}: {cause!r}. {advice}") from None


def frame_table(frame: pl.LazyFrame, headers: list[str] | None = None, first_line: int = 1) -> Table:
    """A frame's columns as text, with nested ones under their dotted paths."""
    while structs := [name for name, kind in frame.collect_schema().items() if kind == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    frame = frame.with_columns(pl.selectors.datetime(time_zone="*").dt.convert_time_zone("UTC"))
    schema = frame.collect_schema()
    names = [name for name, kind in schema.items() if not kind.is_nested() and kind not in _NOT_TEXT]
    cells = frame.select(
        pl.selectors.by_name(name).cast(pl.String).alias(key) for key, name in keyed(names).items()
    )
    rows = cells.with_row_index(LINE, first_line)
    shown = headers or names
    return Table(shown, lambda _: rows.collect_batches(chunk_size=chunk_rows(len(names))), keyed(shown))


def as_from_frame(settings: Settings) -> Settings:
    """A frame in memory has Pehra's own names and units, whatever the user's files have."""
    return settings.model_copy(update={"input": Input(amount_unit="paise", time_format="epoch_ms")})


def _open_workbook(path: Path, wanted: Collection[str]) -> Table:
    book = fastexcel.read_excel(path)
    sheets = [
        book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
        for name in book.sheet_names
    ]
    tops = [(sheet, place) for sheet in sheets for place in range(min(sheet.height, HEADER_SEARCH_ROWS))]
    if not tops:
        raise PehraError(f"{path} is empty.")
    sheet, place = max(tops, key=lambda top: header_fit(top[0].row(top[1]), wanted))
    header = sheet.row(place)
    if any(other.row(row) == header for other, row in tops if other is not sheet):
        raise PehraError(f"Several sheets of {path} have the same header. Keep one sheet, or join them.")
    return frame_table(sheet.slice(place + 1).lazy(), [(cell or "").strip() for cell in header], place + 2)
