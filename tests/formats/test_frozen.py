"""What each release stored still opens whole."""

import json
import shutil
from types import SimpleNamespace

import msgspec
import pytest

from pehra.messages import wire
from pehra.model.file import read_model
from pehra.replay.pipeline import Pipeline
from pehra.service.decoding import model_updates
from pehra.settings import Settings
from pehra.stages.fold import Stream, Turn
from pehra.stages.join import Join
from pehra.stages.warm_start_state import deal
from pehra.storage.disk import DiskStore
from tests.support.events import label, labels, payments
from tests.support.formats import BASIS, FROZEN, PROBE, SAMPLES


@pytest.fixture(params=sorted(path.stem for path in FROZEN.glob("*.zip")))
def frozen(request, tmp_path):
    shutil.unpack_archive(FROZEN / f"{request.param}.zip", tmp_path)
    return tmp_path


def test_every_message_is_read_with_nothing_lost(frozen):
    for name, (expected, _) in SAMPLES.items():
        data = (frozen / f"{name}.message").read_bytes()
        then, now = (msgspec.msgpack.decode(d[1:]) for d in (data, wire.encode(wire.decode(data, expected))))
        if name == "examples":  # two of its fields were renamed, so only the arrays' bytes are compared
            then["rows"], now["rows"] = then["rows"][1:], now["rows"][1:]
        assert {field: now[field] for field in then} == then, name


def test_the_model_its_profiles_and_the_reputations_give_the_same_score(frozen):
    facts, saved = json.loads((frozen / "facts.json").read_text()), read_model(frozen / "model.pehra")
    pipeline = Pipeline(Settings())
    pipeline.trainer.load(saved.snapshot.learner)
    pipeline.serving_state.update(pipeline.trainer.learner.model(1, 0))
    stages = {Stream.PAYEES: pipeline.recallers[0], Stream.PROFILES: pipeline.scorer}
    for send in deal(saved.warm_start, Settings(kafka={"partitions": 1}), 0):
        if send.stream in stages:
            stages[send.stream].load(send.message)
    stored = (map(bytes.fromhex, pair) for pair in facts["reputations"].items())
    [reputations] = model_updates(
        [SimpleNamespace(key=lambda k=k: k, value=lambda v=v: v) for k, v in stored]
    )
    pipeline.serving_state.update(reputations)
    assert pipeline.score(payments([PROBE]))[0].scores[0] == pytest.approx(facts["probe"])


def test_the_disk_cache_knows_its_payments_and_their_labels(frozen):
    join = Join(Settings(), BASIS, DiskStore(frozen / "cache", "frozen"))
    counts = join.step([labels([label("T3"), label("T4"), label("T142")])], Turn(0)).counts
    join.close()
    assert +counts == {("labels", outcome): 1 for outcome in ("repeated", "corrected", "joined")}
