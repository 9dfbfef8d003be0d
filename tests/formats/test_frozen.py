"""What each release stored still opens whole."""

import json
import shutil
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from pehra.messages import wire
from pehra.model.file import read_model
from pehra.replay.pipeline import Pipeline
from pehra.service.decoding import model_updates
from pehra.settings import Settings
from pehra.stages.fold import Stream, Turn
from pehra.stages.join import Join
from pehra.stages.warm_start_state import deal
from pehra.storage.folder import CacheFolder
from pehra.storage.migration import migrate
from tests.support.events import label, labels, payments
from tests.support.formats import BASIS, FROZEN, PROBE, SAMPLES


@pytest.fixture(params=sorted(path.stem for path in FROZEN.glob("*.zip")))
def frozen(request, tmp_path):
    shutil.unpack_archive(FROZEN / f"{request.param}.zip", tmp_path)
    return tmp_path


RETIRED = {"clock", "horizon", "guard", "ordinary", "stray_ms", "saw_backlog"}
"""What format 1 kept only to judge dates and labels in ways that are gone."""

RENAMED = {"tells": "updates_reputation", "teaches": "updates_weights", "unheard": "failed"}


def as_stored(data):
    """A message as plain values, read with none of Pehra's code."""

    def plain(value):
        match value:
            case [bytes(description), list(shape), bytes(data)]:
                dtype = np.lib.format.descr_to_dtype(msgspec.msgpack.decode(description))
                return plain(np.frombuffer(data, dtype).reshape(shape))
            case np.ndarray() if value.dtype.names:
                return plain({name: value[name] for name in value.dtype.names})
            case np.ndarray():
                return value.shape, value.tobytes()
            case dict():
                return {RENAMED.get(name, name): plain(part) for name, part in value.items()}
        return value

    return plain(msgspec.msgpack.decode(data[1:]))


def lost(then, now, path):
    if isinstance(then, dict):
        return [
            p
            for name in then.keys() - RETIRED
            for p in lost(then[name], (now or {}).get(name), f"{path}.{name}")
        ]
    return [] if then == now else [path]


def test_every_message_is_read_with_nothing_lost(frozen):
    for path in set(frozen.glob("*.message")) - {frozen / "stored.message"}:  # that is part of the disk cache
        again = wire.encode(wire.decode(path.read_bytes(), SAMPLES[path.stem][0]))
        assert lost(as_stored(path.read_bytes()), as_stored(again), path.stem) == []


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
    folder = CacheFolder(frozen / "cache", "frozen")
    migrate(folder, BASIS, Settings().labels.window_ms)
    join = Join(Settings(), BASIS, folder)
    counts = join.step([labels([label("T3"), label("T4"), label("T142")])], Turn(0)).counts
    join.close()
    assert +counts == {("labels", outcome): 1 for outcome in ("repeated", "corrected", "joined")}
