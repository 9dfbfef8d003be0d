"""A whole column at once, when every value has its usual form. That is several times as fast.

Each reader gives exactly what its counterpart in `values` or `times` would, or raises one of UNUSUAL. The
counterpart then reads the column a value at a time, and says what is wrong with each.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import numpy as np

from pehra.compiled import Array, kernel
from pehra.messages.blake2b import BLOCK_BYTES
from pehra.messages.hashing import Hasher
from pehra.messages.times import END_MS, TimeReader
from pehra.messages.vocabulary import MISSING_WORDS, Unreadable
from pehra.units import SECOND_MS

UNUSUAL = (TypeError, ValueError, OverflowError, Unreadable)
Column = Sequence[Any]

_ZONED_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,6})?(Z|[+-]\d\d:\d\d)", re.ASCII)
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_MISSING = frozenset(word.encode() for word in MISSING_WORDS)
_LONGEST_MISSING = max(map(len, _MISSING))
_LINE_END, _FIRST_PLAIN, _LAST_PLAIN, _ZERO, _NINE = b"\n!~09"


def identifiers(values: Column) -> Column:
    _plain_lines(values)
    return values


def addresses(hasher: Hasher, values: Column) -> Array:
    return hasher.lines(*_plain_lines(values))


def optional_addresses(hasher: Hasher, values: Column) -> Array:
    present = list(filter(None, values))
    if len(present) == len(values):
        return addresses(hasher, values)
    _require(set(map(type, values)) <= {str, type(None)})
    column = np.zeros(len(values), np.uint64)
    column[np.fromiter(map(bool, values), bool)] = addresses(hasher, present)
    return column


def numbers(values: Column) -> Array:
    _require(set(map(type, values)) <= {int, float})
    column = np.fromiter(values, np.float64, len(values))
    _require(np.isfinite(column).all())
    return column


def times_ms(reader: TimeReader, values: Column) -> Array:
    _require(not reader.pattern)
    if type(values[0]) is str:
        column = _iso_ms(reader, values)
    elif type(values[0]) is datetime:
        seconds = np.fromiter(map(datetime.timestamp, values), np.float64, len(values))
        _require(set(map(attrgetter("tzinfo"), values)) == {UTC})
        column = (seconds * SECOND_MS * 1000).round() // 1000  # a datetime is a whole number of microseconds
    else:
        column = reader.counts_ms(numbers(values))
    _require(column.min() >= 0 and column.max() < END_MS)
    return column


def _iso_ms(reader: TimeReader, values: Column) -> Array:
    """Times that are all spelt alike, with the same zone."""
    if not (found := _ZONED_TIME.fullmatch(values[0])):
        raise ValueError
    width, zone, data = len(values[0]), found[1].encode(), ("\n".join(values) + "\n").encode()
    _require(data.translate(_DIGITS_TO_ZERO) == data[: width + 1].translate(_DIGITS_TO_ZERO) * len(values))
    _require(data.count(zone + b"\n") == len(values))
    clocks = np.ndarray(len(values), f"S{width - len(zone)}", data, strides=width + 1)
    clocks_ms = clocks.astype("datetime64[ms]").view(np.int64)
    column: Array = clocks_ms + (reader.required(values[0]) - clocks_ms[0])
    return column


def _plain_lines(values: Column) -> tuple[bytes, Array]:
    """The texts as lines in lower case, and where each ends."""
    data, ends = "\n".join(values).encode().lower(), np.empty(len(values), np.int64)
    shortest = _find_ends(np.frombuffer(data, np.uint8), ends)
    _require(shortest > _LONGEST_MISSING or (shortest > 0 and _MISSING.isdisjoint(data.split(b"\n"))))
    return data, ends


@kernel
def _find_ends(data: Array, ends: Array) -> int:
    """The length of the shortest line that may be a word for "missing", since it does not end in a digit.

    0 if a line is long or not plain ASCII, or there are too many.
    """
    line, start, shortest = 0, 0, BLOCK_BYTES
    for i in range(len(data) + 1):
        if i < len(data) and _FIRST_PLAIN <= data[i] <= _LAST_PLAIN:
            continue
        if (i < len(data) and data[i] != _LINE_END) or line == len(ends) or i - start > BLOCK_BYTES:
            return 0
        if i == start or not _ZERO <= data[i - 1] <= _NINE:
            shortest = min(shortest, i - start)
        ends[line], line, start = i, line + 1, i + 1
    return shortest


def _require(usual: object) -> None:
    if not usual:
        raise ValueError
