"""Calendar dates as people write them, and whether a file puts the day or the month first."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date

from pehra.errors import PehraError

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, len(name))}
_WEEKDAY_OR_ORDINAL = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)")
_ALL_NUMBERS = re.compile(r"\d\d?(\D+)\d\d?\D+(\d{4}|\d\d)")


def read_date(text: str, order: str | None) -> date | None:
    """`order` is "dmy" or "mdy", and counts only for a date that does not show its own.

    >>> read_date("Tue, 20th Oct 2026", None), read_date("10/20/26", "mdy"), read_date("31/11/26", "dmy")
    (datetime.date(2026, 10, 20), datetime.date(2026, 10, 20), None)
    """
    words = re.findall(r"[a-z]+|[0-9]+", _WEEKDAY_OR_ORDINAL.sub("", text.lower()))
    if len(words) != 3:
        return None
    if len(words[0]) == 4 and words[0].isdigit():
        order = "ymd"
    elif words[0] in _MONTH_NUMBERS:
        order = "mdy"
    elif words[1] in _MONTH_NUMBERS:
        order = "dmy"
    with suppress(ValueError, OverflowError):
        part = dict(zip(order or "", words, strict=True))
        year = int(part["y"])
        if len(part["y"]) == 2:
            year += 2000 if year < 69 else 1900  # as strptime does
        return date(year, _MONTH_NUMBERS.get(part["m"]) or int(part["m"]), int(part["d"]))
    return None


def needs_order(text: str) -> bool:
    return _ALL_NUMBERS.fullmatch(text) is not None


def order_of(pattern: str) -> str | None:
    """What a strftime pattern says of dates that do not show their own order.

    >>> order_of("%d/%m/%Y %H:%M"), order_of("%y.%m.%d"), order_of("%Y-%m-%d"), order_of("%d %b %Y")
    ('dmy', 'ymd', None, None)
    """
    codes = "".join(re.findall("%([dmyY])", pattern))
    return codes.lower() if codes in ("dmy", "dmY", "mdy", "mdY", "ymd") else None


def fitting_orders(texts: Collection[str]) -> list[str]:
    """The orders that these all-number dates allow: one, unless they leave it open or disagree."""
    readings = {order: [read_date(text, order) for text in texts] for order in ("dmy", "mdy", "ymd")}
    day_first, month_first, year_first = readings.values()
    pairs = list(zip(day_first, month_first, strict=True))
    orders = ["dmy"] * any(d and not m for d, m in pairs) + ["mdy"] * any(m and not d for d, m in pairs)
    orders = orders or (["dmy"] if day_first == month_first else ["dmy", "mdy"])
    # Nearly any date with a two-digit year also reads year first, so that counts only if it spans fewer days.
    if all(year_first) and _span_days(year_first) < min(_span_days(readings[order]) for order in orders):
        orders.append("ymd")
    return orders


def ask_for_format(file: str, date_text: str, whole_text: str, orders: list[str]) -> PehraError:
    """The message for dates in doubt, with a pattern to copy for each reading."""
    mark, year = _ALL_NUMBERS.findall(date_text)[0]
    clock = _clock_pattern(whole_text.removeprefix(date_text))
    codes = {"d": "%d", "m": "%m", "y": "%Y" if len(year) == 4 else "%y"}
    options = (f"--time-format {mark.join(codes[part] for part in order) + clock!r}" for order in orders)
    return PehraError(
        f"The dates in {file}, such as {date_text!r}, do not show whether the day or the month comes first. "
        f"Say which with {' or '.join(options)}"
    )


def _clock_pattern(clock: str) -> str:
    """
    >>> _clock_pattern(" 2:14:09 PM +05:30")
    ' %I:%M:%S %p %z'
    """
    clock = re.sub(r"[+-]\d\d:?\d\d$", "%z", clock)
    clock, twelve_hours = re.subn("(?i)[ap]m", "%p", clock)
    for code in ("%I" if twelve_hours else "%H", "%M", "%S", "%f"):
        clock = re.sub(r"\d+", code, clock, count=1)
    return clock


def _span_days(dates: list[date | None]) -> int:
    days = [day.toordinal() for day in dates if day] or [0]
    return max(days) - min(days)
