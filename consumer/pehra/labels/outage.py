"""Notices that fraud reports have stopped, so that a dead feed is not learnt as a spell without fraud."""

from msgspec import Struct

from pehra.units import DAY_MS, HOUR_MS

_WEEKEND_MS = 60 * HOUR_MS  # what a weekend and a late batch add to a daily gap
_MEMORY_MS, _MEMORY_GAPS = 30 * DAY_MS, 50
_MEAN_GAPS = 12
"""Among reports that come at random, one gap in 160,000 is longer than this many times the mean."""


class OutageDetector(Struct):
    """The gaps between fraud reports, by which an outage is told from a quiet night or a weekend."""

    first_ms: int = 0
    last_ms: int = 0
    longest_gap_ms: float = 0.0
    mean_gap_ms: float = 0.0
    gaps: int = 0

    def note_report(self, now_ms: int) -> None:
        gap_ms = max(now_ms - self.last_ms, 0) if self.first_ms else 0
        remembered_ms = self.longest_gap_ms * 0.5 ** (gap_ms / _MEMORY_MS)
        usual_ms = float(min(gap_ms, self._limit_ms()))  # An outage must not count as a usual gap.
        self.longest_gap_ms = max(remembered_ms, usual_ms)
        if self.first_ms:
            self.gaps = min(self.gaps + 1, _MEMORY_GAPS)
            self.mean_gap_ms += (usual_ms - self.mean_gap_ms) / self.gaps
        self.first_ms, self.last_ms = self.first_ms or now_ms, now_ms

    def alive_until(self, now_ms: int) -> int:
        """`now_ms`, or the moment when the reports were found to have stopped."""
        return min(now_ms, self.last_ms + int(self._limit_ms())) if self.first_ms else now_ms

    def _limit_ms(self) -> float:
        """The gap that counts as an outage."""
        longest_ms = self.longest_gap_ms
        if self.last_ms - self.first_ms < 3 * DAY_MS:  # too soon to know: allow for a daily batch
            longest_ms = max(longest_ms, DAY_MS)
        return max(min(4 * longest_ms, longest_ms + _WEEKEND_MS), _MEAN_GAPS * self.mean_gap_ms, 6 * HOUR_MS)
