"""What a replay knows besides its model, and how that is dealt out to a new deployment's partitions."""

from collections.abc import Iterator

import numpy as np

from pehra.arrays import conformed, joined, shards
from pehra.decisions.budget import BUDGET, part_of
from pehra.features.payer import PROFILE
from pehra.messages.internal import Waiting
from pehra.model.file import WarmStartState
from pehra.stages.fold import BLOCK_ROWS, Send, Stream
from pehra.stages.join import Join
from pehra.stages.profiles import PAGE_ROWS, Page
from pehra.stages.score import Replayed, Score, Thresholds


def capture(scorer: Score, joiner: Join, until_ms: int) -> WarmStartState:
    profiles = [page.rows[page.rows["key"] != 0] for page in scorer.profiles.pages()]
    return WarmStartState(profiles, scorer.policy.budget, joiner.waiting(), until_ms)


def deal(state: WarmStartState, partitions: int, now_ms: int) -> Iterator[Send]:
    """The messages that each partition's SCORE and JOIN would have left, had they seen this history."""
    replayed = Replayed(state.digest, state.until_ms, now_ms)
    thresholds = Thresholds(part_of(conformed(state.budget, BUDGET), partitions))
    for partition in range(partitions):
        yield Send(Stream.PROFILES, replayed, partition, "replayed")
        yield Send(Stream.PROFILES, thresholds, partition, "thresholds")
    yield from _pages(state, partitions)
    for block in state.waiting:
        for partition, which in shards(block.rows["id"][:, 0], partitions, BLOCK_ROWS):
            part = Waiting(block.rows[which], block.features, block.codes[which], block.known[which])
            yield Send(Stream.LEDGER, part, partition)


def _pages(state: WarmStartState, partitions: int) -> Iterator[Send]:
    profiles = conformed(joined(state.profiles), PROFILE) if state.profiles else np.zeros(0, PROFILE)
    pages = [0] * partitions
    for partition, which in shards(profiles["key"], partitions, PAGE_ROWS):
        page = Page(pages[partition], profiles.take(which))
        yield Send(Stream.PROFILES, page, partition, f"page/{page.number}")
        pages[partition] += 1
