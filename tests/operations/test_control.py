"""The operator's commands, on running processes."""

import json
import signal
import time

import numpy as np

from pehra.cli import options
from pehra.kafka.cluster import Cluster
from pehra.messages import wire
from pehra.messages.internal import Model
from pehra.model.file import read_model
from pehra.service import manifest, stored
from pehra.service.control import Control
from pehra.settings import Settings
from pehra_sim import payment_messages
from tests.support.events import label


def run(deployment, *arguments):
    done = deployment.run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def control(deployment):
    return Control(Settings(kafka={"bootstrap": deployment.bootstrap, "prefix": deployment.prefix}))


def published(deployment):
    models = [wire.decode(r.value(), Model) for r in deployment.records("pehra.model") if r.key() == b"model"]
    return {model.version: model for model in models}


def test_a_rollback_under_load_reaches_every_scorer_and_stands(deployment):
    scorers = [deployment.start("score"), deployment.start("score")]
    learner = deployment.start("learn")
    for process in deployment.processes:
        process.ready()
    load = deployment.start("simulate", "--rate", "2000", "--seconds", "240", "--payers", "2000")
    learner.wait_for(lambda: learner.metric("graded", verdict="fraud") > 60, "something to unlearn")
    controls = control(deployment)
    target = stored.trainer_checkpoint(controls.cluster).history.versions[0].number
    kept = stored.snapshot(controls.cluster, target)

    sent_ms = time.time() * 1000
    assert controls.adopt(kept, "a rollback")
    [adopted] = [v.number for v in stored.trainer_checkpoint(controls.cluster).history.versions if v.origin]
    learner.wait_for(lambda: all(s.metric("model_version") > adopted for s in scorers), "the next update")
    assert load.popen.poll() is None
    load.stop(signal.SIGKILL)
    by_old_model = [r for r in deployment.records("scores") if json.loads(r.value())["model"] < adopted]
    print(f"The old model's last score: {max(r.timestamp()[1] for r in by_old_model) - sent_ms:.0f} ms")

    models = published(deployment)
    abandoned, back, following = (models[adopted + step].weights for step in (-1, 0, 1))
    assert np.array_equal(back, kept.learner.weights.astype(np.float32))
    assert np.linalg.norm(following - back) < np.linalg.norm(following - abandoned)

    assert "is paused" in run(deployment, "model", "pause")
    assert "Rolled back" in run(deployment, "model", "rollback", adopted - 1)  # the rollback, undone
    learner.stop(signal.SIGKILL)
    learner = deployment.start("learn").ready()
    assert learner.metric("learning_paused") == 1
    exported = deployment.folder / "live.pehra"
    run(deployment, "model", "export", exported)
    live, wanted = read_model(exported).snapshot, stored.snapshot(controls.cluster, adopted - 1)
    assert np.array_equal(live.learner.weights.astype(np.float32), abandoned)
    assert np.array_equal(live.learner.squares, wanted.learner.squares)
    assert sorted(map(bytes, live.reputations)) == sorted(map(bytes, wanted.reputations))
    listed = json.loads(run(deployment, "model", "list", "--json"))
    assert listed["versions"][-1]["origin"] == f"rollback to {adopted - 1}"
    scorer = deployment.start("score").ready()
    scorer.wait_for(lambda: scorer.metric("model_version") == listed["current"], "a new scorer to serve it")


def test_without_a_learner_commands_queue_but_blocking_stops(deployment):
    scorer = deployment.start("score", blocking__enabled=True).ready()
    scorer.wait_for(lambda: scorer.metric("blocking_on") == 1, "blocking")
    run(deployment, "blocking", "off")
    scorer.wait_for(lambda: scorer.metric("blocking_on") == 0, "blocking to stop")
    run(deployment, "blocking", "on")
    scorer.wait_for(lambda: scorer.metric("blocking_on") == 1, "blocking again")

    assert "Queued, not done" in run(deployment, "model", "pause")
    assert "Queued for the learner: pause." in run(deployment, "model", "list")
    assert "Version 7 is not kept" in deployment.run("model", "rollback", 7).stderr
    learner = deployment.start("learn").ready()
    learner.wait_for(lambda: learner.metric("learning_paused") == 1, "the queued pause")
    assert "resumed" in run(deployment, "model", "resume")
    assert "Queued" not in run(deployment, "model", "list")
    learner.wait_for(lambda: learner.metric("learning_paused") == 0, "learning")


def test_held_labels_are_discarded_or_released(deployment, history):
    deployment.settings["kafka__partitions"] = 1
    run(deployment, "model", "import", history.file)
    scorer, learner = deployment.start("score"), deployment.start("learn")
    for decision, outcome, tick in (("discard", "discarded", 11), ("release", "released", 12)):
        payments = history.next_day[tick].payments
        cached = learner.ready().metric("cached_payments")
        deployment.send("transactions", payment_messages(payments))
        scorer.wait_for(lambda n=cached: learner.metric("cached_payments") > n, "the payments")
        deployment.send("labels", [label(id_) for id_ in payments["id"]])
        learner.wait_for(lambda: learner.metric("suspect_labels"), "the guard to trip")

        assert outcome in run(deployment, "labels", decision)
        learner.wait_for(
            lambda o=outcome: learner.metric("labels_total", outcome=o), f"labels to be {outcome}"
        )
        learner.wait_for(lambda: not learner.metric("suspect_labels"), "no label to be held")


def test_a_command_takes_the_fixed_settings_that_it_was_not_given_from_the_deployment(deployment):
    kafka = {"bootstrap": deployment.bootstrap, "prefix": deployment.prefix}
    own = Settings(kafka=kafka | {"partitions": 1}, timezone="America/Lima", input={"currency": "USD"})
    (cluster := Cluster(own)).prepare()
    manifest.agree(cluster)
    assert options.control(None, **kafka).cluster.settings == own
    assert str(manifest.completed(Cluster(Settings(kafka=kafka, timezone="UTC"))).timezone) == "UTC"
    resized_too_soon = Cluster(Settings(kafka=kafka | {"partitions": 6}))
    assert manifest.completed(resized_too_soon).kafka.partitions == 1
