"""Lets a backlog through in order of payment time and in step with the learner, as a replay would.

Otherwise one partition would be read weeks ahead of another, and all would be scored before anything was
learnt. Those scores are too late to act on anyway, so nothing is lost by the wait.
"""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from confluent_kafka import Message

from pehra.compiled import Array
from pehra.kafka.task import Key, Queue, records_from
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

log = logging.getLogger(__name__)


class _Samples(NamedTuple):
    offsets: Array
    times_ms: Array
    timekeeper: Timekeeper


class BacklogGate:
    def __init__(self, settings: Settings, parser: Parser) -> None:
        self.holding = False
        """Whether the records that it last admitted are part of a backlog."""
        self.learnt_ms = 0
        """The payment time that the learner last said it had reached."""
        self._settings, self._parser, self._started_ms = settings, parser, time.time_ns() // 1_000_000
        self._samples: dict[Key, _Samples] = {}
        self._goal_ms = 0
        self._heard: tuple[int, int] | None = None
        """`learnt_ms`, and since when it has been so while a backlog was waiting."""

    def admit(self, queues: Mapping[Key, Queue], now_ms: int) -> Mapping[Key, int]:
        stale_ms = max(self._started_ms, now_ms - self._settings.decisions.late_after_ms)
        stale = any(queue.records[0].timestamp()[1] < stale_ms for queue in queues.values())
        self._samples = {key: self._sampled(key, queue) for key, queue in queues.items()} if stale else {}
        behind = any(
            self._behind_ms(key, queues[key]) > self._settings.labels.wait_ms for key in self._samples
        )
        self.holding = behind
        if not behind:
            return {key: len(queue.records) for key, queue in queues.items()}
        if not self._heard:
            log.info("Reading a backlog in order of time, and in step with the learner if it is running")
        if not self._heard or self._heard[0] != self.learnt_ms:
            self._heard = self.learnt_ms, now_ms
        if self.learnt_ms < self._goal_ms and now_ms - self._heard[1] < PATIENCE_MS:
            return {}
        until_ms = self._next_step()
        return {key: self._count_until(key, queue, until_ms) for key, queue in queues.items()}

    def _sampled(self, key: Key, queue: Queue) -> _Samples:
        """The clock at every few records. A timekeeper reads it, so that wrong dates hold nothing up."""
        first = queue.records[0].offset() or 0
        known = self._samples.get(key) or _Samples(np.zeros(0, int), np.zeros(0, int), Timekeeper())
        kept = known.offsets >= first
        fresh = records_from(queue.records, int(known.offsets[-1]) + 1 if kept.any() else first)
        records = fresh[_SAMPLE_EVERY - 1 :: _SAMPLE_EVERY]
        places, stated_ms = self._stated_times(records)
        clocks_ms = known.timekeeper.judge(stated_ms, np.zeros_like(stated_ms))["clock_ms"]
        offsets = np.array([record.offset() for record in records], int)[places]
        times_ms = np.minimum.accumulate(np.append(known.times_ms[kept], clocks_ms)[::-1])[::-1]
        return _Samples(np.append(known.offsets[kept], offsets), times_ms, known.timekeeper)

    def _stated_times(self, records: list[Message]) -> tuple[Array, Array]:
        """The places of those records that are payments, which the parser hands back as their arrivals."""
        with suppress(RegistryDown):  # ROUTE will meet that too, and wait
            if records:
                rows = self._parser.payments([record.value() for record in records], range(len(records)))[
                    0
                ].rows
                return rows["arrived_ms"], rows["time_ms"]
        return np.zeros(0, int), np.zeros(0, int)

    def _behind_ms(self, key: Key, queue: Queue) -> float:
        """The payment time that the rest of the partition covers, if it goes on at the pace of the queue."""
        times_ms = self._samples[key].times_ms
        return (
            float(times_ms[-1] - times_ms[0]) * (1 + queue.unfetched / len(queue.records))
            if len(times_ms)
            else 0
        )

    def _next_step(self) -> int:
        most = _STEP_ROWS // _SAMPLE_EVERY
        times_ms = np.sort(np.concatenate([samples.times_ms[:most] for samples in self._samples.values()]))
        first_ms, few_ms, many_ms = times_ms.take(
            [0, _FEWEST_ROWS // _SAMPLE_EVERY, most], mode="clip"
        ).tolist()
        until_ms: int = max(
            min(many_ms, first_ms + self._settings.labels.wait_ms), few_ms, first_ms + HOUR_MS
        )
        # The learner's time comes from ROUTE's own clocks, which may differ a little from the samples'.
        self._goal_ms = (first_ms + 3 * int(times_ms[times_ms <= until_ms][-1])) // 4
        return until_ms

    def _count_until(self, key: Key, queue: Queue, until_ms: int) -> int:
        offsets, times_ms, _ = self._samples[key]
        passed = times_ms.searchsorted(until_ms, "right")
        if passed == len(offsets):
            return len(queue.records)
        return len(queue.records) - len(records_from(queue.records, offsets[passed - 1] + 1)) if passed else 0
