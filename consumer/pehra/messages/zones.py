"""Time zones as people name them: in a time, in a column of their own, or in a header."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from itertools import chain
from zoneinfo import ZoneInfo, available_timezones

from pehra.messages.vocabulary import Cause, Unreadable

_HOURS_EAST = {
    **{"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "msk": 3},
    **{"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "hst": -10, "brt": -3},
    **{"wat": 1, "sast": 2, "eat": 3, "pkt": 5, "npt": 5.75, "wib": 7, "sgt": 8, "hkt": 8, "myt": 8},
    **{"jst": 9, "kst": 9, "awst": 8, "acst": 9.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
_AMBIGUOUS = {"ist": None, "cst": None, "bst": "+06", "ast": "+03", "gst": "+04", "sst": "+08"}
"""Abbreviations of several zones. For some, the zone database has only the offset that is given here."""
_REGIONS = {
    **dict.fromkeys(("et", "eastern"), "America/New_York"),
    **dict.fromkeys(("ct", "central"), "America/Chicago"),
    **dict.fromkeys(("pt", "pacific"), "America/Los_Angeles"),
    **dict.fromkeys(("india", "indian"), "Asia/Kolkata"),
    **dict.fromkeys(("coordinated universal", "greenwich mean"), "UTC"),
}
_CONTINENTS = ("Africa/", "America/", "Asia/", "Europe/")
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])([01]\d|\d(?!\d)):?([0-5]\d)?")
_IN_TITLE = (
    r"[(\[] ?(?:in )?([^()\[\]]+)[)\]]",  # Created (Pacific Time)
    r"(?i)(?<![a-z])((?:utc|gmt)(?: ?[-+−][\d:]+)?)(?![a-z])",  # utc_time
    r"([A-Za-z]+/[A-Za-z_/]+)",
    r"(?<![A-Z])(?!GST)([A-Z]{2,3}T)(?![A-Za-z])",  # PDT Time. In India, GST is a tax
    r"[ _-]([A-Za-z]{3,4})$",  # time_ist
)
_LIKE_A_ZONE = re.compile(r"[(\[]([A-Z]{2,4}T)[)\]]")


def is_zone(name: str) -> bool:
    return _bare(name) in _AMBIGUOUS or _with_one_meaning(_bare(name)) is not None


@lru_cache(maxsize=1024)
def zone_named(name: str, usual: ZoneInfo) -> tzinfo:
    """An abbreviation means what it does in the usual zone, if that zone uses it. Raises `Unreadable`.

    >>> str(zone_named("IST", ZoneInfo("Europe/Dublin"))), str(zone_named("IST", ZoneInfo("Asia/Kolkata")))
    ('UTC+01:00', 'UTC+05:30')
    """
    bare = _bare(name)
    for month in (1, 7):
        moment = datetime(2025, month, 1, tzinfo=usual)
        if str(moment.tzname()).lower() in (bare, _AMBIGUOUS.get(bare)):
            return timezone(moment.utcoffset() or timedelta())
    if zone := _with_one_meaning(bare):
        return zone
    if bare in _AMBIGUOUS:
        complaint = f"is in {bare.upper()}, which is several zones; say which with input.timezone"
    else:
        complaint = (
            "is in an unknown zone; map it in [input.values.timezone], or for a header set input.timezone"
        )
    raise Unreadable(Cause.BAD_VALUE, complaint)


def zone_in(title: str) -> str | None:
    """The zone that a header or a key names. An unknown one is returned too, to be refused later.

    >>> [zone_in(title) for title in ("Created (GMT+5:30)", "paidAtUtc", "time_ist", "Date (local)")]
    ['GMT+5:30', 'Utc', 'ist', None]
    """
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", title).strip()
    named = (name for pattern in _IN_TITLE for name in re.findall(pattern, spaced) if is_zone(name))
    return next(chain(named, _LIKE_A_ZONE.findall(title)), None)


def _bare(name: str) -> str:
    return re.sub("( standard)? time$", "", name.strip().lower().replace("−", "-"))


def _with_one_meaning(name: str) -> tzinfo | None:
    if name in _HOURS_EAST:
        return timezone(timedelta(hours=_HOURS_EAST[name]))
    if found := _OFFSET.fullmatch(name):
        east = timedelta(hours=int(found[2]), minutes=int(found[3] or 0))
        return timezone(-east if found[1] == "-" else east)
    key = _REGIONS.get(name) or _keys().get(name.replace(" ", "_"))
    return ZoneInfo(key) if key else None


@cache
def _keys() -> dict[str, str]:
    """By the whole name, or by the city alone."""
    keys = sorted(key for key in available_timezones() if "/" in key)
    cities = {key.rpartition("/")[2].lower(): key for key in keys if key.startswith(_CONTINENTS)}
    return cities | {key.lower(): key for key in keys}
