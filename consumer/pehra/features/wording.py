"""Numbers and times, as the reasons for an alert word them."""

from collections.abc import Callable

from pehra.plurals import counted


def about(value: float) -> str:
    """
    >>> about(0.123), about(1234.5), about(3e-7)
    ('0.12', '1,234', '0')
    """
    return f"{value:,.0f}" if abs(value) >= 9.95 else f"{round(value, 4):.2g}"


def lapse(minutes: float) -> str:
    """
    >>> lapse(0.4), lapse(1), lapse(38.2), lapse(190), lapse(5000)
    ('24 seconds', '1 minute', '38 minutes', '3 hours', '3 days')
    """
    units = ((2880, 1440, "day"), (120, 60, "hour"), (1, 1, "minute"))
    _, size, unit = next((unit for unit in units if minutes >= unit[0]), (0, 1 / 60, "second"))
    return counted(round(minutes / size), unit)


def days_ago(words: str) -> Callable[[float], str]:
    return lambda days: f"{words} {lapse(days * 1440)} ago"


def time_of_day(hour: float) -> str:
    minutes = round(hour * 3600) // 60
    return f"paid at {minutes // 60 % 24:02}:{minutes % 60:02}"
