"""One time, in the configured format, as epoch milliseconds."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from math import floor
from typing import Any, NamedTuple

import numpy as np

from pehra.compiled import Array
from pehra.errors import PehraError
from pehra.messages.vocabulary import Cause, Unreadable, is_missing, unexpected
from pehra.messages.zones import is_zone, zone_in, zone_named
from pehra.settings import Settings
from pehra.settings.section import parse_duration
from pehra.units import SECOND_MS

END_MS = int(datetime(2200, 1, 1, tzinfo=UTC).timestamp()) * SECOND_MS
SURE_EPOCH_MS = 946_684_800_000
"""The year 2000. From here to `END_MS`, a count in one epoch unit cannot be taken for one in another."""
FLOAT_SLACK_MS = 0.0005
"""Added before rounding down, because a float can fall just short of the millisecond that it stands for."""

_EPOCH_UNITS_MS = {"epoch_s": 1e3, "epoch_ms": 1.0, "epoch_us": 1e-3, "epoch_ns": 1e-6}
_ZONE_AT_END = re.compile(r"(.+?)(?:\[(.+)\]| ([A-Za-z]\S*))")
_JAVA_DATE = re.compile(r"\w{3} (\w{3} \d\d \d\d:\d\d:\d\d) (\S+) (\d{4})")
_LONGEST = 100
_FORMAT_OPTION = "input.time_format (--time-format)"
_UNKNOWN_UNIT = (
    f"is a number in an unknown unit; set {_FORMAT_OPTION} to epoch_s, epoch_ms, a counter like step:1h or "
    "a pattern like %Y%m%d%H%M%S, or in a spreadsheet format the column as dates"
)


class Zoned(NamedTuple):
    """A time, with what a field beside it says of its zone."""

    time: Any
    zone: str


class TimeReader:
    """Reads the configured format, and always ISO 8601.

    A time's zone is its own, or else the one beside it, the one in its title, or the configured one.
    """

    def __init__(self, settings: Settings, title: str = "") -> None:
        self.pattern: str | None = None
        self._usual_zone, self._title_zone = settings.input.timezone or settings.timezone, zone_in(title)
        if settings.input.timezone and not is_zone(self._title_zone or ""):
            self._title_zone = None
        self._units_ms, self._origin_ms, self._least_ms = list(_EPOCH_UNITS_MS.values()), 0, SURE_EPOCH_MS
        self._wanted = f"a real date and time in a known format, such as ISO 8601; see {_FORMAT_OPTION}"
        # The busier the stream, the more payments share a time.
        self._remembered = lru_cache(maxsize=256)(self._read)
        if written := settings.input.time_format:
            self._configure(written)

    def _configure(self, written: str) -> None:
        self._wanted = f"a real date and time, written as {written}"
        try:
            if unit_ms := _EPOCH_UNITS_MS.get(written):
                self._units_ms, self._least_ms = [unit_ms], 0 if written == "epoch_s" else END_MS // SECOND_MS
            elif written.startswith("step:") and (unit_ms := parse_duration(written.removeprefix("step:"))):
                self._units_ms, self._least_ms = [unit_ms], 0
                self._origin_ms = round(datetime(2024, 1, 1, tzinfo=self._usual_zone).timestamp() * SECOND_MS)
            else:
                self.pattern = _checked(written)
        except (ValueError, re.error):
            raise PehraError(
                f"Cannot use {written!r} as {_FORMAT_OPTION}. Give a pattern with a whole date and no %Z, "
                f"like '%d/%m/%Y %H:%M', or {', '.join(_EPOCH_UNITS_MS)}, or a counter's unit like step:1h."
            ) from None

    def zone(self, name: str = "") -> tzinfo:
        name = name or self._title_zone or ""
        return zone_named(name, self._usual_zone) if name else self._usual_zone

    def required(self, value: Any) -> int:
        if type(value) is Zoned:
            return self._read(*value)
        return self._remembered(value) if type(value) is str else self._read(value)

    def optional(self, value: Any) -> int:
        return 0 if is_missing(value.time if type(value) is Zoned else value) else self.required(value)

    def counts_ms(self, counts: Array) -> Array:
        """A column of numbers as times, NaN for each that is not one."""
        times_ms = np.full(len(counts), np.nan)
        for unit_ms in self._units_ms:
            fits = (counts >= self._least_ms / unit_ms) & (counts < (END_MS - self._origin_ms) / unit_ms)
            times_ms[fits] = self._origin_ms + counts[fits] * unit_ms
            if fits.all():
                break
        np.floor(times_ms + FLOAT_SLACK_MS, out=times_ms)
        return times_ms

    def _read(self, value: Any, zone: str = "") -> int:
        if type(value) in (int, float) and not self.pattern:
            return self._counted(value)
        try:
            moment = self._moment(value)
        except (ValueError, TypeError, LookupError, OverflowError):
            return self._unusual(value, zone)
        time_ms = (
            moment if moment.tzinfo else moment.replace(tzinfo=self.zone(zone))
        ).timestamp() * SECOND_MS
        if not 0 <= time_ms < END_MS:
            raise _out_of_range()
        return floor(time_ms + FLOAT_SLACK_MS)

    def _moment(self, value: Any) -> datetime:
        if self.pattern and type(value) in (str, int):
            with suppress(ValueError):
                return datetime.strptime(str(value), self.pattern)
        match value:
            case str() if value[4:5] == "-":  # Python would take many an epoch's bare digits for a date
                return datetime.fromisoformat(value.upper())
            case datetime():
                return value
            case [_, _, _, *_] if len(value) <= 7:  # Jackson's LocalDateTime, which ends in nanoseconds
                return datetime(*value[:6]).replace(microsecond=sum(value[6:]) // 1000)
            case {"epochSecond": seconds, "nano": nanos} | {"seconds": seconds, "nanos": nanos}:
                return datetime.fromtimestamp(int(seconds) + nanos / 1e9, UTC)
        raise ValueError

    def _unusual(self, value: Any, zone: str) -> int:
        if type(value) not in (str, int, float) or is_missing(value):
            raise unexpected(value, "text or a number")
        if type(value) is str and len(text := value.strip()) <= _LONGEST:
            if text != value:
                return self._read(text, zone)
            with suppress(ValueError):
                if text.startswith("["):  # an array, in a cell
                    return self._read(json.loads(text), zone)
                if found := _JAVA_DATE.fullmatch(text):
                    return self._read(datetime.strptime(found[3] + found[1], "%Y%b %d %H:%M:%S"), found[2])
                if (found := _ZONE_AT_END.fullmatch(text)) and is_zone(found[2] or found[3]):
                    return self._read(self._moment(found[1]), found[2] or found[3])
                if not self.pattern:
                    return self._counted(float(text))
        raise Unreadable(Cause.BAD_VALUE, f"is not {self._wanted}")

    def _counted(self, count: float) -> int:
        for unit_ms in self._units_ms:
            if not count >= self._least_ms / unit_ms:
                raise Unreadable(Cause.BAD_VALUE, _UNKNOWN_UNIT)
            if count < (END_MS - self._origin_ms) / unit_ms:
                return floor(self._origin_ms + count * unit_ms + FLOAT_SLACK_MS)
        raise _out_of_range()


def _out_of_range() -> Unreadable:
    return Unreadable(Cause.OUT_OF_RANGE, "is not in the years 1970 to 2199")


def _checked(pattern: str) -> str:
    """strptime would match a closing Z, or a zone's name, and then drop it: UTC would be read as local."""
    pattern = re.sub("(?<!%)Z$", "%z", pattern)
    sample = datetime(2026, 10, 20, tzinfo=UTC)
    if "%Z" in pattern or datetime.strptime(sample.strftime(pattern), pattern).date() != sample.date():
        raise ValueError
    return pattern
