"""What JOIN remembers besides its payments: in Kafka with every commit, and on disk with every snapshot."""

import numpy as np
from msgspec import Struct, field

from pehra.compiled import Array
from pehra.labels.delays import ReportDelays
from pehra.labels.guard import Guard
from pehra.labels.outage import OutageDetector
from pehra.labels.waiting import PENDING
from pehra.labels.watermark import LabelWatermark
from pehra.messages.decision import RuleSet
from pehra.messages.internal import LabelProgress
from pehra.messages.stream_time import StreamTime
from pehra.storage.cache import CacheState


class JoinCheckpoint(Struct):
    time: StreamTime = field(default_factory=StreamTime)
    watermark: LabelWatermark = field(default_factory=LabelWatermark)
    outages: OutageDetector = field(default_factory=OutageDetector, name="rhythm")
    guard: Guard = field(default_factory=Guard)
    payments: int = 0
    """How many payments have ever been cached."""
    immature: int = field(default=0, name="waiting")
    """How many, at the end of the cache, have not matured."""
    half_mature: int = field(default=0, name="between_turns")
    """How many, just before those, have matured for all but the patient member."""
    delays: ReportDelays = field(default_factory=ReportDelays)
    began_ms: int = 0
    """The stream's first settled time. No early label is dropped until `labels.hold` after it."""
    label_ms: int = 0
    """The latest time of any label. A label with no time is dated just after it."""
    in_backlog: bool = False
    """Whether the last payment was part of a backlog."""
    backlog_ms: int = 0
    """When the last mark that came during a backlog was written, by the wall clock."""
    rule_sets: dict[int, RuleSet] = {}
    """The names of rules that payments have brought, until the next examples take them to the trainer."""
    progress_ms: int = field(default=0, name="reported_ms")
    """How far into a backlog all examples have been sent. The scorers wait for this."""
    idle_since_ms: int = field(default=0, name="busy_ms")
    """When the first mark after the last payment was written, by the wall clock. 0 until there is one."""

    def note_payments(self, rows: Array, fresh: int) -> None:
        """`fresh` of these SCORED rows were no repeats, and have been cached."""
        self.time.follow(rows)
        self.payments, self.immature = self.payments + fresh, self.immature + fresh
        self.in_backlog = bool(rows["backlog"][-1]) if len(rows) else self.in_backlog
        self.idle_since_ms = 0

    def note_earlier_labels(self, times_ms: Array) -> None:
        """These came before a warm start or a resize. A new label with no time must count as later."""
        self.label_ms = int(times_ms.max(initial=self.label_ms))

    def maturity(self, from_end: Array) -> Array:
        """IMMATURE, HALF_MATURE or MATURE, for the payments at these distances from the end of the cache."""
        maturity: Array = np.array([self.immature, self.immature + self.half_mature]).searchsorted(from_end)
        return maturity

    def forget_expired(self, cached: int) -> None:
        """Payments that have left the cache, which now has this many, can no longer mature."""
        self.immature = min(self.immature, cached)
        self.half_mature = min(self.half_mature, cached - self.immature)

    def note_mark(self, mark: LabelProgress, window_ms: int) -> None:
        time = self.time
        if mark.settled_ms > time.now_ms:  # other partitions have had payments since this one's last
            time.now_ms = time.settled_ms = mark.settled_ms
            self.in_backlog = mark.in_backlog
        self.watermark.note(mark, time.now_ms)
        self.began_ms = self.began_ms or time.settled_ms
        self.idle_since_ms = self.idle_since_ms or mark.written_ms
        self.backlog_ms = mark.written_ms if self.in_backlog else self.backlog_ms
        # One label with a date far ahead must not pass that date on to all later labels that have none.
        if time.now_ms:
            self.label_ms = min(self.label_ms, time.now_ms + window_ms)


class CarriedLabels(Struct, frozen=True, tag="waiting labels"):
    """Labels that were waiting at a resize, with the gaps and delays that reports have had."""

    rows: Array
    outages: OutageDetector
    delays: ReportDelays


class JoinSnapshot(Struct, frozen=True):
    offset: int = 0
    """It covers the ledger before this offset."""
    state: JoinCheckpoint = field(default_factory=JoinCheckpoint)
    cache: CacheState | None = None
    labels: Array = field(default_factory=lambda: np.zeros(0, PENDING))
