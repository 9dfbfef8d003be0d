"""Parquet files."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import polars as pl
import polars.selectors as cs

from pehra.replay.files.frames import flattened, table_of
from pehra.replay.files.table import Table

# The footer's Thrift gives a column's physical type (3 is INT96), perhaps a length, a repetition and a name.
_INT96_COLUMN = re.compile(rb"\x15\x06(?:\x15.\x15|\x25).\x18([\x01-\x7f])", re.DOTALL)

# pandas names a zone "+05:30", which polars refuses. The times themselves are in UTC.
os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"


def open_parquet(path: Path, _: Collection[str]) -> Table:
    frame = flattened(pl.scan_parquet(path, glob=False))
    schema = frame.collect_schema()
    int96 = _int96_columns(path)
    instants = (
        cs.by_name([name for name in schema if {name, name.rpartition(".")[2]} & int96]) & cs.datetime()
    )
    return table_of(path, frame.with_columns(instants.dt.replace_time_zone("UTC")))


def _int96_columns(path: Path) -> set[str]:
    """Spark and Hive keep an instant as INT96, which polars shows just as it does a time with no zone."""
    with path.open("rb") as file:
        file.seek(-8, os.SEEK_END)
        file.seek(-4 - (size := int.from_bytes(file.read(4), "little")), os.SEEK_CUR)
        footer = file.read(size)
    names = (footer[found.end() : found.end() + found[1][0]] for found in _INT96_COLUMN.finditer(footer))
    return {name.decode(errors="replace") for name in names}
