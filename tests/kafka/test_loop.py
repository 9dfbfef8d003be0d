"""The whole loop, as separate processes."""

import json
import shutil
import signal
from collections import Counter
from datetime import datetime

import numpy as np

from pehra.messages.events import FRAUD, GOOD
from pehra.stages.fold import Stream
from pehra.units import DAY_MS
from tests.support.audit import audit

EVERY_STAGE = (Stream.TRANSACTIONS, Stream.PAYMENTS, Stream.LABELS, Stream.LEDGER, Stream.EXAMPLES)


def stranger(n, time):
    return {"id": f"S{n}", "time": time, "payer": f"new{n}@bank", "payee": f"shop{n}@bank", "amount": 7}


def test_a_late_learner_takes_no_report_for_silence_and_a_label_moves_later_scores(trial):
    scorer = trial.start("score").ready()
    simulated = json.loads(trial.run("simulate", "--days", 8, "--payers", 1500, "--json").stdout)
    trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
    scored = Counter(score["id"] for score in trial.scores())
    assert len(scored) == scored.total() == simulated["payments"]

    # The wait is longer than any delay in these days, so a correction could only come from unread labels.
    reports = [json.loads(record.value()) for record in trial.records("labels")]
    times = {score["id"]: np.datetime64(score["time"][:-1]) for score in trial.scores()}
    offset = np.timedelta64(330, "m")
    delays = [np.datetime64(report["time"][:-6]) - offset - times[report["id"]] for report in reports]
    wait_h = int(max(delays) / np.timedelta64(1, "h")) + 1
    learner = trial.start("learn", labels__wait=f"{wait_h}h").ready()
    trial.settle(*EVERY_STAGE)
    due = (np.array([*times.values()]) <= max(times.values()) - np.timedelta64(wait_h, "h")).sum()
    # Each partition's clock trails its payments by a few.
    learner.wait_for(lambda: learner.metric("graded") > due - 100, "silence to count as good")
    assert 1000 < learner.metric("graded") <= due
    rows = np.concatenate([block.rows for block in trial.examples()])
    assert (
        (rows["updates_reputation"] & (rows["now"] == FRAUD)).sum()
        == len({report["id"] for report in reports})
        > 20
    )
    assert not ((rows["was"] == GOOD) & (rows["now"] == FRAUD)).any()

    def probe(number):
        trial.settle(*EVERY_STAGE)
        version = trial.trained_version()
        scorer.wait_for(lambda: scorer.metric("model_version") >= version, "the newest model")
        trial.send("transactions", [stranger(number, first["time"])])
        trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
        return next(score for score in trial.scores() if score["id"] == f"S{number}")

    first = min(trial.scores(), key=lambda score: (score["id"] in {r["id"] for r in reports}, score["time"]))
    learner.wait_for(lambda: trial.waiting() == learner.metric("waiting_payments"), "the backlog")
    before, weights = probe(1), trial.learner().weights
    trial.send("labels", [{"id": first["id"], "fraud": True}])
    after = probe(2)
    assert (trial.learner().weights != weights).any()
    assert after["model"] > before["model"] and after["score"] > before["score"]
    assert scorer.stop() == learner.stop() == 0


def test_payments_that_wait_for_labels_outlive_restarts_and_the_cache(trial):
    trial.start("score")
    learner = trial.start("learn").ready()

    def redone(process):
        return "Restoring join" in process.log()

    def play_days(days):
        trial.play(days * DAY_MS)
        trial.settle(*EVERY_STAGE)
        assert trial.waiting() > 0

    play_days(3)
    assert learner.stop() == 0
    learner = trial.start("learn").ready()
    assert not redone(learner)

    play_days(1)
    learner.stop(signal.SIGKILL)
    [cache] = trial.settings["state_dir"].glob("*.learn-0")
    stale = shutil.copytree(cache / "ledger-1", trial.folder / "stale")
    snapshot = cache / "ledger-0" / "snapshot"
    snapshot.write_bytes(bytes(snapshot.stat().st_size))
    learner = trial.start("learn").ready()
    assert "damaged snapshot" in learner.log() and redone(learner)

    play_days(1)
    shutil.rmtree(cache, ignore_errors=True)
    learner.wait_for(lambda: "rebuilding it" in learner.log().split("Ready", 1)[1], "the loss to be noticed")

    play_days(1)
    assert learner.stop() == 0
    shutil.rmtree(cache / "ledger-1")
    stale.rename(cache / "ledger-1")
    learner = trial.start("learn", labels__window="36h").ready()
    assert "Restoring join 1" in learner.log()

    play_days(1)
    play_days(1)
    trial.close_books()
    assert audit(trial) == {}

    def paid_in_last(hours):
        """With the closing payments, whose leap in time deletes nothing."""
        since_s = trial.simulation.now_ms / 1000 - 3600 * hours
        return sum(
            datetime.fromisoformat(json.loads(p)["time"]).timestamp() > since_s for p in trial.payments
        )

    # A day's traffic comes at once, and so shares a segment. The oldest segment reaches past the window.
    learner.wait_for(lambda: learner.metric("cached_payments") <= paid_in_last(72), "expiry")
    assert learner.metric("cached_payments") >= paid_in_last(36)


def test_a_full_disk_stops_the_learner_but_not_the_scorer_and_loses_nothing(trial):
    trial.start("score")
    learner = trial.start_faulty("learn").ready()
    trial.play(2 * DAY_MS)
    (trial.folder / "full").touch()
    assert learner.popen.wait(60) == 1
    assert learner.log().splitlines()[-1].startswith("pehra: The disk that holds")

    trial.play(DAY_MS)
    trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
    trial.start("learn")
    trial.close_books()
    assert audit(trial) == {}
