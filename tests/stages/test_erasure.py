"""An erased address scores as never seen, and stays so through restores, late reports and rollbacks."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pehra.features.tracker import PAGE_ROWS
from pehra.messages import wire
from pehra.messages.hashing import Hasher
from pehra.messages.internal import Erase
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.commands import Adopt, Pause
from pehra.stages.erasures import Erased
from pehra.stages.fold import Stream, Turn
from pehra.stages.memory import HopMessage, Memory, Remembered
from pehra.stages.recall import Recall
from pehra.stages.train import Train
from pehra.units import DAY_MS
from tests.support.events import at_ms, label, labels, payment, payments

SETTINGS = Settings(
    aggregates=[
        {"name": "taken", "by": "payee", "op": "sum", "of": "amount", "window": "7d"},
        {"name": "paid", "by": "payer", "op": "count", "window": "7d"},
    ],
    labels={"guard": False, "sample": 1},
)
ERASE = Erase(Hasher(None).address("gone@bank"))


def past(hours=0):
    return [
        payment(f"out{hours}", hours, payer="gone@bank", payee="shop@bank"),
        payment(f"in{hours}", hours, payer="friend@bank", payee="gone@bank"),
    ]


def erase(pipeline):
    for stage in (*pipeline.recallers, pipeline.scorer):
        stage.step([ERASE], Turn(0))
    sends = pipeline.trainer.step([ERASE], Turn(0)).sends
    for send in sends:
        if send.stream == Stream.MODEL:
            pipeline.serving_state.update(send.message)
    return sends


def lived(erased):
    """Two payments each way, of which one is reported. They are of the erased address, or of another."""
    pipeline, whose = Pipeline(SETTINGS), "gone@bank" if erased else "other@bank"
    sent = [{k: whose if v == "gone@bank" else v for k, v in m.items()} for m in past(0) + past(1)]
    pipeline.score(payments(sent, SETTINGS))
    pipeline.learn(labels([label("out0"), label("in0")]), at_ms(2))
    return pipeline


def inputs(pipeline, message):
    return pipeline.score(payments([message], SETTINGS))[0].inputs


def is_reported(trainer):
    as_payer, as_payee = trainer.reputation.standings(payments(past()).rows)["reports"].diagonal()
    return not np.isnan(as_payer) or not np.isnan(as_payee)


def test_an_erased_address_has_the_inputs_of_a_stranger_even_to_those_that_it_dealt_with():
    for probe in past(3):
        erased, known = lived(erased=True), lived(erased=True)
        erase(erased)
        stranger = inputs(lived(erased=False), probe)
        np.testing.assert_array_equal(inputs(erased, probe), stranger)
        assert not np.array_equal(inputs(known, probe), stranger, equal_nan=True)


def test_no_late_report_or_rollback_brings_its_reputation_back_but_a_new_fraud_counts():
    pipeline = lived(erased=True)
    before = pipeline.trainer.snapshot()
    pipeline.trainer.obey(Pause(True), Turn(0))
    [saved] = [send.message for send in erase(pipeline) if isinstance(send.message, Erased)]
    pipeline.trainer.obey(Pause(False), Turn(0))
    pipeline.learn(labels([label("out1"), label("in1")]), at_ms(48))
    assert not is_reported(pipeline.trainer) and pipeline.counts["examples", "skipped"] == 0

    restored = Train(SETTINGS, pipeline.basis)
    restored.load(wire.decode(wire.encode(saved), Erased))
    restored.obey(Adopt(before, "rollback"), Turn(0))
    assert len(restored.reputation) == 2 and not is_reported(restored)

    pipeline.score(payments(past(49), SETTINGS))
    pipeline.learn(labels([label("in49")]), at_ms(50))
    assert is_reported(pipeline.trainer)


def test_the_erasure_itself_is_forgotten_once_nothing_older_is_kept():
    pipeline = lived(erased=True)
    [key] = [send.key for send in erase(pipeline) if send.stream == Stream.TRAINER]

    def deleted(days):
        return [send.key for send in pipeline.trainer.save(Turn(days * DAY_MS)) if send.message is None]

    assert (deleted(80), deleted(100)) == ([], [key])


@settings(max_examples=15)
@given(
    st.sampled_from(["payer", "payee"]),
    st.lists(st.sampled_from(["pay", "erase", "crowd", "wait"]), max_size=12),
)
def test_a_restore_at_any_point_knows_just_what_the_stage_knew(by, events):
    stage, log, saved, now_ms = Recall(Memory(SETTINGS, by)), [], {}, 0
    for number, event in enumerate(["pay", *events]):
        crowd = (payment(f"{number}/{n}", number, payee=f"{number}/{n}") for n in range(PAGE_ROWS))
        sent = {"pay": past(number), "crowd": crowd, "wait": [payment(f"w{number}", number)]}
        log.append(wire.encode(ERASE if event == "erase" else payments(sent[event], SETTINGS)))
        turn = Turn(now_ms := now_ms + 60_000 * (event == "wait"), len(log))
        stage.step([wire.decode(log[-1], HopMessage)], turn)
        saved |= {send.key: wire.encode(send.message) for send in stage.save(turn)}
        if event == "erase":
            assert ERASE.address.to_bytes(8, "little") not in b"".join(saved.values())

    restored = Recall(Memory(SETTINGS, by, offset=len(log)))
    for page in saved.values():
        restored.load(wire.decode(page, Remembered))
    start = restored.redo_from(stage.checkpoint())
    restored.redo([wire.decode(entry, HopMessage) for entry in log[start:]], range(start, len(log)))
    expected, found = (each.recall(payments(past(20), SETTINGS)).recalled for each in (stage, restored))
    for name, table in expected.items():
        for field in set(table.dtype.names or [...]) - {"saved_at"}:
            np.testing.assert_array_equal(found[name][field], table[field])
