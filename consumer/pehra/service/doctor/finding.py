"""What one check found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    verdict: Literal["ok", "warn", "fail"]
    """A failure would stop Pehra, or leave most payments unscored."""
    text: str
    """With its remedy, unless all is well."""
