"""Payments take different ways to SCORE, which must still see each payer's in order."""

from collections import defaultdict

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pehra.messages import wire
from pehra.messages.events import PAYMENT, Payments
from pehra.settings import Settings
from pehra.stages.fold import Stream, Turn
from pehra.stages.memory import Memory, MemoryCheckpoint, Remembered
from pehra.stages.order.resends import stamp_origin
from pehra.stages.order.tickets import Dispenser, Issued, ticket_name
from pehra.stages.order.waiting_room import MOST_AHEAD, PATIENCE_MS
from tests.support.events import START_MS

SETTINGS = Settings(aggregates=[{"name": "recent", "by": "payer", "op": "count", "window": "1h"}])


def ticketed(dispenser, payers, first=0):
    """Ids count up from `first`, in the order of the input."""
    rows = np.zeros(len(payers), PAYMENT)
    serials = first + np.arange(len(payers))
    rows["id"][:, 0], rows["payer"], rows["time_ms"] = serials + 1, payers, START_MS + serials * 1000
    return Payments(rows, list(map(str, serials)), {}, {ticket_name("payer"): dispenser.issue(rows, "payer")})


def shuffled_log(rng, sources):
    """Each source's payments go through four lanes, which deliver blocks at their own pace.

    Now and then a lane crashes, and sends its last rows again in a block of another size.
    """
    lanes = defaultdict(list)
    for source in range(sources):
        dispenser, payers = Dispenser(1), rng.integers(1, 2**63, 1500).astype(np.uint64)
        for block in range(12):
            payments = ticketed(dispenser, rng.choice(payers, 500), source * 10**6 + block * 500)
            dispenser = (
                Dispenser(1, wire.decode(wire.encode(dispenser.issued), Issued)) if block == 5 else dispenser
            )
            ways = rng.integers(0, 4, 500)
            for lane in range(4):
                part = payments.take((ways == lane).nonzero()[0])
                stamp_origin(part, 1 + 4 * source + lane, block * 500 + np.arange(len(part)))
                earlier = lanes[source, lane][-1:]
                if earlier and rng.random() < 0.3:
                    both = Payments.join([*earlier, part])
                    start, stop = rng.integers(0, len(earlier[0])), rng.integers(len(earlier[0]), len(both))
                    lanes[source, lane] += [*earlier, both.take(np.arange(start, stop))]
                lanes[source, lane].append(part)
    turns = rng.permutation([key for key, blocks in lanes.items() for _ in blocks])
    return [lanes[tuple(key)].pop(0) for key in turns]


class Partition:
    """A stage's memory, with its input log and what it has committed."""

    def __init__(self, log=()):
        self.log, self.offset, self.saved, self.told = list(log), 0, {}, {}
        self.memory = Memory(SETTINGS, "payer")

    def step(self, count=1, now_ms=0):
        """Returns the ids that were served."""
        messages = self.log[self.offset :][:count]
        self.offset, ids = self.offset + len(messages), []
        for payments in self.memory.receive(messages):
            ids, known = payments.ids, self.memory.observe(payments)
            assert not self.told.keys() & set(ids)
            told = np.column_stack([known["payer"]["counts"], known[SETTINGS.aggregates[0].table]])
            self.told |= zip(ids, told.tolist(), strict=True)
        for send in self.memory.save(Turn(now_ms, self.offset), 0):
            if send.stream == Stream.PAYMENTS:
                self.log.append(wire.decode(wire.encode(send.message), Payments))
            else:
                self.saved[send.key] = wire.encode(send.message)
        return ids

    def crash(self):
        checkpoint = wire.decode(wire.encode(self.memory.checkpoint()), MemoryCheckpoint)
        self.memory = Memory(SETTINGS, "payer", offset=self.offset)
        for value in self.saved.values():
            self.memory.load(wire.decode(value, Remembered))
        if (start := self.memory.redo_from(checkpoint)) < self.offset:
            self.memory.redo(self.log[start : self.offset], range(start, self.offset))


@settings(max_examples=5)
@given(st.integers(0, 2**32))
def test_each_payer_is_served_once_and_in_order_for_any_batching_resends_and_crashes(seed):
    rng = np.random.default_rng(seed)
    log = shuffled_log(rng, sources=2)
    steady, troubled = Partition(log), Partition(log)
    order = steady.step(len(log))
    while troubled.offset < len(log):
        troubled.step(rng.integers(1, 6), now_ms=troubled.offset * 300)
        if rng.random() < 0.3:
            troubled.crash()
    assert list(troubled.told) == order
    assert troubled.told == steady.told

    sent = Payments.join(log)
    payer_of, latest = dict(zip(sent.ids, sent.rows["payer"].tolist(), strict=True)), {}
    assert sorted(order) == sorted(set(sent.ids))
    for id_ in order:
        assert latest.get(payer_of[id_], -1) < int(id_)
        latest[payer_of[id_]] = int(id_)


def one_lost(more=()):
    """Payment 0 never comes. Payment 2 has the same payer."""
    payments = ticketed(Dispenser(1), np.array([1, 2, 1, 3, *more], np.uint64) << 20)
    return Partition(
        [payments.take(np.arange(1, 4)), payments.take(np.arange(4, len(payments)))][: 1 + bool(more)]
    )


def test_a_missing_payment_holds_up_only_its_own_payer_and_only_for_a_while():
    partition = one_lost()
    assert partition.step() == ["1", "3"]
    for now_ms in (PATIENCE_MS, PATIENCE_MS + 1):
        assert partition.step(now_ms=now_ms) == []
    assert partition.step() == ["2"]
    partition.crash()
    assert partition.memory.status()["held_payments"] == 0


def test_the_room_is_bounded():
    partition = one_lost([1] * (MOST_AHEAD - 3))
    assert partition.step(2) == ["1", "3", "2", *map(str, range(4, MOST_AHEAD + 1))]
