"""Figures as people say them."""

from collections.abc import Sequence
from datetime import datetime

from pehra.messages.currencies import in_currency
from pehra.plurals import counted
from pehra.units import DAY_MS, DEFAULT_CURRENCY, HOUR_MS, MINUTE_MS, SECOND_MS

_LAKH, _CRORE = 1e5, 1e7


def rupees(amount: float) -> str:
    """
    >>> rupees(54_300), rupees(1_240_000), rupees(132_000_000)
    ('₹54,300', '₹12.40 lakh', '₹13.20 crore')
    """
    if amount < _LAKH:
        return f"₹{amount:,.0f}"
    return f"₹{amount / _LAKH:.2f} lakh" if amount < _CRORE else f"₹{amount / _CRORE:,.2f} crore"


def money(amount: float, currency: str) -> str:
    """
    >>> money(1_240_000, "INR"), money(1_240_000, "USD")
    ('₹12.40 lakh', '$1,240,000')
    """
    return rupees(amount) if currency == DEFAULT_CURRENCY else in_currency(f"₹{amount:,.0f}", currency)


def percent(share: float | None) -> str:
    """
    >>> percent(0.8234), percent(0.005), percent(0.00001), percent(None)
    ('82.3%', '0.5%', '0.001%', '–')
    """
    if share is None:
        return "–"
    return (
        f"{share:.1%}"
        if share >= 0.01
        else f"{float(f'{100 * share:.2g}'):.9f}".rstrip("0").rstrip(".") + "%"
    )


def duration(length_ms: float) -> str:
    """
    >>> duration(7 * DAY_MS), duration(8.44 * HOUR_MS), duration(0)
    ('7 days', '8.4 hours', '0 seconds')
    """
    units = ((DAY_MS, "day"), (HOUR_MS, "hour"), (MINUTE_MS, "minute"))
    unit_ms, name = next((unit for unit in units if length_ms >= unit[0]), (SECOND_MS, "second"))
    count = round(length_ms / unit_ms, 1)
    return counted(int(count) if count.is_integer() else count, name)


def listed(parts: Sequence[str], conjunction: str = "and") -> str:
    """
    >>> listed(["a", "b", "c"])
    'a, b and c'
    """
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def day(time: datetime) -> str:
    return f"{time.day} {time:%b %Y}"


def opening(text: str) -> str:
    """As at the start of a sentence."""
    return text[:1].upper() + text[1:]
