"""A deployment that the last release ran goes on under this code, by the steps in CHANGELOG.md."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pehra.messages.incoming import Parser
from pehra.model.file import read_model
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.fold import Stream
from pehra.units import DAY_MS
from tests.support import audit

RELEASE = "a1d41a0"


@pytest.fixture
def released(tmp_path):
    """The environment in which `python -m pehra` is that release."""
    archive, tree = tmp_path / "release.tar", tmp_path / "release"
    command = ["git", "archive", "--output", archive, RELEASE, "consumer", "producer_sim"]
    if not shutil.which("git") or subprocess.run(command, cwd=Path(__file__).parents[2]).returncode:
        pytest.skip(f"This checkout does not have commit {RELEASE}")
    shutil.unpack_archive(archive, tree)
    return {"PYTHONPATH": os.pathsep.join(str(tree / part) for part in ("consumer", "producer_sim"))}


def exported(trial, name):
    done = trial.run("model", "export", trial.folder / name)
    assert done.returncode == 0, done.stderr
    return read_model(trial.folder / name).snapshot


def test_nothing_is_lost_or_doubled(trial, released):
    trial.switches = released
    scorer, learner = trial.start("score"), trial.start("learn")
    assert "No such option" in trial.run("--version").stderr, "the release had no such option"
    scorer.ready(), learner.ready()
    trial.play(4 * DAY_MS)
    scorer.wait_for(lambda: scorer.metric("scores") == len(trial.payments), "the release's scores")
    trial.play(DAY_MS)
    assert scorer.stop() == 0  # with payments on their way
    trial.settle(Stream.LABELS, Stream.LEDGER, Stream.EXAMPLES)
    before, waiting, scored_before = exported(trial, "before"), trial.waiting(), len(trial.scores())
    assert learner.stop() == 0
    assert waiting > 0 and len(before.reputations) > 0

    trial.switches = {}
    learner = trial.start("learn").ready()
    learner.wait_for(lambda: learner.metric("cached_payments") == scored_before, "the cache")
    assert "rebuilding" not in learner.log() and not list(trial.folder.rglob("*.sst"))
    # The release's clock lagged more, so a few mature only now. None may just vanish.
    learner.wait_for(
        lambda: learner.metric("waiting_payments") + learner.metric("examples") == waiting, "all"
    )
    assert trial.learner().tally.steps >= before.learner.tally.steps
    assert trial.run("model", "import", trial.folder / "before").returncode == 0
    after, pipeline = exported(trial, "after"), Pipeline(Settings())
    pipeline.trainer.load(before.learner)
    assert np.array_equal(after.learner.weights, pipeline.trainer.learner.state().weights)
    assert np.isin(before.learner.weights, after.learner.weights[0]).all()
    assert np.array_equal(*(np.sort(each.reputations, order="key") for each in (before, after)))

    trial.start("score")
    trial.play(DAY_MS)
    trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
    # Each payer's features are those of a scorer that never stopped, so the profiles came over whole.
    block, _ = Parser(Settings()).payments(trial.payments, [0] * len(trial.payments))
    ids, expected = audit.by_id(pipeline.score(block)[1])
    for scored in audit.ledger_blocks(trial):
        for name in ("payments_7d", "minutes_since_last", "amount_z"):
            want = expected[ids.searchsorted(scored.rows["id"][:, 0]), pipeline.basis.names.index(name)]
            assert np.abs(scored.codes[:, scored.features.index(name)].astype(int) - want).max() <= 1, name

    trial.close_books()
    assert audit.scored_and_learnt_once(trial) == {}
