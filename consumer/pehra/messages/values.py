"""Readers of one value each, from a message or a file's cell. They raise `Unreadable`."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any
from unicodedata import normalize
from zlib import crc32

from pehra.messages.events import FAILED, FRAUD, GOOD, SOURCE_BYTES, UNKNOWN, WENT_THROUGH
from pehra.messages.hashing import Hasher
from pehra.messages.vocabulary import (
    FAILED_OUTCOMES,
    FALSE_WORDS,
    MAX_TEXT_LENGTH,
    MISSING_WORDS,
    PENDING_OUTCOMES,
    SUCCESSFUL_OUTCOMES,
    TRUE_WORDS,
    Cause,
    UnknownWord,
    Unreadable,
    is_missing,
    unexpected,
    word,
)

PENDING = 255
"""An outcome that is valid, and settles nothing."""

_MERCHANT_CODE = re.compile(r"(?:(\d)[,.\s]?(?=\d{3}))?(\d{1,3})(?:[.,]00?)?")
_FLAGS = {**dict.fromkeys(TRUE_WORDS, 1.0), **dict.fromkeys(FALSE_WORDS, 0.0)}
_EXACT_FLOATS = 2**53


def identifier(value: Any) -> str:
    text = value.strip() if type(value) is str else _digits(value)
    if text.lower() in MISSING_WORDS:
        raise unexpected(None, "text")
    return _short(text)


def address(hasher: Hasher, value: Any) -> int:
    return hasher.address(identifier(value))


def optional_address(hasher: Hasher, value: Any) -> int:
    return 0 if is_missing(value) else address(hasher, value)


def _digits(value: Any) -> str:
    """A whole number may come as 4.0, but past 2**53 a float has lost digits."""
    if type(value) is int or (type(value) is float and value.is_integer() and abs(value) < _EXACT_FLOATS):
        return str(int(value))
    raise unexpected(value, "text or a whole number")


def _short(text: str) -> str:
    if len(text) > MAX_TEXT_LENGTH:
        raise Unreadable(Cause.TOO_LONG, f"is longer than {MAX_TEXT_LENGTH} characters")
    return text


def as_float(value: Any) -> float:
    if type(value) in (float, int, str):
        try:
            return float(value)
        except (ValueError, OverflowError):
            pass
    raise unexpected(value, "a number")


def number(value: Any) -> float:
    """A numeric signal: NaN when it is missing or infinite, and 1 or 0 for true or false."""
    if type(value) is not float:
        if is_missing(value):
            return math.nan
        value = _FLAGS[flag] if (flag := word(value)) in _FLAGS else as_float(value)
    return float(value) if math.isfinite(value) else math.nan


def category(hasher: Hasher, value: Any) -> float:
    """A categorical signal, as a hash below 2**32. NaN when it is missing."""
    if isinstance(value, list | dict):
        raise unexpected(value, "text, a number, true or false")
    return math.nan if is_missing(value) else float(hasher.address(_short(word(value))) >> 32)


def merchant_code(value: Any) -> int:
    """Up to four digits, which a spreadsheet may have written as 5,411 or 5411.0. 0 when it is missing."""
    if found := _MERCHANT_CODE.fullmatch(word(value)):
        return int((found[1] or "") + found[2])
    if is_missing(value):
        return 0
    raise unexpected(value, "a code of up to four digits")


def source(default: str | None, value: Any) -> bytes:
    """Who gave a label. An object is ignored, since Debezium has one under the key `source` too.

    A long name is cut, and ends in a checksum, or two that begin alike would rank alike.

    >>> source(None, "Analyst"), source(None, "issuer_fraud_report_confirmed")
    (b'analyst', b'issuer_fraud_re~ac08')
    """
    name = normalize("NFKC", word(default if is_missing(value) or type(value) is dict else value)).encode()
    if len(name) <= SOURCE_BYTES:
        return name
    checksum = b"~%04x" % (crc32(name) & 0xFFFF)
    return name[: SOURCE_BYTES - len(checksum)].decode(errors="ignore").encode() + checksum


def one_of(field: str, meanings: Mapping[str, int], wanted: str, missing: int = 0) -> Callable[[Any], int]:
    known = {**dict.fromkeys(MISSING_WORDS, missing), **meanings}

    def read(value: Any) -> int:
        if (meaning := known.get(word(value))) is None:
            raise UnknownWord(field, wanted)
        return meaning

    return read


def choice(field: str, choices: tuple[str, ...]) -> Callable[[Any], int]:
    """A reader that gives 1 + a word's place among the choices."""
    return one_of(field, {name: place for place, name in enumerate(choices, 1)}, " or ".join(choices))


outcome = one_of(
    "outcome",
    dict.fromkeys(FAILED_OUTCOMES, FAILED)
    | dict.fromkeys(SUCCESSFUL_OUTCOMES, WENT_THROUGH)
    | dict.fromkeys(PENDING_OUTCOMES, PENDING),
    "a word such as success, failed or pending",
    UNKNOWN,
)
verdict = one_of(
    "fraud",
    dict.fromkeys(TRUE_WORDS, FRAUD) | dict.fromkeys(FALSE_WORDS, GOOD),
    "true or false (or fraud, good, yes, no, 1, 0)",
    UNKNOWN,
)
