"""A polars frame as a table. Every kind of file that polars can read goes through here."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
import polars.selectors as cs

from pehra.errors import PehraError
from pehra.messages.batch import Keys
from pehra.messages.vocabulary import MAX_MESSAGE_BYTES
from pehra.replay.files.table import Cells, FrameCells, Table, check_width, chunk_rows

MAX_ROWS = 200_000_000
"""A few kilobytes of Parquet can stand for billions of equal rows."""


def table_of(file: Path | str, frame: pl.LazyFrame) -> Table:
    """Numbers and truth values stay as they are, and all else that is not nested becomes text."""
    _check_size(file, frame := flattened(frame))
    frame = frame.select(~(cs.nested() | cs.duration()))
    frame = frame.with_columns(
        cs.datetime(time_zone="*").dt.convert_time_zone("UTC"),
        cs.float().fill_nan(None),
        cs.binary().cast(pl.String, strict=False),
    )
    decimals = {
        name: kind.scale for name, kind in frame.collect_schema().items() if isinstance(kind, pl.Decimal)
    }
    frame = frame.cast({name: pl.Float64 if scale else pl.String for name, scale in decimals.items()})
    frame = frame.with_columns((~(cs.numeric() | cs.boolean())).cast(pl.String).str.head(MAX_MESSAGE_BYTES))
    return frame_table(frame.collect_schema().names(), frame.with_row_index("\0line", 1))


def _check_size(file: Path | str, frame: pl.LazyFrame) -> None:
    check_width(file, len(frame.collect_schema()))
    if frame.select(pl.len().cast(pl.Int64)).collect().item() > MAX_ROWS:
        raise PehraError(f"{file} is over the limit of {MAX_ROWS:,} rows. Export a shorter span.")


def flattened(frame: pl.LazyFrame) -> pl.LazyFrame:
    while structs := [name for name, kind in frame.collect_schema().items() if kind == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    return frame


def frame_table(headers: list[str], rows: pl.LazyFrame) -> Table:
    """The frame has each row's line, and then a column for each header."""

    def chunks(_: Sequence[Keys]) -> Iterator[Cells]:
        for chunk in rows.collect_batches(chunk_size=chunk_rows(len(headers))):
            yield FrameCells(headers, chunk[:, 1:], chunk.to_series())

    return Table([(header,) for header in headers], chunks)
