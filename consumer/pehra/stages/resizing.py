"""What the stages of some partitions hold, as the messages that another number of partitions start from."""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from pehra.arrays import shards
from pehra.decisions.outlook import part_of
from pehra.labels.waiting import PENDING
from pehra.messages import wire
from pehra.stages.answering import AnsweringJoin, LabelHistory
from pehra.stages.dealing import deal_scored
from pehra.stages.fold import BLOCK_ROWS, Send, Stream
from pehra.stages.route import RouteCheckpoint
from pehra.stages.score import Score, Thresholds
from pehra.storage.join_state import CarriedLabels


def thresholds(scorers: Sequence[Score], partitions: int) -> Iterator[Send]:
    """Payers are dealt by hash, so the partition that is furthest on is a fair sample of them all."""
    history = max((scorer.policy.budget.history for scorer in scorers), key=lambda each: each["hour"][0])
    parts = partitions / len(scorers)
    part = Thresholds(part_of(history, parts), scorers[0].crowd.part(parts))
    return (Send(Stream.PROFILES, part, partition, "thresholds") for partition in range(partitions))


def ledger(joins: Sequence[AnsweringJoin], partitions: int) -> Iterator[Send]:
    """A cache holds first the payments that have had the most turns, and each kind in order of time."""
    blocks = heapq.merge(
        *(join.carried_over() for join in joins),
        key=lambda block: (-block.turns, block.rows["clock_ms"][0]),
    )
    yield from deal_scored(blocks, partitions)
    latest = max((join.state for join in joins), key=lambda state: state.outages.last_ms)
    carried = partial(CarriedLabels, outages=latest.outages, delays=latest.delays)
    for partition in range(partitions):  # also where no label waits, or a dead feed would be forgotten
        yield Send(Stream.LEDGER, carried(np.zeros(0, PENDING)), partition)
    for labels in (join.waiting_labels() for join in joins):
        for partition, which in shards(labels["id"][:, 0], partitions, BLOCK_ROWS):
            yield Send(Stream.LEDGER, carried(labels.take(which)), partition)
    for labels in chain.from_iterable(join.label_history() for join in joins):
        for partition, which in shards(labels["id"][:, 0], partitions, BLOCK_ROWS):
            yield Send(Stream.LEDGER, LabelHistory(labels.take(which)), partition)


def without_tickets(route_checkpoint: bytes) -> bytes:
    """New partitions expect each queue's tickets from the first, so ROUTE must begin new queues."""
    saved: RouteCheckpoint = wire.decode(route_checkpoint, RouteCheckpoint)
    return wire.encode(RouteCheckpoint(saved.timekeeper, {}))
