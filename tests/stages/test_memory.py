import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pehra.messages import wire
from pehra.messages.events import PAYMENT, Payments
from pehra.model.basis import Basis
from pehra.settings import Settings
from pehra.stages.fold import Stream, Turn
from pehra.stages.memory import Memory, Remembered, Replayed
from pehra.stages.recall import Recall
from pehra.stages.score import Saved, Score
from pehra.stages.serving_state import ServingState
from pehra.units import DAY_MS, MINUTE_MS
from tests.support.events import START_MS

BASIS = Basis(Settings().signals)
EACH_STAGE = pytest.mark.parametrize(
    "new_stage",
    [lambda: Score(Settings(), ServingState(BASIS)), lambda: Recall(Memory(Settings(), "payee"))],
    ids=["payers", "payees"],
)


def traffic(rng, payers, count, start_ms, gap_ms=1):
    rows = np.zeros(count, PAYMENT)
    rows["id"] = rng.integers(1, 2**63, (count, 2))
    rows["payer"], rows["payee"] = rng.choice(payers, (2, count))
    rows["time_ms"] = rows["clock_ms"] = start_ms + np.arange(count) * gap_ms
    rows["amount_paise"] = rng.integers(1, 10**6, count)
    return Payments(rows, [""] * count, {})


def answers(stage, block):
    sent = [send.message for send in stage.step([block], Turn(0)).sends if send.stream != Stream.SCORES]
    return b"".join(bytes(m.recalled["payee"] if isinstance(m, Payments) else m.codes) for m in sent)


@EACH_STAGE
@settings(max_examples=6)
@given(st.integers(1, 60), st.integers(0, 30))
@example(blocks=3, replayed_minutes=2)
def test_saved_pages_and_a_redo_give_back_every_row(new_stage, blocks, replayed_minutes):
    replayed = Replayed(b"", START_MS + replayed_minutes * MINUTE_MS, imported_ms=1)
    rng, stage, log = np.random.default_rng(blocks), new_stage(), []
    stage.load(replayed)
    saved = {"replayed": wire.encode(replayed)}
    payers = rng.integers(1, 2**63, 3000).astype(np.uint64)
    for offset in range(blocks):
        log.append(traffic(rng, payers[: 500 + 50 * offset], 700, START_MS + offset * MINUTE_MS))
        stage.step(log[-1:], Turn(0, offset + 1))
        saved |= {send.key: wire.encode(send.message) for send in stage.save(Turn(0, offset + 1))}

    restored, checkpoint = new_stage(), stage.checkpoint()
    for key in rng.permutation(list(saved)):
        restored.load(wire.decode(saved[key], Saved))
    start = restored.redo_from(checkpoint)
    if start < blocks:
        restored.redo(log[start:], range(start, blocks))
    restored.resume(checkpoint)

    assert blocks - start <= 36, "a restore goes over two rounds at most"
    probe = traffic(rng, payers, 5000, START_MS + DAY_MS)
    assert answers(restored, probe) == answers(stage, probe)


@EACH_STAGE
def test_idle_keys_leave_and_their_room_is_used_again(new_stage):
    rng, stage = np.random.default_rng(0), new_stage()
    for year in range(6):
        payers = rng.integers(1, 2**63, 1000).astype(np.uint64)
        stage.step([traffic(rng, payers, 20_000, START_MS + year * 365 * DAY_MS, MINUTE_MS)], Turn(0))
        stage.save(Turn(0, year + 1))
        assert len(stage.memory) == 1000
    assert stage.memory.trackers[stage.memory.by].table.used == 2000


@EACH_STAGE
def test_a_run_of_future_dates_makes_nobody_idle(new_stage):
    rng, stage = np.random.default_rng(0), new_stage()
    payers = rng.integers(1, 2**63, 1000).astype(np.uint64)
    stage.step([traffic(rng, payers, 20_000, START_MS)], Turn(0))
    strays = traffic(rng, payers[:10], 500, START_MS + 365 * DAY_MS)
    strays.rows["clock_in_doubt"] = True
    stage.step([strays], Turn(0))
    assert stage.save(Turn(0, 1))
    assert len(stage.memory) == 1000


class Saving:
    """A PAYEE partition with its input log and its compacted topic."""

    def __init__(self):
        self.log, self.saved, self.stage = [], {}, None

    def start(self, aggregates):
        checkpoint, offset = self.stage and self.stage.checkpoint(), len(self.log)
        self.stage = Recall(Memory(Settings(aggregates=aggregates), "payee", offset=offset))
        for value in filter(None, self.saved.values()):
            self.stage.load(wire.decode(value, Remembered))
        if checkpoint and (start := self.stage.redo_from(checkpoint)) < offset:
            self.stage.redo([wire.decode(each, Payments) for each in self.log[start:]], range(start, offset))

    def step(self, block, now_ms):
        self.log.append(wire.encode(block))
        recalled = self.stage.recall(block).recalled
        for send in self.stage.save(Turn(now_ms, len(self.log))):
            self.saved[send.key] = send.message and wire.encode(send.message)
        return {table.partition(".")[0]: values[-1] for table, values in recalled.items()}


def test_aggregates_outlive_large_pages_a_start_with_wrong_settings_and_new_declarations():
    rng, partition = np.random.default_rng(0), Saving()
    payees = rng.integers(1, 2**63, 50).astype(np.uint64)
    old, new = ({"name": name, "by": "payee", "op": "count", "window": "30d"} for name in ("old", "new"))

    def step(count, now_ms):
        """Returns the counts at a payment to the first payee."""
        block = traffic(rng, payees, count, START_MS + len(partition.log) * DAY_MS)
        block.rows["payee"] = payees[np.arange(count)[::-1] % 50]
        return partition.step(block, now_ms)

    partition.start([old])
    assert step(120_000, MINUTE_MS)["old"] == 2400
    assert max(map(len, partition.saved.values())) < 1_000_000
    partition.start([])
    step(50, 2 * MINUTE_MS)
    partition.start([old, new])
    assert step(50, 0).items() >= {"old": 2402, "new": 1}.items()
    partition.start([new])
    assert step(50, DAY_MS)["new"] == 2
    assert any(value for key, value in partition.saved.items() if key.startswith("old"))
    step(50, 3 * DAY_MS)
    assert not any(value for key, value in partition.saved.items() if key.startswith("old"))
