"""A deployment that reads change events, and labels from several topics."""

import json

from tests.support.events import iso

SETTINGS = """
[decisions]
lists = "{lists}"

[input]
where = "type = 'payment'"

[[input.label_topics]]
topic = "chargebacks"
all_fraud = true
columns = {{ id = "dispute.payment" }}

[[input.label_topics]]
topic = "cases"
source = "analyst"
columns = {{ fraud = "verdict" }}
values.fraud = {{ CLEARED = "good", OPEN = "skip" }}
"""


def change(op, id_, **fields):
    row = {"id": id_, "type": "payment", "time": iso(0), "payer": "a@ok", "payee": "b@ybl"}
    return {"op": op, "before": None, "after": row | {"amount": {"scale": 2, "value": "AeI6"}} | fields}


def test_updates_deletes_faulty_fields_and_each_topic_of_labels(trial, tmp_path):
    (lists := tmp_path / "lists.toml").write_text('[deny]\npayees = ["mule@ybl"]')
    (config := tmp_path / "pehra.toml").write_text(SETTINGS.format(lists=lists))
    scorer, learner = (trial.start(service, "--config", config) for service in ("score", "learn"))
    scorer.ready()
    events = [
        b"\xef\xbb\xbf" + json.dumps(change("c", "A", outcome="failed")).encode(),
        change("u", "A", outcome="captured"),
        change("c", "B", payee="mule@ybl", device={"not": "text"}),
        change("c", "C", type="refund"),
        change("c", "D", currency="USD"),
        {"op": "d", "before": {"id": "A"}, "after": None},
        None,
    ]
    trial.send("transactions", events, key="row")
    learner.ready()
    trial.send("chargebacks", [{"dispute": {"payment": "A"}}, {"id": "in the wrong layout"}])
    trial.send("cases", [{"id": "B", "verdict": "OPEN"}, {"id": "B", "verdict": "CLEARED"}])

    learner.wait_for(lambda: learner.metric("labels", outcome="joined") == 2, "both labels")
    learner.wait_for(lambda: learner.metric("labels", outcome="went_through") == 1, "the update")
    assert learner.metric("skipped", why="value") == 1
    assert sorted((score["id"], score["action"]) for score in trial.scores()) == [
        ("A", "allow"),
        ("B", "review"),
    ]
    assert [scorer.metric("skipped", why=why) for why in ("where", "delete")] == [1, 2]
    assert scorer.metric("faulty_fields", field="device") == 1
    letters = [dict(letter.headers()) for letter in trial.records("pehra.dead-letters")]
    assert {(h["pehra.topic"].decode().removeprefix(trial.prefix), h.get("pehra.id")) for h in letters} == {
        ("transactions", b"D"),
        ("chargebacks", None),
    }
