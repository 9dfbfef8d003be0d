"""Live regret: the log loss of the served scores, less that of the best fixed weights in hindsight.

Both are summed over one weighted sample, so most of its noise cancels in the difference.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Lock, Thread
from typing import Any, NamedTuple

import numpy as np

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.messages.events import UNKNOWN
from pehra.messages.internal import Examples
from pehra.model.basis import Basis
from pehra.model.errors import LearningError
from pehra.model.losses import log_loss
from pehra.model.rows import Blocks
from pehra.monitor.sample import Sample, sample_rows
from pehra.units import DAY_MS

PENALTY = 10.0
"""The comparator minimises its summed log loss plus PENALTY / 2 times the sum of its squared weights.

It has more weights than most runs have frauds. With much less penalty it would learn them one by one.
"""

RECENT_DAYS = 7
CPU_SHARE = 0.0025
"""Of one core, the most that refitting takes. Full samples are then refitted about four times an hour."""

_CAPACITY = 150_000
_TOLERANCE = 1e-4
_BLOCK_ROWS = 4096
"""Kernels hold the GIL. Over this many rows they hold it for a millisecond or two."""

_MEDIAN_OF = 51
"""The time is the median of this many payments, so that a few wrong dates cannot move it."""

log = logging.getLogger(__name__)


class Losses(NamedTuple):
    served: float
    hindsight: float

    @property
    def regret(self) -> float:
        return self.served - self.hindsight


class Evidence:
    """A sample of the whole run, and one of each recent day. One thread may add while another reads."""

    def __init__(self, basis: Basis, capacity: int = _CAPACITY) -> None:
        self._basis, self._capacity = basis, capacity
        self._total = Sample(capacity, len(basis.names))
        self._days: dict[int, Sample] = {}
        self._queued: list[tuple[Array, Array]] = []
        self._queued_rows = 0
        self._first_ms = np.inf
        self._latest_ms = np.empty(0, np.int64)
        self._lock = Lock()

    def add(self, examples: Examples) -> None:
        sampled = examples.rows["sampled"].nonzero()[0]
        if not len(for_weights := examples.rows["updates_weights"][sampled].nonzero()[0]):
            return
        codes = self._basis.adopt_codes(examples.features, examples.codes.take(for_weights, axis=0))
        with self._lock:
            self._queued.append((examples.rows.take(sampled[for_weights]), codes))
            self._queued_rows += len(for_weights)
            if self._queued_rows >= self._capacity // 4:
                self._sample_queued()

    def spans(self) -> dict[str, Array]:
        with self._lock:
            if self._queued:
                self._sample_queued()
            recent = [day.rows() for day in self._days.values()]
            return {"total": self._total.rows(), "recent": joined(recent)} if recent else {}

    def _sample_queued(self) -> None:
        blocks, codes = zip(*self._queued, strict=True)
        self._queued, self._queued_rows = [], 0
        examples = joined(blocks)
        rows, first_verdicts = sample_rows(examples, np.concatenate(codes)), examples["was"] == UNKNOWN
        if len(times_ms := rows["time_ms"][first_verdicts]):
            self._first_ms = min(self._first_ms, float(np.median(times_ms[:_MEDIAN_OF])))
            self._latest_ms = np.concatenate([self._latest_ms, times_ms])[-_MEDIAN_OF:]
        # Leave out corrections to payments that an earlier trainer learnt. The sample lacks the good payments
        # of that time, so those frauds would skew it.
        if len(rows := rows[first_verdicts | (rows["time_ms"] >= self._first_ms)]):
            self._total.add(rows)
            self._sample_by_day(rows, today=int(np.median(self._latest_ms)) // DAY_MS)

    def _sample_by_day(self, rows: Array, today: int) -> None:
        days, wanted = rows["time_ms"] // DAY_MS, range(today - RECENT_DAYS, today + 2)
        self._days = {day: sample for day, sample in self._days.items() if day in wanted}
        for day in filter(wanted.__contains__, np.unique(days).tolist()):
            empty = Sample(self._capacity // RECENT_DAYS, len(self._basis.names))
            self._days.setdefault(day, empty).add(rows[days == day])


class Comparator:
    """Refits the best fixed weights, starting from the last answer. Calls `pause` between blocks of rows."""

    def __init__(self, basis: Basis, pause: Callable[[], None] = lambda: None) -> None:
        self._basis, self._pause = basis, pause
        self._weights: Array | None = None

    def losses(self, rows: Array) -> Losses:
        from pehra.model.hindsight import best_fixed  # scipy is slow to import, and scorers never need it

        def block(part: slice) -> Any:
            self._pause()
            return self._basis.matrix(np.ascontiguousarray(rows["codes"][part]))

        inputs = Blocks(block, len(rows), _BLOCK_ROWS)
        fraud, weight, margin = rows["fraud"], rows["weight"].astype(float), rows["margin"]
        self._weights, hindsight = best_fixed(inputs, fraud, weight, PENALTY, self._weights, _TOLERANCE)
        return Losses(float((weight * log_loss(margin.astype(float), fraud.astype(float))).sum()), hindsight)


class _Stopped(Exception):
    pass


class LiveRegret:
    """Keeps `latest` up to date from a thread, which rests so as to take only its share of a core."""

    def __init__(self, basis: Basis, cpu_share: float = CPU_SHARE) -> None:
        self.latest: dict[str, Losses] = {}
        self._basis, self._cpu_share = basis, cpu_share
        self._evidence = Evidence(basis)
        self._has_new_examples, self._stop = Event(), Event()
        self._rested_at_cpu_s = 0.0
        self._thread = Thread(target=self._refit_until_stopped, name="regret", daemon=True)
        self._thread.start()

    def add(self, examples: Examples) -> None:
        self._evidence.add(examples)
        self._has_new_examples.set()

    def stop(self) -> None:
        self._stop.set()
        self._has_new_examples.set()

    def _refit_until_stopped(self) -> None:
        comparators = {span: Comparator(self._basis, self._rest) for span in ("total", "recent")}
        with suppress(_Stopped):
            while self._has_new_examples.wait():
                self._has_new_examples.clear()
                self._rest()
                self._refit(comparators)

    def _refit(self, comparators: dict[str, Comparator]) -> None:
        for span, rows in self._evidence.spans().items():
            try:
                if len(rows):
                    self.latest = self.latest | {span: comparators[span].losses(rows)}
            except LearningError as error:
                log.warning("The %s regret is out of date: %s", span, error)

    def _rest(self) -> None:
        worked_s = time.thread_time() - self._rested_at_cpu_s
        self._rested_at_cpu_s += worked_s
        if self._stop.wait(worked_s * (1 / self._cpu_share - 1)):
            raise _Stopped
