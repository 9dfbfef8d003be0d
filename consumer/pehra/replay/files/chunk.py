"""A batch of a file's rows. Cells as people write them are made plain, and then read as messages are."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pehra.compiled import Array
from pehra.messages.batch import Batch, Fault, Field, Keys, attempt, first_present
from pehra.messages.columns import Column
from pehra.messages.times import Zoned
from pehra.messages.vocabulary import Cause, Unreadable
from pehra.messages.zones import is_zone
from pehra.replay.files.headers import is_guess
from pehra.replay.files.numbers import NumberColumn, Numbers
from pehra.replay.files.table import Cells, FrameCells, blank, texts_of
from pehra.replay.files.times import TimeColumn, joined_times

_ROUNDED = Unreadable(Cause.BAD_VALUE, "was rounded by a spreadsheet, as in 1.2E+11; export it as text")
_NOT_UTF8 = Unreadable(Cause.BAD_VALUE, 'is not UTF-8 text; save the file as "CSV UTF-8"')
_DAMAGE = {r"^\d([.,]\d+)?E\+\d+$": _ROUNDED, "\ufffd": _NOT_UTF8}
_ADDRESSES = ("payer", "payee", "device")


class ColumnReaders(NamedTuple):
    """How one file's columns are read, from its first chunk to its last."""

    file: str
    paths: Mapping[str, list[Keys]]
    times: TimeColumn
    numbers: Mapping[str, NumberColumn]


class Chunk(Batch):
    def __init__(self, cells: Cells, columns: ColumnReaders) -> None:
        super().__init__(cells)
        self.cells, self._columns = cells, columns
        self._numbers: dict[str, Numbers] = {}

    def column(self, field: Field) -> Column:
        name = field.name
        if name in self._columns.numbers and (numbers := self._read_numbers(name)):
            values = numbers.values.to_list()
            return first_present([values, self._sent(name)]) if numbers.values.has_nulls() else values
        if name == "currency" and (amounts := self._numbers.get("amount")):
            return first_present([self._sent(name), amounts.currencies.to_list()])
        if name == "timezone" and (paths := self._columns.paths.get(name)):
            return self.undropped(first_present(self._zones(field, path) for path in paths))
        if name == "id" and name not in self._columns.paths:
            return self.undropped(("line-" + self.cells.lines.cast(pl.String)).to_list())
        if name in ("id", *_ADDRESSES) and (text := self._series(name)) is not None and _may_be_damaged(text):
            return self._undamaged(field, text.str.strip_chars())
        return self._sent(name)

    def read(self, field: Field, values: Column | None = None) -> Any:
        if field.name == "time" and (text := self.time_text()) is not None and not text.is_null().all():
            return self._times_ms(field, text, values)
        if values is None and (meanings := self._by_word(field)) is not None:
            return meanings
        return super().read(field, values)

    def time_text(self) -> pl.Series | None:
        dates, times = (self._series(name) for name in ("date", "time"))
        texts = (None if one is None else one.cast(pl.String).str.strip_chars() for one in (dates, times))
        return joined_times(self._columns.file, *texts)

    def _by_word(self, field: Field) -> Array | None:
        """A column of few distinct texts, each read once. None for any other, or if a text is faulty."""
        depths = list(map(len, self._columns.paths.get(field.name, ())))
        if field.read_usual or field.words or depths != [1] or not isinstance(self.cells, FrameCells):
            return None
        if (series := self._series(field.name)) is None or series.dtype != pl.String:
            return None
        words = series.unique().drop_nulls()
        meanings, errors = attempt(field.remembered, [*words, *[None] * series.has_nulls()], None)
        places = series.cast(pl.Enum(words)).to_physical().cast(pl.UInt32).fill_null(len(words))
        return None if errors else np.array(meanings).take(places.to_numpy())

    def _times_ms(self, field: Field, text: pl.Series, values: Column | None) -> Array:
        if _may_be_damaged(text):
            self._reject_damaged(field, text)
        zones = pl.Series([one.zone for one in values]) if values else blank(len(text)).fill_null("")
        read = self._columns.times.read(text, zones)
        time_ms, gaps = read.fill_null(0).to_numpy(writable=True), read.is_null().arg_true().to_list()
        if gaps:
            rest = first_present([text.to_list(), self._sent("time")])
            time_ms[gaps], errors = attempt(field.read, [Zoned(rest[gap], zones[gap]) for gap in gaps], 0)
            for place, error in errors.items():
                self.add_fault(gaps[place], Fault(field, error))
        return time_ms

    def _zones(self, field: Field, path: Keys) -> Column:
        """A column named Zone may hold sales regions, and one named Offset places in a log."""
        cells = self.cells.at(path)
        if not is_guess(field, path):
            return cells
        zones = set(filter(is_zone, texts_of(cells).drop_nulls().unique()))
        return [cell if type(cell) is str and cell in zones else None for cell in cells]

    def _read_numbers(self, name: str) -> Numbers | None:
        if (text := self._text(name)) is None:
            return None
        self._numbers[name] = self._columns.numbers[name].read(
            text.str.strip_suffix("%") if name == "score" else text
        )
        return self._numbers[name]

    def _undamaged(self, field: Field, text: pl.Series) -> Column:
        """The cells of an id or address. One that has lost characters costs its row."""
        self._reject_damaged(field, text)
        if field.name in _ADDRESSES and text.str.starts_with('="').any():  # a spreadsheet's guard for digits
            return first_present([text.str.extract('^="(.*)"$').to_list(), self._sent(field.name)])
        return self._sent(field.name)

    def _reject_damaged(self, field: Field, text: pl.Series) -> None:
        for pattern, error in _DAMAGE.items():
            for place in text.str.contains(pattern).arg_true():
                self.faults.setdefault(self.indexes[place], Fault(field, error))

    def _sent(self, name: str) -> Column:
        paths = self._columns.paths.get(name)
        return (
            self.undropped(first_present(map(self.cells.at, paths))) if paths else [None] * len(self.indexes)
        )

    def _series(self, name: str) -> pl.Series | None:
        if not (paths := self._columns.paths.get(name)):
            return None
        if len(paths) > 1:
            return texts_of(self._sent(name))
        series = self.cells.series(paths[0])
        return (
            series
            if len(series) == len(self.indexes)
            else series.gather(pl.Series(self.indexes, dtype=pl.UInt32))
        )

    def _text(self, name: str) -> pl.Series | None:
        """None if the field has no cell of text."""
        series = self._series(name)
        is_text = series is not None and series.dtype == pl.String and series.null_count() < len(series)
        return series.str.strip_chars() if series is not None and is_text else None


def _may_be_damaged(cells: pl.Series) -> bool:
    """A quick look for traces of a spreadsheet or a wrong encoding, so that few columns need a search."""
    text = cells.str.join("").item() if cells.dtype == pl.String else ""
    return "=" in text or "\ufffd" in text or ("E" in text and "+" in text)
