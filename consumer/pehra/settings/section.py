"""What every section of the settings is made of."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS

_UNITS_MS = {"ms": 1, "s": SECOND_MS, "m": MINUTE_MS, "h": HOUR_MS, "d": DAY_MS, "w": 7 * DAY_MS}


def parse_duration(text: object) -> int:
    """Read a length of time as milliseconds.

    >>> parse_duration("1.5h")
    5400000
    >>> parse_duration("1M")
    Traceback (most recent call last):
    ValueError: '1M' is not a length of time; give a number and a unit, like 90s, 12h or 7d
    """
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|[smhdw])", str(text).strip().lower())
    if not found or str(text).strip().endswith("M"):  # to many, 1M is a month
        raise ValueError(f"{text!r} is not a length of time; give a number and a unit, like 90s, 12h or 7d")
    return round(float(found[1]) * _UNITS_MS[found[2]])


def check_names(names: Sequence[str], plural: str, most: int) -> None:
    """For a list of things that the user declares by name."""
    if len(names) > most:
        raise ValueError(f"there are {len(names):,} {plural}, and the limit is {most}")
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{count} {plural} are named {name!r}; give each a name of its own")


def spelt(pattern: str, in_words: str) -> AfterValidator:
    """A check on a name that says what is allowed in words. pydantic's own would quote the pattern."""

    def check(name: str) -> str:
        if not re.fullmatch(pattern, name):
            raise ValueError(f"it must be {in_words}")
        return name

    return AfterValidator(check)


Duration = Annotated[int, BeforeValidator(parse_duration), Field(gt=0)]
Share = Annotated[float, Field(gt=0, le=1)]
TopicName = Annotated[
    str, spelt(r"[A-Za-z0-9._-]{1,200}", "1 to 200 letters, digits, dots, hyphens or underscores")
]


def setting(default: Any, about: str, **rules: Any) -> Any:
    return Field(default, description=about, **rules)


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_default=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )
