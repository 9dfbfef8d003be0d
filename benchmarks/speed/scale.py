"""The cost of a payment as state grows, with one partition of SCORE and of JOIN driven in this process.

Payments are simulated ones, used again and again with new ids and times. Payers are drawn evenly, which is
the worst case for the processor's caches. Time runs so that the label window holds the wanted number of
payments, and JOIN is measured once it is full, so each payment is also learnt and expired. The cache's size
is taken once it is closed, which leaves out a write-ahead log of up to 24 MiB.
"""

import tempfile
import time
from itertools import count, islice
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.speed import traffic
from benchmarks.speed.systems import folder_bytes
from benchmarks.tables import column, note, spread, table
from pehra.messages import wire
from pehra.messages.events import FRAUD, LABEL, Labels, Payments
from pehra.messages.incoming import Parser
from pehra.messages.internal import LabelProgress, Scored
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.fold import Stream, Turn
from pehra.stages.join import Join
from pehra.stages.score import Score
from pehra.storage.folder import CacheFolder
from pehra.units import HOUR_MS

_BATCH = 2000
_SAMPLE_DAYS = 10
_REPORTS_A_BATCH = 7
_REPORT_DELAY_MS = 8 * HOUR_MS


class Sample:
    """A model that has learnt from simulated days, and the last of those days as parsed and as scored."""

    def __init__(self):
        self.settings, self.random = Settings(), np.random.default_rng(0)
        self.pipeline, parser = Pipeline(self.settings), Parser(self.settings)
        simulation = traffic.simulation(_SAMPLE_DAYS)
        for _ in range(_SAMPLE_DAYS):
            day = traffic.next_days(simulation, 1)
            payments, _ = parser.payments([value for _, value in day.payments], [0] * len(day.payments))
            _, scored = self.pipeline.score(payments)
            self.pipeline.learn(parser.labels([value for _, value in day.labels])[0], simulation.now_ms)
        self._payments, self._now_ms = payments, simulation.now_ms
        self._scored = np.concatenate([block.rows for block in scored])
        self._codes = np.concatenate([block.codes for block in scored])

    def payments(self, payers):
        """Batches for SCORE. The first ones hold every payer once."""
        gap_ms = 10 * HOUR_MS / payers
        for serials, rows, which in self._batches(self._payments.rows, gap_ms):
            drawn = self.random.integers(payers, size=_BATCH)
            rows["payer"] = _hashed(np.where(serials < payers, serials, drawn), 3)
            yield [Payments(rows, self._payments.ids[which], {})]

    def ledger(self, cached):
        """Batches for JOIN: payments, a few reports on earlier ones, and a progress mark."""
        gap_ms = self.settings.labels.window_ms / cached
        for serials, rows, which in self._batches(self._scored, gap_ms):
            now_ms, labels = int(rows["time_ms"][-1]), np.zeros(_REPORTS_A_BATCH, LABEL)
            ago = self.random.exponential(_REPORT_DELAY_MS / gap_ms, len(labels)).astype(int)
            labels["id"], labels["verdict"] = _ids(np.maximum(serials[-1] - ago, 0)), FRAUD
            labels["time_ms"] = now_ms
            scored = Scored(rows, self.pipeline.basis.names, self._codes[which])
            yield [scored, Labels(labels), LabelProgress(0, 1, now_ms, True, now_ms)]

    def _batches(self, source, gap_ms):
        for first in count(0, _BATCH):
            serials, start = np.arange(first, first + _BATCH), first % (len(source) - _BATCH)
            rows = source[start : start + _BATCH].copy()
            rows["id"], rows["time_ms"] = _ids(serials), self._now_ms + serials * gap_ms
            rows["stated_ms"] = rows["clock_ms"] = rows["time_ms"]
            yield serials, rows, slice(start, start + _BATCH)


def _hashed(numbers, salt):
    mixed = (numbers.astype(np.uint64) * np.uint64(4) + np.uint64(salt)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return mixed ^ mixed >> np.uint64(32)


def _ids(serials):
    return np.column_stack([_hashed(serials, 1), _hashed(serials, 2)])


def measure(options, broker):
    sample = Sample()
    return {
        "payers": {size: _scoring(sample, size, options) for size in options.payers},
        "cached payments": {size: _joining(sample, size, options) for size in options.cached},
    }


def _scoring(sample, payers, options):
    note(f"Scoring for {payers:,} payers")
    stage, batches = Score(sample.settings, sample.pipeline.serving_state), sample.payments(payers)
    _cost_us(stage, batches, payers + _BATCH)
    return [{"cost_us": _cost_us(stage, batches, options.payments)} for _ in range(options.repeats)]


def _joining(sample, cached, options):
    note(f"Joining with {cached:,} cached payments")
    with tempfile.TemporaryDirectory(prefix="pehra-bench-") as name:
        stage = Join(sample.settings, sample.pipeline.basis, CacheFolder(Path(name), "bench"))
        batches, runs = sample.ledger(cached), []
        _cost_us(stage, batches, cached + _BATCH)
        for _ in range(options.repeats):
            cost_us, held = _cost_us(stage, batches, options.payments), stage.status()["cached_payments"]
            if not 0.9 < held / cached < 1.15:
                raise RuntimeError(f"The cache holds {held:,} payments, and not {cached:,}")
            runs.append({"cost_us": cost_us})
        stage.close()
        runs[-1]["disk_bytes"] = folder_bytes(Path(name)) / held
    return runs


def _cost_us(stage, batches, payments):
    """CPU time for each payment: without the making of the batches."""
    steps, making_s, began_s = max(payments // _BATCH, 1), 0, time.process_time()
    made_from_s = time.thread_time()
    for batch in islice(batches, steps):
        making_s += time.thread_time() - made_from_s
        turn = Turn(0, 1)
        for send in stage.step(batch, turn).sends + stage.save(turn):
            if send.stream != Stream.SCORES:
                wire.encode(send.message)
        stage.committed()
        made_from_s = time.thread_time()
    return (time.process_time() - began_s - making_s) / (steps * _BATCH) * 1e6


def report(results):
    rows = []
    for kind, sizes in results.items():
        costs_us = [median(column(runs, "cost_us")) for runs in sizes.values()]
        for (size, runs), cost_us in zip(sizes.items(), costs_us, strict=True):
            stage, rise = "SCORE" if kind == "payers" else "JOIN", f"{cost_us / costs_us[0] - 1:+.0%}"
            cost, disk = spread(column(runs, "cost_us"), 2), spread(column(runs, "disk_bytes"))
            rows.append([stage, f"{int(size):,} {kind}", cost, rise, disk])
    return table("Scale", ["Stage", "State", "CPU µs a payment", "Rise", "Disk bytes a payment"], rows)
