"""What the stages of some partitions hold, as the messages that another number of partitions start from."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from pehra.arrays import conformed, shards
from pehra.decisions.outlook import part_of
from pehra.features.recent_ids import RecentIds
from pehra.labels.waiting import PENDING
from pehra.messages import wire
from pehra.messages.events import PAYMENT
from pehra.messages.internal import CarriedOver
from pehra.messages.stream_time import StreamTime
from pehra.stages.answering import AnsweringJoin, LabelHistory
from pehra.stages.dealing import deal_scored
from pehra.stages.fold import BLOCK_ROWS, Send, Stream
from pehra.stages.memory import MemoryCheckpoint, RestartPoint
from pehra.stages.order.waiting_room import RoomState
from pehra.stages.recall import RecallCheckpoint
from pehra.stages.route import RouteCheckpoint
from pehra.stages.score import Score, Thresholds
from pehra.storage.join_state import CarriedLabels


def thresholds(scorers: Sequence[Score], partitions: int) -> Iterator[Send]:
    """Payers are dealt by hash, so the partition that is furthest on is a fair sample of them all."""
    history = max((scorer.policy.budget.history for scorer in scorers), key=lambda each: each["hour"][0])
    parts = partitions / len(scorers)
    part = Thresholds(part_of(history, parts), scorers[0].crowd.part(parts))
    return (Send(Stream.PROFILES, part, partition, "thresholds") for partition in range(partitions))


def recent_ids(joins: Sequence[AnsweringJoin], partitions: int) -> list[RecentIds]:
    """For each new PAYEE partition. Those of the old ones do not say whose they are, but the caches do."""
    recent = [RecentIds() for _ in range(partitions)]
    for block in _cached(joins):
        payments = conformed(block.rows, PAYMENT)
        for partition, which in shards(payments["payee"], partitions, BLOCK_ROWS):
            recent[partition].flag_repeats(payments.take(which))
    return recent


def payee_state(ids: RecentIds, offset: int) -> bytes:
    """The checkpoint of a PAYEE partition that starts at this offset, and has saved the pages of `ids`."""
    start = RestartPoint(RoomState(offset, {}), ids.count)
    return wire.encode(RecallCheckpoint(MemoryCheckpoint({}, {offset: start}), StreamTime()))


def ledger(joins: Sequence[AnsweringJoin], partitions: int) -> Iterator[Send]:
    yield from deal_scored(_cached(joins), partitions)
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


def _cached(joins: Sequence[AnsweringJoin]) -> Iterable[CarriedOver]:
    """All their payments in the order that a cache needs: the most mature first, and otherwise by time."""
    blocks = (join.carried_over() for join in joins)
    return heapq.merge(*blocks, key=lambda block: (-block.maturity, block.rows["clock_ms"][0]))


def without_tickets(route_checkpoint: bytes) -> bytes:
    """New partitions expect each queue's tickets from the first, so ROUTE must begin new queues."""
    saved: RouteCheckpoint = wire.decode(route_checkpoint, RouteCheckpoint)
    return wire.encode(RouteCheckpoint(saved.timekeeper, {}))
