"""JOIN's output depends on its ledger alone."""

import shutil
from collections import Counter
from functools import cache

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pehra.messages import wire
from pehra.messages.internal import Suspects
from pehra.stages.fold import Turn
from pehra.stages.join import Entry, Join
from pehra.storage.folder import CacheFolder
from tests.support.events import label, payment
from tests.support.ledger import Ledger

HOURS = 150


@cache
def unbroken(seed):
    """A ledger with wrong dates, repeats, shared ids, early labels, reversals, a backlog and two floods."""
    random, ledger = np.random.default_rng(seed), Ledger(wait="6h", window="2d", hold="12h")
    for hour in range(HOURS):
        as_scored = {"warm": True, "backlog": hour < 20}
        for part in range(3):
            numbers = range(hour * 60 + part * 20, hour * 60 + part * 20 + 20)
            errors = random.choice([0, 46, -25, 24 * 365], 20, p=[0.94, 0.02, 0.02, 0.02])
            errors[:] = 24 * 30 if hour == 110 else errors
            messages = [
                payment(f"T{n}", n / 60 + error) for n, error in zip(numbers, errors.tolist(), strict=True)
            ]
            ledger.pay(*messages, **as_scored)
        ledger.write(ledger.entries[-1])
        reused = (hour * 60 - random.exponential(400, 3)).astype(int).tolist()
        ledger.pay(*(payment(f"T{n // 8 * 8}", hour + 1, payee=f"{n % 3}@bank") for n in reused), **as_scored)
        named = (hour * 60 + random.normal(-200, 400, 4)).astype(int).tolist()
        told = [
            label(f"T{n // 8 * 8}", random.random() < 0.7, random.choice([None, hour + 2])) for n in named
        ]
        ledger.tell(*told, source=random.choice(["", "chargeback", "analyst"]))
        for start in range(hour * 60, hour * 60 + 60, 20) if hour in (40, 41, 90) else ():
            ledger.tell(*(label(f"T{n}") for n in range(start, start + 20)))
        if hour == 60:
            ledger.write(Suspects(release=True))
        ledger.hours = hour
        ledger.mark()
    return ledger


def test_the_ledger_has_every_kind_of_trouble():
    outcomes = {outcome for _, outcome in unbroken(0).counts}
    assert outcomes >= {
        "early",
        "unmatched",
        "reversed",
        "outranked",
        "parked",
        "suspect",
        "released",
        "join",
        "ambiguous",
    }
    assert unbroken(0).join.cache.start > 0


@settings(max_examples=12)
@given(st.integers(0, 1), st.sets(st.integers(1, 6 * HOURS), max_size=40), st.randoms())
def test_any_batching_and_any_rebuild_give_the_same_examples(seed, cuts, random):
    ledger, folder = unbroken(seed), CacheFolder.temporary()
    log = [wire.decode(wire.encode(entry), Entry) for entry in ledger.entries]
    join, sent, counts, start = Join(ledger.settings, ledger.basis, folder), [], Counter(), 0
    for stop in [*sorted(cuts), len(log)]:
        outcome = join.step(log[start:stop], Turn(0, stop))
        sent, counts, start = sent + [send.message for send in outcome.sends], counts + outcome.counts, stop
        checkpoint, fault = join.checkpoint(), random.choice([None, None, "stop", "crash", "disk lost"])
        join.committed()
        if fault == "stop":
            join.close()
        elif fault == "crash":
            join.step(log[stop : stop + 100], Turn(0, stop + 100))  # never committed
        elif fault:
            shutil.rmtree(folder.path)
            folder.path.mkdir()
        if fault:
            join = Join(ledger.settings, ledger.basis, folder)
            if (redo_from := join.redo_from(checkpoint)) < stop:
                assert fault != "stop"
                join.redo(log[redo_from:stop], range(redo_from, stop))
            assert join.checkpoint() == checkpoint
            join.resume(checkpoint)
    for part in ("rows", "codes"):
        batched, single = (
            [getattr(block, part).tobytes() for block in blocks] for blocks in (sent, ledger.examples)
        )
        assert b"".join(batched) == b"".join(single)
    assert (counts, join.status()) == (ledger.counts, ledger.join.status())
