"""Plays a file of payments and its labels through the live stages, in the order that they happened."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from pehra.compiled import Array
from pehra.messages.events import Payments
from pehra.messages.internal import Examples, Scored
from pehra.messages.outgoing import Scores
from pehra.replay.feed import Feed
from pehra.replay.files import PaymentFile
from pehra.replay.pipeline import Pipeline
from pehra.units import HOUR_MS

TICK_MS = HOUR_MS
TICK_PAYMENTS = 2000
"""Labels are delivered, and a new model served, after each hour or each so many payments within it."""

_ROUTED_AT_ONCE = 16_000


class ScoredTick(NamedTuple):
    positions: Array
    """Where in the file each scored payment is. A repeat of a payment is not scored."""
    scores: Scores
    scored: list[Scored]
    examples: list[Examples]
    """What was learnt just before these payments."""


def play(pipeline: Pipeline, feed: Feed) -> Iterator[ScoredTick]:
    """No score depends on a label from its own time or later."""
    times_ms, delivered = feed.payments.time_ms, 0
    for start, payments in _routed_ticks(pipeline, feed.payments):
        now_ms = int(times_ms[start])
        due = int(feed.time_ms.searchsorted(now_ms))
        examples = pipeline.learn(feed.block(delivered, due), now_ms)
        delivered = due
        scores, scored = pipeline.score_routed(payments)
        yield ScoredTick(start + np.flatnonzero(~payments.rows["repeat"]), scores, scored, examples)
    pipeline.learn(feed.block(delivered, _labels_by_the_end(feed)), int(times_ms[-1]))


def deliver_rest(pipeline: Pipeline, feed: Feed) -> None:
    """After `play`: the labels that came once the payments had ended, for a model that will go live."""
    end_ms = int(feed.payments.time_ms[-1])
    for start in range(_labels_by_the_end(feed), len(feed.time_ms), TICK_PAYMENTS):
        pipeline.learn(feed.block(start, start + TICK_PAYMENTS), end_ms)
    # One step of JOIN does a bounded amount of work, and it applies labels that are dated after the last
    # payment only once the stream has been idle. So time is moved on, until a step yields nothing.
    while pipeline.learn(feed.block(0, 0), end_ms + TICK_MS):
        pass


def _labels_by_the_end(feed: Feed) -> int:
    return int(feed.time_ms.searchsorted(feed.payments.time_ms[-1], "right"))


def _routed_ticks(pipeline: Pipeline, file: PaymentFile) -> Iterator[tuple[int, Payments]]:
    """Each tick's first position and its payments.

    The stages before SCORE read no model, so they take many ticks at once, and pay their fixed cost once.
    """
    for _, group in groupby(_ticks(file.time_ms), lambda tick: tick[0] // _ROUTED_AT_ONCE):
        ticks = list(group)
        first, last = ticks[0][0], ticks[-1][1]
        block = pipeline.route(file.block(first, last), sorted_by_time=True)
        for start, stop in ticks:
            yield start, _part(block, slice(start - first, stop - first))


def _ticks(times_ms: Array) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(times_ms):
        next_hour = int(times_ms.searchsorted((int(times_ms[start]) // TICK_MS + 1) * TICK_MS))
        yield start, (start := min(next_hour, start + TICK_PAYMENTS))


def _part(block: Payments, part: slice) -> Payments:
    signals = {name: values[part] for name, values in block.signals.items()}
    recalled = {name: values[part] for name, values in block.recalled.items()}
    return Payments(block.rows[part], block.ids[part], signals, recalled)
