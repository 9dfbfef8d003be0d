"""One time, in the configured format, as epoch milliseconds."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from math import floor
from typing import Any

from pehra.errors import PehraError
from pehra.messages.vocabulary import Cause, Unreadable, is_missing, unexpected
from pehra.settings import Settings
from pehra.settings.section import parse_duration
from pehra.units import SECOND_MS

END_MS = int(datetime(2200, 1, 1, tzinfo=UTC).timestamp()) * SECOND_MS
SURE_EPOCH_MS = 946_684_800_000
"""The year 2000. From here to `END_MS`, a count of seconds cannot be taken for one of milliseconds."""
FLOAT_SLACK_MS = 0.0005
"""Added before rounding down, because a float can fall just short of the millisecond that it stands for."""

_FORMAT_OPTION = "input.time_format (--time-format)"
_UNKNOWN_UNIT = (
    f"is a number in an unknown unit; set {_FORMAT_OPTION} to epoch_s, epoch_ms or one like step:1h, "
    "or in a spreadsheet format the column as dates"
)


class TimeReader:
    """Reads the configured format, and always ISO 8601. A time with no zone is in the configured zone."""

    def __init__(self, settings: Settings) -> None:
        self.zone = settings.timezone
        self.pattern: str | None = None
        self.unit_ms: int | None = None
        self.origin_ms = 0
        self.least_count_ms = SURE_EPOCH_MS
        self._wanted = f"a real date and time in a known format, such as ISO 8601; see {_FORMAT_OPTION}"
        # The busier the stream, the more payments share a time.
        self._remembered = lru_cache(maxsize=256)(self._read)
        if written := settings.input.time_format:
            self._configure(written)

    def _configure(self, written: str) -> None:
        self._wanted = f"a real date and time, written as {written}"
        try:
            if written in ("epoch_s", "epoch_ms"):
                self.unit_ms = SECOND_MS if written == "epoch_s" else 1
                self.least_count_ms = 0 if written == "epoch_s" else END_MS // SECOND_MS
            elif written.startswith("step:") and (unit_ms := parse_duration(written.removeprefix("step:"))):
                self.unit_ms, self.least_count_ms = unit_ms, 0
                self.origin_ms = round(datetime(2024, 1, 1, tzinfo=self.zone).timestamp() * SECOND_MS)
            else:
                self.pattern = _checked(written)
        except (ValueError, re.error):
            raise PehraError(
                f"Cannot use {written!r} as {_FORMAT_OPTION}. Give a pattern with a whole date and no %Z, "
                "like '%d/%m/%Y %H:%M', or epoch_s, epoch_ms, or a counter's unit such as step:1h."
            ) from None

    def required(self, value: Any) -> int:
        return self._remembered(value) if type(value) is str else self._read(value)

    def optional(self, value: Any) -> int:
        return 0 if is_missing(value) else self.required(value)

    def _read(self, value: Any) -> int:
        if self.pattern:
            value = _as_iso(value, self.pattern)
        # Python also takes bare digits for ISO 8601, which would make a date of many an epoch.
        if type(value) is not str or value[4:5] != "-":
            return self._unusual(value)
        try:
            moment = datetime.fromisoformat(value.upper())
        except ValueError:
            return self._unusual(value)
        time_ms = (moment if moment.tzinfo else moment.replace(tzinfo=self.zone)).timestamp() * SECOND_MS
        if not 0 <= time_ms < END_MS:
            raise _out_of_range()
        return floor(time_ms + FLOAT_SLACK_MS)

    def _unusual(self, value: Any) -> int:
        if type(value) in (int, float) and not self.pattern:
            return self._counted(value)
        if type(value) not in (str, int, float) or is_missing(value):
            raise unexpected(value, "text or a number")
        if isinstance(value, str) and value != value.strip():
            return self.required(value.strip())
        if not self.pattern:
            with suppress(ValueError):
                return self._counted(float(value))
        raise Unreadable(Cause.BAD_VALUE, f"is not {self._wanted}")

    def _counted(self, count: float) -> int:
        unit_ms = self.unit_ms or (SECOND_MS if count * SECOND_MS < END_MS else 1)
        if not count * unit_ms >= self.least_count_ms:
            raise Unreadable(Cause.BAD_VALUE, _UNKNOWN_UNIT)
        if (time_ms := self.origin_ms + count * unit_ms) >= END_MS:
            raise _out_of_range()
        return floor(time_ms + FLOAT_SLACK_MS)


def _as_iso(value: Any, pattern: str) -> Any:
    if type(value) in (str, int):
        with suppress(ValueError):
            return datetime.strptime(str(value), pattern).isoformat()
    return value


def _out_of_range() -> Unreadable:
    return Unreadable(Cause.OUT_OF_RANGE, "is not in the years 1970 to 2199")


def _checked(pattern: str) -> str:
    """strptime would match a closing Z, or a zone's name, and then drop it: UTC would be read as local."""
    pattern = re.sub("(?<!%)Z$", "%z", pattern)
    sample = datetime(2026, 10, 20, tzinfo=UTC)
    if "%Z" in pattern or datetime.strptime(sample.strftime(pattern), pattern).date() != sample.date():
        raise ValueError
    return pattern
