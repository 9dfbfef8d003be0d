"""Plays a file of payments and its labels through the live stages, in the order that they happened."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pehra.compiled import Array
from pehra.index import ABSENT, Index
from pehra.messages.events import FRAUD, GOOD, LABEL, Labels
from pehra.messages.internal import Examples, Scored
from pehra.messages.outgoing import Scores
from pehra.replay.files import PaymentFile
from pehra.replay.pipeline import Pipeline
from pehra.units import HOUR_MS

TICK_MS = HOUR_MS
TICK_PAYMENTS = 2000
"""Labels are delivered, and a new model served, after each hour or each so many payments within it."""


class Tick(NamedTuple):
    positions: Array
    """Where in the file each scored payment is. A repeat of a payment is not scored."""
    scores: Scores
    scored: list[Scored]
    examples: list[Examples]
    """What was learnt just before these payments."""


def play(pipeline: Pipeline, payments: PaymentFile, labels: Array) -> Iterator[Tick]:
    """No score depends on a label from its own time or later. `labels` are LABEL rows in time order."""
    label_times_ms, delivered = np.ascontiguousarray(labels["time_ms"]), 0
    for start, stop in _ticks(payments.time_ms):
        now_ms = int(payments.time_ms[start])
        due = int(label_times_ms.searchsorted(now_ms))
        examples = pipeline.learn(Labels(labels[delivered:due]), now_ms)
        delivered = due
        block = payments.block(start, stop)
        scores, scored = pipeline.score(block, sorted_by_time=True)
        yield Tick(start + _places(block.ids, scores.ids), scores, scored, examples)
    now_ms = int(payments.time_ms[-1])
    pipeline.learn(Labels(labels[delivered : label_times_ms.searchsorted(now_ms, "right")]), now_ms)


def deliver_rest(pipeline: Pipeline, payments: PaymentFile, labels: Array) -> None:
    """After `play`: the labels that came once the payments had ended, for a model that will go live."""
    end_ms = int(payments.time_ms[-1])
    for start in range(labels["time_ms"].searchsorted(end_ms, "right"), len(labels), TICK_PAYMENTS):
        pipeline.learn(Labels(labels[start : start + TICK_PAYMENTS]), end_ms)
    # A step catches up by only so much, and parked labels go ahead only once the stream has been idle.
    while pipeline.learn(Labels(labels[:0]), end_ms + TICK_MS):
        pass


def delayed_labels(payments: PaymentFile, delay_ms: int) -> Array:
    """A label for each payment whose `fraud` cell is filled in, that long after it."""
    if payments.fraud is None:
        return np.zeros(0, LABEL)
    known = payments.fraud >= 0
    labels = np.zeros(known.sum(), LABEL)
    labels["id"], labels["time_ms"] = payments.id_hashes[known], payments.time_ms[known] + delay_ms
    labels["verdict"] = np.where(payments.fraud[known], np.uint8(FRAUD), np.uint8(GOOD))
    return labels


def timed_labels(labels: Array, payments: PaymentFile, delay_ms: int) -> Array:
    """The labels in time order. One with no time comes that long after its payment."""
    untimed = (labels["time_ms"] == 0).nonzero()[0]
    if not len(untimed):
        return labels
    positions = positions_of(labels["id"][untimed], payments)
    labels = labels.copy()
    labels["time_ms"][untimed] = payments.time_ms[np.where(positions == ABSENT, 0, positions)] + delay_ms
    return labels.take(labels["time_ms"].argsort(kind="stable"))


def positions_of(ids: Array, payments: PaymentFile) -> Array:
    """Where in the file each id first is, or ABSENT."""
    index = Index()
    index.put(payments.id_hashes[::-1, 0], np.arange(len(payments))[::-1])
    return index.find(ids[:, 0])


def _ticks(times_ms: Array) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(times_ms):
        next_hour = int(times_ms.searchsorted((times_ms[start] // TICK_MS + 1) * TICK_MS))
        yield start, (start := min(next_hour, start + TICK_PAYMENTS))


def _places(offered: list[str], scored: list[str]) -> Array:
    """`scored` is `offered` with some left out."""
    if len(scored) == len(offered):
        return np.arange(len(offered))
    remaining = iter(enumerate(offered))
    return np.array([next(i for i, other in remaining if other == id_) for id_ in scored], np.int64)
