"""What one check found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    verdict: Literal["ok", "warn", "fail"]
    """A failure would stop Pehra, or leave most payments unscored."""
    text: str
    """What was found and, for a warning or a failure, the remedy."""
