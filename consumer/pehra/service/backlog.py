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

from pehra.kafka.job import Key, Queue, records_from
from pehra.messages.formats.schema import RegistryDown
from pehra.messages.incoming import Parser
from pehra.messages.timekeeper import Timekeeper
from pehra.settings import Settings
from pehra.units import HOUR_MS, SECOND_MS

PATIENCE_MS = 15 * SECOND_MS
"""A learner that shows no progress for this long is not waited for, until it does."""

_SAMPLE_EVERY = 16
_FEWEST_ROWS, _STEP_ROWS = 128, 2048
"""A step is an hour, or longer until it has this many payments, because each step has a fixed cost."""

_STEPS_LEFT = 32
"""Far from the end, steps are longer still: fresh payments wait behind them, and old scores matter least."""

log = logging.getLogger(__name__)


class _QueueClock:
    """Payment time at every few records of one queue, judged as in ROUTE, so a wrong date stops nothing."""

    def __init__(self, parser: Parser, every: int) -> None:
        self.every, self.offsets, self.times_ms = every, np.zeros(0, int), np.zeros(0, int)
        self._parser, self._timekeeper = parser, Timekeeper()

    def follow(self, queue: Queue) -> None:
        self._queue, kept = queue, self.offsets >= queue.records[0].offset()
        fresh = records_from(queue.records, int(self.offsets[-1]) + 1) if kept.any() else queue.records
        self.offsets, self.times_ms = self.offsets[kept], self.times_ms[kept]
        with suppress(RegistryDown):  # ROUTE will meet that too, and wait
            if records := fresh[self.every - 1 :: self.every]:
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
        passed, records = self.times_ms.searchsorted(until_ms, "right"), self._queue.records
        if passed == len(self.offsets):
            return len(records)
        return len(records) - len(records_from(records, self.offsets[passed - 1] + 1)) if passed else 0


class BacklogGate:
    def __init__(self, settings: Settings, parser: Parser) -> None:
        self.holding = False
        """Whether the records that it last admitted are part of a backlog."""
        self.learnt_ms = 0
        """The payment time that the learner last said it had reached."""
        self._wait_ms, self._late_after_ms = settings.labels.wait_ms, settings.decisions.late_after_ms
        self._parser, self._started_ms = parser, time.time_ns() // 1_000_000
        self._timelines: dict[Key, _QueueClock] = {}
        self._every, self._goal_ms = _SAMPLE_EVERY, 0
        self._heard: tuple[int, int] | None = None
        """`learnt_ms`, and since when it has been so while a backlog was waiting."""

    def admit(self, queues: Mapping[Key, Queue], now_ms: int) -> Mapping[Key, int]:
        if self.holding and self._awaits_learner(now_ms):
            return {}
        stale_ms = max(self._started_ms, now_ms - self._late_after_ms)
        stale = any(queue.records[0].timestamp()[1] < stale_ms for queue in queues.values())
        timelines = self._follow(queues if stale else {})
        first_ms = min((int(timeline.times_ms[0]) for timeline in timelines), default=0)
        # The last step ends exactly a wait before the end, so that no older payment follows a younger one.
        last_ms = max((timeline.end_ms for timeline in timelines), default=0) - self._wait_ms
        self.holding = first_ms < last_ms
        if not self.holding:
            self._every = _SAMPLE_EVERY
            return {key: len(queue.records) for key, queue in queues.items()}
        until_ms = max(self._step_from(first_ms, timelines), first_ms + (last_ms - first_ms) // _STEPS_LEFT)
        if until_ms >= last_ms - HOUR_MS and self._every > 1:
            self._every, self.holding = 1, False
            return self.admit(queues, now_ms)
        until_ms = min(until_ms, last_ms)
        # The learner's time comes from ROUTE's own clocks, which may differ a little from these.
        reached_ms = max(
            int(each.times_ms.max(where=each.times_ms <= until_ms, initial=0)) for each in timelines
        )
        self._goal_ms = (first_ms + 3 * reached_ms) // 4
        return {key: timeline.count_until(until_ms) for key, timeline in self._timelines.items()}

    def _awaits_learner(self, now_ms: int) -> bool:
        if not self._heard:
            log.info("Reading a backlog in order of time, and in step with the learner if it is running")
        if not self._heard or self._heard[0] != self.learnt_ms:
            self._heard = self.learnt_ms, now_ms
        return self.learnt_ms < self._goal_ms and now_ms - self._heard[1] < PATIENCE_MS

    def _follow(self, queues: Mapping[Key, Queue]) -> list[_QueueClock]:
        """Returns the timelines that have a payment in them."""
        known = {key: timeline for key, timeline in self._timelines.items() if timeline.every == self._every}
        self._timelines = {key: known.get(key) or _QueueClock(self._parser, self._every) for key in queues}
        for key, timeline in self._timelines.items():
            timeline.follow(queues[key])
        return [timeline for timeline in self._timelines.values() if len(timeline.times_ms)]

    def _step_from(self, first_ms: int, timelines: list[_QueueClock]) -> int:
        fewest, most = _FEWEST_ROWS // self._every, _STEP_ROWS // self._every
        times_ms = np.sort(np.concatenate([timeline.times_ms[: most + 1] for timeline in timelines]))
        few_ms, many_ms = times_ms.take([fewest, most], mode="clip").tolist()
        return int(max(min(many_ms, first_ms + self._wait_ms), few_ms, first_ms + HOUR_MS))
