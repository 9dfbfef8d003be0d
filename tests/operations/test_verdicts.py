"""Analysts' labels must be read back as they were meant, whatever the layout of the labels topic."""

import json

import pytest

from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.service import verdicts
from pehra.settings import Settings
from tests.support.events import label, labels

DISPUTES = {"label_where": "event = 'dispute'", "label_columns": {"id": "dispute.payment"}}


@pytest.fixture
def sent(monkeypatch):
    def send(**layout):
        outputs = []
        monkeypatch.setattr(verdicts, "publish_records", lambda _, records: outputs.extend(records))
        monkeypatch.setattr(verdicts, "_refuse_unless_read", lambda *_: None)
        verdicts.send_labels(Cluster(Settings(input=layout)), ["T1"], labels([label("T1", False)]).rows)
        [records] = outputs
        return records.topic, json.loads(records.values[0])

    return send


def test_a_label_takes_the_layout_of_its_topic(sent):
    topic, message = sent(label_columns=DISPUTES["label_columns"])
    assert (topic, message["dispute"], message["fraud"]) == ("labels", {"payment": "T1"}, False)


def test_a_label_that_its_topic_would_skip_goes_to_another_or_is_refused(sent):
    reports = {"topic": "reports", "all_fraud": True, "columns": {"fraud": "unused"}, "where": "kind = 'x'"}
    assert sent(**DISPUTES, label_topics=[reports, {"topic": "verdicts"}])[0] == "verdicts"
    with pytest.raises(PehraError, match="label_topics"):
        sent(**DISPUTES)


def test_without_the_deployments_topic_names_a_command_refuses_and_no_label_goes_astray(deployment):
    renamed = {"topics__labels": "reports", "topics__dead_letters": "faults"}
    deployment.start("learn", **renamed).ready()
    add = ("labels", "add", "T1", "--fraud")
    assert f"There is no topic {deployment.prefix}labels." in deployment.run(*add).stderr
    assert "There is no topic" in deployment.run("dead-letters", "list").stderr

    Cluster(Settings(kafka={"bootstrap": deployment.bootstrap, "prefix": deployment.prefix})).prepare()
    assert "The learners do not read" in deployment.run(*add).stderr
    assert "Added 1 label" in deployment.run(*add, **renamed).stdout
    assert [len(deployment.records(topic)) for topic in ("labels", "reports")] == [0, 1]
