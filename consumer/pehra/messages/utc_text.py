"""Writes times as RFC 3339 text. numpy's own way would be a third of the cost of rendering a score."""

import numpy as np

from pehra.compiled import Array, inlined, kernel
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

_PATTERN = np.frombuffer(b"0000-00-00T00:00:00.000Z ", np.uint8).copy()
_LAST_DIGITS = (3, 6, 9, 12, 15, 18, 22)  # where each number ends in the pattern
_DAYS_BEFORE_1970 = 719_468  # since 1 March of the year 0


def utc_texts(times_ms: Array) -> list[str]:
    """For the years up to 9999.

    >>> utc_texts(np.array([0, 1_835_438_706_789]))
    ['1970-01-01T00:00:00.000Z', '2028-02-29T12:05:06.789Z']
    """
    return _write(times_ms.astype(np.int64)).tobytes().decode().split()


@kernel
def _write(times_ms: Array) -> Array:
    texts = np.empty((len(times_ms), len(_PATTERN)), np.uint8)
    for i, time_ms in enumerate(times_ms):
        year, month, day = _date(time_ms // DAY_MS)
        hour, minute, second = time_ms // HOUR_MS % 24, time_ms // MINUTE_MS % 60, time_ms // SECOND_MS % 60
        for at in range(len(_PATTERN)):
            texts[i, at] = _PATTERN[at]
        for part, number in enumerate((year, month, day, hour, minute, second, time_ms % SECOND_MS)):
            at = _LAST_DIGITS[part]
            while number:
                texts[i, at] += number % 10
                at, number = at - 1, number // 10
    return texts


@inlined
def _date(days_since_1970: int) -> tuple[int, int, int]:
    """Years are counted from March, so that a leap day is the last of its year and of its century."""
    century, quarter_days = divmod(4 * (days_since_1970 + _DAYS_BEFORE_1970) + 3, 146_097)
    year, quarter_days = divmod(quarter_days // 4 * 4 + 3, 1461)
    month, fifth_days = divmod(5 * (quarter_days // 4) + 2, 153)  # five months in a row have 153 days
    return 100 * century + year + (month >= 10), (month + 2) % 12 + 1, fifth_days // 5 + 1
