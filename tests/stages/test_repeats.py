"""A payment that is sent again counts once."""

import numpy as np
import pytest

from pehra.features import recent_ids
from pehra.features.recent_ids import PAGE_IDS
from pehra.messages import wire
from pehra.messages.events import FAILED, PAYMENT, WENT_THROUGH, Labels, Payments
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.fold import Stream, Turn
from pehra.stages.memory import Memory, Remembered
from pehra.stages.recall import Recall
from tests.support.events import payment, payments

COUNTS = [
    {"name": f"{by}_count", "by": by, "op": "count", "window": "1h"} for by in ("payer", "payee", "device")
]


def test_a_resend_after_many_later_payments_is_neither_scored_nor_counted():
    pipeline = Pipeline(Settings(aggregates=COUNTS))
    sent = [payment(f"T{i}", payer="asha@bank", device="phone") for i in (*range(40), 0, 39, 40)]
    scores = pipeline.score(payments(sent))[0]
    assert scores.ids == [f"T{i}" for i in range(41)]
    last = dict(zip(pipeline.basis.names, scores.inputs[:, -1], strict=True))
    assert [last[each["name"]] for each in COUNTS] == [41] * 3


def test_a_payment_that_shares_only_its_id_and_one_party_is_no_repeat():
    parties = [("asha", "shop"), ("asha", "cafe"), ("ravi", "shop"), ("shop", "asha"), ("Asha", "Shop")]
    sent = [payment("T1", payer=payer, payee=payee, amount=n) for n, (payer, payee) in enumerate(parties)]
    assert Pipeline(Settings()).score(payments(sent))[0].rows["amount_paise"].tolist() == [0, 100, 200, 300]


def test_a_resend_brings_its_new_outcome_to_the_ledger():
    pipeline = Pipeline(Settings())
    sent = [("A", "failed"), ("B", "pending"), ("A", "captured"), ("B", "pending"), ("B", "failed")]
    block = pipeline.recallers[0].recall(payments([payment(id_, outcome=outcome) for id_, outcome in sent]))
    *_, scored, outcomes = (send.message for send in pipeline.scorer.step([block], Turn(0)).sends)
    assert isinstance(outcomes, Labels)
    assert np.array_equal(outcomes.rows["id"], scored.rows["id"])
    assert outcomes.rows["verdict"].tolist() == [WENT_THROUGH, FAILED]


@pytest.mark.parametrize("seed", range(3))
def test_the_same_repeats_are_found_through_crashes_and_changes_of_generation(seed, monkeypatch):
    monkeypatch.setattr(recent_ids, "GENERATION_IDS", 5 * PAGE_IDS)
    monkeypatch.setattr(recent_ids, "_RING_IDS", 15 * PAGE_IDS)
    rng, count = np.random.default_rng(seed), 120_000
    serials = np.arange(count) - rng.integers(0, 50_000, count) * (rng.random(count) < 0.1)
    rows = np.zeros(count, PAYMENT)
    rows["id"][:, 0] = rng.integers(1, 2**63, count)[serials.clip(0)]
    rows["payer"], rows["payee"] = 1, rng.choice(rng.integers(1, 2**63, 1500), count)[serials.clip(0)]
    log = [wire.encode(Payments(block, [""] * len(block), {})) for block in np.split(rows, 80)]

    def read(start, stop):
        return [wire.decode(record, Payments) for record in log[start:stop]]

    stage, saved, passed = Recall(Memory(Settings(), "payee")), {}, []
    for offset in range(1, len(log) + 1):
        passed += [send.message for send in stage.step(read(offset - 1, offset), Turn(0, offset)).sends]
        saved |= {
            s.key: wire.encode(s.message) for s in stage.save(Turn(0, offset)) if s.stream == Stream.PAYEES
        }
        if rng.random() < 0.2:
            checkpoint, stage = stage.checkpoint(), Recall(Memory(Settings(), "payee", offset=offset))
            for value in saved.values():
                stage.load(wire.decode(value, Remembered))
            if (start := stage.redo_from(checkpoint)) < offset:
                stage.redo(read(start, offset), range(start, offset))
            stage.resume(checkpoint)

    passed, unbroken = (
        Payments.join(passed),
        Recall(Memory(Settings(), "payee")).recall(Payments.join(read(0, None))),
    )
    assert passed.recalled["payee"].tobytes() == unbroken.recalled["payee"].tobytes()
    assert np.array_equal(passed.recalled["origin"]["position"], np.arange(count)), "the next hop takes each"
    _, first, which = np.unique(rows["id"][:, 0], return_index=True, return_inverse=True)
    age = np.arange(count) - first[which]
    assert not passed.rows["repeat"][age == 0].any()
    assert passed.rows["repeat"][(age > 0) & (age <= 5 * PAGE_IDS)].all()
    assert not passed.rows["repeat"][age > 11 * PAGE_IDS].all(), "old ids are forgotten"
