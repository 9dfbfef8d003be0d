import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pehra.messages import wire
from pehra.messages.events import PAYMENT, Payments
from pehra.model.basis import Basis
from pehra.settings import Settings
from pehra.stages.fold import Stream, Turn
from pehra.stages.score import Replayed, Saved, Score
from pehra.stages.serving_state import ServingState
from pehra.units import DAY_MS, MINUTE_MS
from tests.support.events import START_MS

BASIS = Basis(Settings().signals)


def new_scorer():
    return Score(Settings(), ServingState(BASIS))


def traffic(rng, payers, count, start_ms, gap_ms=1):
    rows = np.zeros(count, PAYMENT)
    rows["id"] = rng.integers(1, 2**63, (count, 2))
    rows["payer"], rows["payee"] = rng.choice(payers, (2, count))
    rows["time_ms"] = rows["clock_ms"] = start_ms + np.arange(count) * gap_ms
    rows["amount_paise"] = rng.integers(1, 10**6, count)
    return Payments(rows, [""] * count, {})


def codes(scorer, block):
    sends = scorer.step([block], Turn(0)).sends
    return np.concatenate([send.message.codes for send in sends if send.stream == Stream.LEDGER])


@settings(max_examples=10)
@given(st.integers(1, 60), st.integers(0, 30))
@example(blocks=3, replayed_minutes=2)
def test_saved_pages_and_a_redo_give_back_every_profile(blocks, replayed_minutes):
    replayed = Replayed(b"", START_MS + replayed_minutes * MINUTE_MS, imported_ms=1)
    rng, scorer, log = np.random.default_rng(blocks), new_scorer(), []
    scorer.load(replayed)
    saved = {"replayed": wire.encode(replayed)}
    payers = rng.integers(1, 2**63, 3000).astype(np.uint64)
    for offset in range(blocks):
        log.append(traffic(rng, payers[: 500 + 50 * offset], 700, START_MS + offset * MINUTE_MS))
        scorer.step(log[-1:], Turn(0, offset + 1))
        saved |= {send.key: wire.encode(send.message) for send in scorer.save(Turn(0, offset + 1))}

    restored, checkpoint = new_scorer(), scorer.checkpoint()
    for key in rng.permutation(list(saved)):
        restored.load(wire.decode(saved[key], Saved))
    start = restored.redo_from(checkpoint)
    if start < blocks:
        restored.redo(log[start:], range(start, blocks))
    restored.resume(checkpoint)

    assert blocks - start <= 36, "a restore goes over two rounds at most"
    probe = traffic(rng, payers, 5000, START_MS + DAY_MS)
    assert np.array_equal(codes(restored, probe), codes(scorer, probe))


def test_idle_payers_leave_and_their_room_is_used_again():
    rng, scorer = np.random.default_rng(0), new_scorer()
    for year in range(6):
        payers = rng.integers(1, 2**63, 1000).astype(np.uint64)
        scorer.step([traffic(rng, payers, 20_000, START_MS + year * 365 * DAY_MS, MINUTE_MS)], Turn(0))
        scorer.save(Turn(0, year + 1))
        assert len(scorer.profiles) == 1000
    assert len(list(scorer.profiles.pages())) == 2


def test_a_run_of_future_dates_makes_nobody_idle():
    rng, scorer = np.random.default_rng(0), new_scorer()
    payers = rng.integers(1, 2**63, 1000).astype(np.uint64)
    scorer.step([traffic(rng, payers, 20_000, START_MS)], Turn(0))
    strays = traffic(rng, payers[:10], 500, START_MS + 365 * DAY_MS)
    strays.rows["clock_in_doubt"] = True
    scorer.step([strays], Turn(0))
    assert scorer.time.now_ms > START_MS + 365 * DAY_MS
    assert scorer.save(Turn(0, 1))
    assert len(scorer.profiles) == 1000
