"""A column of times, or a date column with a clock column, as epoch milliseconds."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from functools import cached_property
from typing import Any

import polars as pl

from pehra.errors import PehraError
from pehra.messages import columns
from pehra.messages.times import END_MS, TimeReader
from pehra.messages.vocabulary import Unreadable
from pehra.replay.files.dates import ask_for_format, fitting_orders, needs_order, order_of, read_date
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

_ISO_START = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d")
_CLOCK = (
    r"(?P<hour>[0-9]{1,2})(?:[:.](?P<minute>[0-5][0-9]))(?:[:.](?P<second>[0-5][0-9])"
    r"(?:[.,](?P<fraction>[0-9]+))?)?\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<zone>[a-z/_]*(?:[+-][0-9:]+)?)"
)
_WRITTEN = rf"(?i)^(?P<date>.{{6,40}}?)(?:(?:t|,?\s+(?:at\s+)?){_CLOCK})?$"
_CLOCK_ALONE = r"^(1899-12-3\d )?\d\d?:\d\d[^/-]{0,10}$"
_QUARTER_MS = 15 * MINUTE_MS


def joined_times(file: str, dates: pl.Series | None, times: pl.Series | None) -> pl.Series | None:
    """Each time as one text, where a file has a column of dates and another of clocks."""
    if times is None or dates is None:
        if times is not None and times.head(100).str.contains(_CLOCK_ALONE).mean() == 1:
            raise PehraError(
                f"The times in {file} have no date. Map the column of dates too, as the field date: "
                "for payments, with --column date=HEADER"
            )
        return dates if times is None else times
    # A workbook gives a date the clock 00:00:00, and a clock a date in 1899.
    day, clock = dates.str.replace(r"[T ]00:00:00(\.0+)?$", ""), times.str.replace(r"^1899-12-3\d ", "")
    return (
        (day + " " + clock)
        .fill_null(clock)
        .zip_with(clock.str.contains(rf"(?i)^({_CLOCK}|\d{{1,6}})$"), times)
    )


class TimeColumn:
    """Reads a whole column at once. A cell that it cannot read is null, and is left to `TimeReader`."""

    def __init__(self, file: str, reader: TimeReader, all_texts: Callable[[], Iterator[pl.Series]]) -> None:
        self._file, self._reader, self._all_texts = file, reader, all_texts

    def read(self, text: pl.Series, zones: pl.Series) -> pl.Series:
        """`zones` are for the times that name none, and are empty where the row does not either."""
        if self._reader.pattern:
            time_ms = self._by_pattern(text, self._reader.pattern, zones)
        elif found := _ISO_START.match(str(text.first(ignore_nulls=True))):
            time_ms = self._iso(text, found[1], zones)
        else:
            counts = text.cast(pl.Float64, strict=False).to_numpy()
            time_ms = pl.Series(self._reader.counts_ms(counts)).cast(pl.Int64, strict=False)
        if time_ms.null_count() > text.null_count():  # the payments' pattern may not fit the labels' file
            gaps = time_ms.is_null().arg_true()
            time_ms = time_ms.scatter(gaps, self._written(text.gather(gaps), zones.gather(gaps)))
        return time_ms.set(~time_ms.is_between(0, END_MS - 1), None)

    def _by_pattern(self, text: pl.Series, pattern: str, zones: pl.Series) -> pl.Series:
        as_polars = pattern.replace(".%f", "%.f").replace("%z", "%#z")
        if "%f" not in as_polars:  # polars would count nanoseconds
            with suppress(pl.exceptions.PolarsError):  # Python knows some patterns that polars does not
                time_ms = _parsed_ms(text, as_polars)
                return time_ms if "%z" in pattern else self._from_local(time_ms, zones)
        return pl.repeat(None, len(text), dtype=pl.Int64, eager=True)

    def _iso(self, text: pl.Series, separator: str, zones: pl.Series) -> pl.Series:
        """The zone is cut off and applied apart, because polars is several times slower with it."""
        with suppress(*columns.UNUSUAL):  # faster still, if all are spelt alike and name the same zone
            return pl.Series(columns.times_ms(self._reader, text.to_list()))
        local_ms = _parsed_ms(text.str.head(19), f"%Y-%m-%d{separator}%H:%M:%S")
        tail = text.str.slice(19)
        if (has_fraction := tail.str.starts_with(".")).any():
            zone = tail.str.slice(1).str.strip_chars_start("0123456789").zip_with(has_fraction, tail)
            milli = tail.str.strip_suffix(pl.lit(zone)).str.slice(1, 3).str.pad_end(3, "0").cast(pl.Int64)
            return self._from_local(local_ms + milli, _or_else(zone, zones))
        return self._from_local(local_ms, _or_else(tail, zones))

    def _written(self, text: pl.Series, zones: pl.Series) -> pl.Series:
        parts = text.str.extract_groups(_WRITTEN).struct.unnest()
        local_ms = _each(parts["date"], self._midnight_ms) + parts.select(_clock_ms()).to_series()
        return self._from_local(local_ms, _or_else(parts["zone"].fill_null(""), zones))

    def _from_local(self, local_ms: pl.Series, zones: pl.Series) -> pl.Series:
        time_ms = local_ms.clear(len(local_ms))
        groups = zones.to_frame("zone").with_row_index().group_by("zone").agg("index")
        for name, places in zip(*groups, strict=True):
            with suppress(Unreadable):
                zone, here_ms = self._reader.zone(name and name.strip()), local_ms.gather(places)
                time_ms.scatter(places, here_ms - _offsets_ms(zone, here_ms))
        return time_ms

    def _midnight_ms(self, text: str) -> int | None:
        day = read_date(text, self._date_order if needs_order(text) else None)
        return (day - date(1970, 1, 1)).days * DAY_MS if day else None

    @cached_property
    def _date_order(self) -> str:
        """As the given pattern has it, or else read on through the file until its dates settle the matter."""
        if given := order_of(self._reader.pattern or ""):
            return given
        examples: dict[str, str] = {}
        for text in self._all_texts():
            days = pl.DataFrame({"day": text.str.extract(_WRITTEN), "text": text}).drop_nulls()
            distinct = days.unique("day", keep="first", maintain_order=True).iter_rows()
            examples |= {day: whole for day, whole in distinct if needs_order(day)}
            orders = fitting_orders(examples)
            if len(orders) == 1 and any(read_date(day, "dmy") != read_date(day, "mdy") for day in examples):
                break
        if len(orders) > 1:
            raise ask_for_format(self._file, *next(iter(examples.items())), orders)
        return orders[0]


def _offsets_ms(zone: tzinfo, local_ms: pl.Series) -> pl.Series | int:
    """Python's zone rules, so that a clock change is read just as it is in a message."""

    def offset_ms(quarter: int) -> int:
        local = datetime(1970, 1, 1) + timedelta(milliseconds=quarter * _QUARTER_MS)
        return (zone.utcoffset(local) or timedelta()) // timedelta(milliseconds=1)

    if zone.utcoffset(None) is not None:
        return offset_ms(0)
    return _each(local_ms.clip(-DAY_MS, END_MS + DAY_MS) // _QUARTER_MS, offset_ms)


def _or_else(own: pl.Series, others: pl.Series) -> pl.Series:
    return own.zip_with(own != "", others)


def _parsed_ms(text: pl.Series, pattern: str) -> pl.Series:
    return text.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False).dt.epoch("ms")


def _clock_ms() -> pl.Expr:
    hour, minute, second = (pl.col(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "second"))
    milli = pl.col("fraction").str.pad_end(3, "0").str.head(3).cast(pl.Int64).fill_null(0)
    is_pm = pl.col("half").str.to_lowercase() == "p"
    of_day = (
        pl.when(is_pm.is_null() & (hour < 24))
        .then(hour)
        .when((hour <= 12) | (is_pm & (hour < 24)))
        .then(hour % 12 + 12 * is_pm.cast(pl.Int64))
    )
    return of_day * HOUR_MS + minute * MINUTE_MS + second * SECOND_MS + milli


def _each(column: pl.Series, read: Callable[[Any], int | None]) -> pl.Series:
    distinct = column.drop_nulls().unique()
    results = pl.Series([read(value) for value in distinct], dtype=pl.Int64)
    return column.replace_strict(distinct, results, default=None, return_dtype=pl.Int64)
