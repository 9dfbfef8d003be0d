"""How long reports take to come, which sets how long the patient member waits."""

from msgspec import Struct

from pehra.compiled import Array

_REMEMBERED = 64
_SHARE, _SLACK = 0.75, 1.1


class ReportDelays(Struct):
    latest_ms: list[int] = []
    most_within_ms: int = 2**62
    """Three in four of the latest reports came within this time, with a little to spare.

    Until a report has come, silence says nothing.
    """

    def note(self, delays_ms: Array) -> None:
        self.latest_ms = [*self.latest_ms, *delays_ms[-_REMEMBERED:].tolist()][-_REMEMBERED:]
        self.most_within_ms = int(_SLACK * _quantile(sorted(self.latest_ms), _SHARE))


def _quantile(ordered: list[int], share: float) -> float:
    """As `np.quantile`, which would take longer than all else that a report needs."""
    below, part = divmod(share * (len(ordered) - 1), 1)
    low, high = ordered[int(below)], ordered[int(below) + (part > 0)]
    return low + part * (high - low)
