"""A load test that keeps its schedule whatever the scorer does, so that a stall shows as latency."""

import time
from array import array
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pehra_sim.kafka.scores import ScoreReader
from pehra_sim.kafka.sender import Parcel, Sender
from pehra_sim.simulation import Simulation

MOST_PAYMENTS = 100_000_000
"""Each takes five bytes to track."""
_BEAT_S = 0.008
"""Sends and reads take turns at this pace. A shorter one swamps a small broker with tiny requests."""
_PATIENCE_S = 5.0
_LONGEST_DRAIN_S = 60.0
_WATCH_FOR_DOUBLES_S = 0.3
_TOLERATED_LAG_MS = 50
_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9, "max": 100}


@dataclass(frozen=True)
class LoadReport:
    rate: float
    achieved_rate: float
    kept_rate: bool
    """Whether the simulator itself sent 99% of the payments within 50 ms of their time."""
    sent: int
    sent_late: int
    scored: int
    missing: int
    doubled: int
    latency_ms: dict[str, float]
    """From the scheduled send to the read of the score. Empty when no score came."""
    usual_p99_ms: float | None = None
    """The median of each two seconds' p99, which a few stalls of the machine do not move."""


class LoadTest:
    """Payment number n is due n / rate seconds after the start."""

    def __init__(self, simulation: Simulation, sender: Sender, reader: ScoreReader, rate: float) -> None:
        self._simulation, self._sender, self._reader, self._rate = simulation, sender, reader, rate
        self._start_s = 0.0
        self._has_score = bytearray()
        self._latencies_s = array("f")
        self._sent_late = self._doubled = 0

    def run(self, seconds: float | None = None) -> LoadReport:
        """Send for so many seconds, or to the end of the scenario, then wait for the last scores."""
        wanted = MOST_PAYMENTS if seconds is None else max(1, round(seconds * self._rate))
        for parcel in self._parcels(min(wanted, MOST_PAYMENTS)):
            self._start_s = self._start_s or time.monotonic()
            self._send_on_schedule(parcel)
        sending_s = self._elapsed_s() + 1 / self._rate
        self._drain()
        self._sender.flush()
        return self._report(sending_s)

    @property
    def _sent(self) -> int:
        return len(self._has_score)

    def _elapsed_s(self) -> float:
        return time.monotonic() - self._start_s

    def _parcels(self, wanted: int) -> Iterator[Parcel]:
        """Each is small enough to be made within one beat, so that making it delays no send."""
        for tick in self._simulation.ticks_of(min(self._rate / 4, 1500)):
            yield self._sender.pack(tick.head(wanted - self._sent))
            if self._sent >= wanted:
                return

    def _send_on_schedule(self, parcel: Parcel) -> None:
        topics, first = self._sender.topics, self._sent
        end = first + len(parcel.payments)
        while self._sent < end:
            due = min(end, int(self._elapsed_s() * self._rate) + 1)
            records = parcel.payments[self._sent - first : due - first]
            self._sender.post(topics.transactions, records, parcel.reached_ms)
            overdue = int((self._elapsed_s() - _TOLERATED_LAG_MS / 1000) * self._rate)
            self._sent_late += max(0, min(due, overdue) - self._sent)
            self._has_score.extend(bytes(len(records)))
            self._read_scores(_BEAT_S if due < end else 0)
        self._sender.post(topics.labels, parcel.labels, parcel.reached_ms)

    def _read_scores(self, wait_s: float) -> bool:
        scores = self._reader.read(wait_s)
        now_s = self._elapsed_s()
        for score in scores:
            serial = self._simulation.serial_of(score["id"])
            if serial >= self._sent:  # An earlier run sent it, to topics that were since emptied.
                continue
            if self._has_score[serial]:
                self._doubled += 1
            else:
                self._has_score[serial] = True
                self._latencies_s.append(now_s - serial / self._rate)
        return bool(scores)

    def _drain(self) -> None:
        began_s = heard_s = self._elapsed_s()
        while self._elapsed_s() - began_s < _LONGEST_DRAIN_S:
            complete = len(self._latencies_s) == self._sent
            if self._read_scores(_BEAT_S):
                heard_s = self._elapsed_s()
            elif self._elapsed_s() - heard_s > (_WATCH_FOR_DOUBLES_S if complete else _PATIENCE_S):
                return

    def _report(self, sending_s: float) -> LoadReport:
        scored = len(self._latencies_s)
        latencies_ms = np.asarray(self._latencies_s) * 1000
        percentiles = _PERCENTILES if scored else {}
        spans = np.array_split(latencies_ms, max(round(scored / self._rate / 2), 1))
        return LoadReport(
            rate=self._rate,
            achieved_rate=round(self._sent / sending_s, 1),
            kept_rate=self._sent_late <= self._sent / 100,
            sent=self._sent,
            sent_late=self._sent_late,
            scored=scored,
            missing=self._sent - scored,
            doubled=self._doubled,
            latency_ms={
                name: round(float(np.percentile(latencies_ms, p)), 1) for name, p in percentiles.items()
            },
            usual_p99_ms=round(float(np.median([np.percentile(s, 99) for s in spans])), 1)
            if scored
            else None,
        )
