"""`pehra model import` before a deployment's first start."""

import json

import polars as pl
import pytest
from msgspec.structs import replace
from sklearn.metrics import average_precision_score

from pehra.kafka.cluster import Cluster
from pehra.model.file import read_model, write_model
from pehra.settings import Settings
from pehra_sim import label_messages, payment_messages

CLOCK_LAG_PAYMENTS = 50
"""Each partition's clock trails the payments by a few."""


def send_hour(deployment, scorer, tick):
    scored = scorer.metric("scores_total") + len(tick.payments)
    deployment.send("transactions", payment_messages(tick.payments), partition=0)
    scorer.wait_for(lambda: scorer.metric("scores_total") == scored, "the hour's scores")
    deployment.send("labels", label_messages(tick.labels))


@pytest.mark.parametrize("partitions", [1, 4])
def test_the_first_live_day_is_as_good_as_an_unbroken_replay(deployment, history, partitions):
    deployment.settings["kafka__partitions"] = partitions
    for _ in range(2):  # the same history again changes nothing
        done = deployment.run("model", "import", history.file)
        assert "payer profiles and the review threshold" in done.stdout, done.stderr
    first, *later = history.next_day

    scorer = deployment.start("score").ready()
    send_hour(deployment, scorer, first)
    scores = {score["id"]: score["score"] for score in deployment.scores()}
    # Rarity and surge are counted by each partition, so only with one are the scores those of a replay.
    errors = [abs(scores[id_] / history.unbroken[id_] - 1) for id_ in first.payments["id"]]
    assert max(errors) < (1e-6 if partitions == 1 else 0.15)

    def thresholds():
        return [scorer.metric("review_threshold", partition=str(p)) for p in range(partitions)]

    replays = pytest.approx([history.first_threshold] * partitions, rel=0.1)
    scorer.wait_for(lambda: thresholds() == replays, "the replay's threshold in every partition", 10)

    learner = deployment.start("learn").ready()
    hourly = [len(tick.payments) for tick in history.last_day + history.next_day]
    for hour, tick in enumerate(later, 2):
        send_hour(deployment, scorer, tick)
        due = sum(hourly[:hour]) - CLOCK_LAG_PAYMENTS
        learner.wait_for(lambda due=due: learner.metric("examples") >= due, "the hour to be learnt")
    assert learner.metric("labels_total", outcome="joined") > 0
    assert learner.metric("labels_total", outcome="corrected") > 0, "a report on the history is learnt"

    day = pl.concat(tick.payments for tick in history.next_day)
    live = {score["id"]: score["score"] for score in deployment.scores()}
    warm, unbroken = (
        average_precision_score(day["fraud"], [served[id_] for id_ in day["id"]])
        for served in (live, history.unbroken)
    )
    print(f"Average precision: {warm:.3f} after the warm start, {unbroken:.3f} unbroken")
    assert warm > unbroken - 0.02

    again = deployment.run("model", "import", history.file)
    assert "are in place" in again.stdout
    assert "keep their own payer profiles" in again.stdout


def test_the_part_of_the_history_that_kafka_still_holds_is_not_scored_again(deployment, history):
    Cluster(Settings(kafka={"bootstrap": deployment.bootstrap, "prefix": deployment.prefix})).prepare()
    old, new = pl.concat(tick.payments for tick in history.last_day), history.next_day[0].payments
    busy = old.head(40).with_columns(id="again-" + pl.col("id"), payer=pl.lit("busy@bank"))
    deployment.send("transactions", payment_messages(pl.concat([busy, old, new])), partition=0)
    assert deployment.run("model", "import", history.file).returncode == 0
    deployment.send("transactions", payment_messages(old.head(1).with_columns(id=pl.lit("misdated"))))

    scorer = deployment.start("score").ready()
    sent = len(busy) + len(old) + len(new) + 1
    scorer.wait_for(lambda: scorer.metric("scores") + scorer.metric("repeats") == sent, "every payment")
    assert {score["id"] for score in deployment.scores()} == {*new["id"], "misdated"}


def test_an_import_follows_queued_commands_and_never_mixes_two_histories(deployment, history, tmp_path):
    saved = read_model(history.file)
    write_model(tmp_path / "other", replace(saved, warm_start=replace(saved.warm_start, cached=[])))
    for command in (["import", history.file], ["rollback", 1], ["pause"], ["import", history.file]):
        assert deployment.run("model", *command).returncode == 0
    listed = json.loads(deployment.run("model", "list", "--json").stdout)
    assert (listed["queued"], listed["paused"], listed["current"]) == ([], True, 3)
    assert {kept["number"]: kept["origin"] for kept in listed["versions"]}[3].startswith("import")

    refused = deployment.run("model", "import", tmp_path / "other")
    assert (refused.returncode, "another history" in refused.stderr) == (1, True)


def test_a_model_made_under_another_secret_creates_nothing(deployment, history):
    done = deployment.run("model", "import", history.file, secret="ours")
    assert (done.returncode, "another secret" in done.stderr) == (1, True)
    assert "never run here" in deployment.run("blocking", "off").stderr
