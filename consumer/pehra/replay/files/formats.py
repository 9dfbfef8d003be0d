"""Open a file by the ending of its name, or a folder of parts. Each kind of file is a row of KINDS."""

import csv
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import fastexcel
import msgspec
from polars.exceptions import PanicException, PolarsError

from pehra.errors import PehraError
from pehra.messages.batch import Keys
from pehra.replay.files.delimited import open_delimited
from pehra.replay.files.json_text import open_json
from pehra.replay.files.parquet import open_parquet
from pehra.replay.files.table import Cells, FrameCells, Table
from pehra.replay.files.workbook import open_workbook


class FileKind(NamedTuple):
    endings: tuple[str, ...]
    about: str
    """What it is read as, for the manual."""
    open: Callable[[Path, Collection[str]], Table]
    """Takes the file, and the names that its header row is likely to have."""
    errors: tuple[type[Exception], ...] = ()
    """What its library raises for a damaged file, if that is not polars."""


KINDS = [
    FileKind((".csv",), "Text separated by commas, semicolons, tabs or `|`", open_delimited, (csv.Error,)),
    FileKind(
        (".jsonl", ".ndjson", ".json"),
        "A message on each line; or, up to 400 million characters, an array of them or an object with one",
        open_json,
        (msgspec.DecodeError, RecursionError),
    ),
    FileKind(
        (".parquet", ".pq"),
        "Parquet, up to 200 million rows. Nested columns have dotted names. Spark's INT96 times are instants",
        open_parquet,
    ),
    FileKind(
        (".xlsx", ".xlsm", ".xls", ".ods"),
        "The sheet whose header fits best, of a workbook of up to 1 GB unpacked",
        open_workbook,
        (BadZipFile, fastexcel.FastExcelError),
    ),
]
"""A file with any other ending is read as the first kind."""

_UNREADABLE = (OSError, EOFError, zlib.error, PolarsError, PanicException)


@contextmanager
def opened(path: Path, wanted: Collection[str]) -> Iterator[Table]:
    """The file as a table whose header is the row with most of the wanted names."""
    unreadable: tuple[type[BaseException], ...]
    unreadable = (*_UNREADABLE, *(error for kind in KINDS for error in kind.errors))
    try:
        if not (path.is_file() or path.is_dir()):
            raise PehraError(f"Cannot read {path}: {'it is not a' if path.exists() else 'no such'} file.")
        table = _open_folder(path, wanted) if path.is_dir() else _open_file(path, wanted)
        if not table.headers:
            raise PehraError(f"{path} is empty.")
        yield table
    except unreadable as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise PehraError(
            f"Cannot read {path}: {cause!r}. Check that it is whole, and its name ends as its format does."
        ) from None


def _open_file(path: Path, wanted: Collection[str]) -> Table:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    return next((kind for kind in KINDS if ending in kind.endings), KINDS[0]).open(path, wanted)


def parts_of(folder: Path) -> list[Path]:
    """Its files of data, relative to it. Spark and Hive start the names of all others with _ or a dot."""
    paths = (path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.is_file())
    return [path for path in paths if not any(name.startswith(("_", ".")) for name in path.parts)]


def _open_folder(folder: Path, wanted: Collection[str]) -> Table:
    """As Spark and Hive write one, so a folder within it that is named a=b gives a column."""
    parts = {path: table for path in parts_of(folder) if (table := _open_file(folder / path, wanted)).headers}

    def chunks(needed: Sequence[Keys]) -> Iterator[Cells]:
        passed = 0
        for path, table in parts.items():
            start = passed
            for cells in table.chunks(needed):
                cells.lines += start  # lines are numbered on from one part to the next
                passed = cells.lines[-1]
                if isinstance(cells, FrameCells):
                    cells.constants = _partition(path)
                yield cells

    headers = [header for table in parts.values() for header in table.headers]
    header_rows = {
        path: [*table.headers, *((name,) for name in _partition(path))]
        for path, table in parts.items()
        if table.has_header_row
    }
    headers += chain.from_iterable(header_rows.values())
    return Table(list(dict.fromkeys(headers)), chunks, len(header_rows) == len(parts), header_rows)


def _partition(path: Path) -> dict[str, str]:
    return dict(name.split("=", 1) for name in path.parent.parts if "=" in name)
