"""Lets a backlog through in order of payment time and in step with the learner, as a replay would.

Otherwise one partition would be read weeks ahead of another, and all would be scored before anything was
learnt. Those scores are too late to act on anyway, so nothing is lost by the wait.
"""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from confluent_kafka import Message

from pehra.kafka.job import Key, Queue, count_before
from pehra.messages.formats.schema import RegistryDown
from pehra.messages.incoming import Parser
from pehra.messages.timekeeper import Timekeeper
from pehra.settings import Settings
from pehra.units import HOUR_MS, SECOND_MS

PATIENCE_MS = 15 * SECOND_MS
"""A learner that shows no progress for this long is not waited for, until it does."""

_SAMPLE_EVERY = 16
_FEWEST_ROWS, _USUAL_ROWS = 128, 2048
"""Each step has a fixed cost. So it lasts an hour at least, and until it has the fewest payments.

Up to `labels.wait`, it goes on until it has the usual number.
"""

_STEPS_LEFT = 32
"""A step covers at least one part in this many of what is left, since fresh payments wait behind it."""

log = logging.getLogger(__name__)


class _QueueClock:
    """Payment time at every few records of one queue, judged as in ROUTE, so a wrong date stops nothing."""

    def __init__(self, parser: Parser, every: int) -> None:
        self.every, self.offsets, self.times_ms = every, np.zeros(0, int), np.zeros(0, int)
        self._parser, self._timekeeper = parser, Timekeeper()

    def follow(self, queue: Queue) -> None:
        """Drop the samples of records that have passed the gate, and sample those that are new."""
        self._queue, kept = queue, self.offsets >= queue.records[0].offset()
        sampled = count_before(queue.records, int(self.offsets[-1]) + 1) if kept.any() else 0
        self.offsets, self.times_ms = self.offsets[kept], self.times_ms[kept]
        with suppress(RegistryDown):  # ROUTE will meet that too, and wait
            if records := queue.records[sampled + self.every - 1 :: self.every]:
                self._add(records)

    def _add(self, records: list[Message]) -> None:
        payments, places, _ = self._parser.placed_payments([record.value() for record in records])
        clocks_ms = self._timekeeper.judge(payments.rows["time_ms"], np.zeros(len(places), int))["clock_ms"]
        self.offsets = np.append(self.offsets, np.take([record.offset() or 0 for record in records], places))
        self.times_ms = np.minimum.accumulate(np.append(self.times_ms, clocks_ms)[::-1])[::-1]

    @property
    def end_ms(self) -> int:
        """The time at the end of the partition, if what is unfetched goes on at the pace of the queue."""
        first_ms, last_ms = self.times_ms[[0, -1]].tolist()
        return int(last_ms + (last_ms - first_ms) * self._queue.unfetched / len(self._queue.records))

    def count_until(self, until_ms: int) -> int:
        """How many records at the front of the queue are no later than this."""
        passed, records = self.times_ms.searchsorted(until_ms, "right"), self._queue.records
        if passed == len(self.offsets):
            return len(records)
        return count_before(records, int(self.offsets[passed - 1]) + 1) if passed else 0


class BacklogGate:
    def __init__(self, settings: Settings, parser: Parser) -> None:
        self.holding = False
        """Whether the records that it last admitted are part of a backlog."""
        self.learnt_ms = 0
        """The payment time that the learner last said it had reached."""
        self._wait_ms, self._late_after_ms = settings.labels.wait_ms, settings.decisions.late_after_ms
        self._parser, self._started_ms = parser, time.time_ns() // 1_000_000
        self._clocks: dict[Key, _QueueClock] = {}
        self._every = _SAMPLE_EVERY
        """One record in so many is parsed for its time. Near the end it is each, so as to stop exactly."""
        self._goal_ms = 0
        """The payment time that the learner must reach before the next step."""
        self._heard: tuple[int, int] | None = None
        """`learnt_ms`, and since when it has been so while a backlog was waiting."""

    def admit(self, queues: Mapping[Key, Queue], now_ms: int) -> Mapping[Key, int]:
        if self.holding and self._awaits_learner(now_ms):
            return {}
        stale_ms = max(self._started_ms, now_ms - self._late_after_ms)
        stale = any(queue.records[0].timestamp()[1] < stale_ms for queue in queues.values())
        clocks = self._follow(queues if stale else {})
        first_ms = min((int(clock.times_ms[0]) for clock in clocks), default=0)
        # The last step ends exactly a wait before the end, so that no older payment follows a younger one.
        last_ms = max((clock.end_ms for clock in clocks), default=0) - self._wait_ms
        self.holding = first_ms < last_ms
        if not self.holding:
            self._every = _SAMPLE_EVERY
            return {key: len(queue.records) for key, queue in queues.items()}
        until_ms = max(self._step_from(first_ms, clocks), first_ms + (last_ms - first_ms) // _STEPS_LEFT)
        if until_ms >= last_ms - HOUR_MS and self._every > 1:
            self._every, self.holding = 1, False
            return self.admit(queues, now_ms)
        until_ms = min(until_ms, last_ms)
        # The learner's time comes from ROUTE's own clocks, which may be a little behind these. So the goal is
        # three quarters of the way through the step.
        reached_ms = max(
            int(each.times_ms.max(where=each.times_ms <= until_ms, initial=0)) for each in clocks
        )
        self._goal_ms = (first_ms + 3 * reached_ms) // 4
        return {key: clock.count_until(until_ms) for key, clock in self._clocks.items()}

    def _awaits_learner(self, now_ms: int) -> bool:
        if not self._heard:
            log.info("Reading a backlog in order of time, and in step with the learner if it is running")
        if not self._heard or self._heard[0] != self.learnt_ms:
            self._heard = self.learnt_ms, now_ms
        return self.learnt_ms < self._goal_ms and now_ms - self._heard[1] < PATIENCE_MS

    def _follow(self, queues: Mapping[Key, Queue]) -> list[_QueueClock]:
        """Returns the clocks that have a payment in them."""
        known = {key: clock for key, clock in self._clocks.items() if clock.every == self._every}
        self._clocks = {key: known.get(key) or _QueueClock(self._parser, self._every) for key in queues}
        for key, clock in self._clocks.items():
            clock.follow(queues[key])
        return [clock for clock in self._clocks.values() if len(clock.times_ms)]

    def _step_from(self, first_ms: int, clocks: list[_QueueClock]) -> int:
        """The payment time at which a step that begins at `first_ms` should end."""
        fewest, most = _FEWEST_ROWS // self._every, _USUAL_ROWS // self._every
        times_ms = np.sort(np.concatenate([clock.times_ms[: most + 1] for clock in clocks]))
        few_ms, many_ms = times_ms.take([fewest, most], mode="clip").tolist()
        return int(max(min(many_ms, first_ms + self._wait_ms), few_ms, first_ms + HOUR_MS))
