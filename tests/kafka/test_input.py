"""The user's topics, however they are keyed, grown, trimmed or filled."""

import json
import time
from datetime import UTC, datetime

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from pehra.kafka.clients import connect
from pehra.kafka.topics import DEAD_LETTER_BYTES
from pehra.stages.fold import Stream
from tests.support.audit import audit
from tests.support.wait import wait_until

SCORING = (Stream.TRANSACTIONS, Stream.PAYMENTS)


def payment(id_, payer="asha@bank", hour=0, amount=250):
    time = f"2026-10-20T{hour:02}:15:00+05:30"
    return {"id": id_, "time": time, "payer": payer, "payee": f"shop{amount % 7}@bank", "amount": amount}


def scored(trial):
    trial.settle(*SCORING)
    return sorted(score["id"] for score in trial.scores())


def test_payer_features_do_not_depend_on_keys_partitioners_or_the_number_of_scorers(trial):
    """The audit compares each payment's features with those of one scorer in memory."""
    scorers = [trial.start("score").ready()]
    java = Producer(trial.client | {"partitioner": "murmur2_random"})
    topic = trial.cluster.name(Stream.TRANSACTIONS)
    ways = [
        lambda value, fields: trial.post("transactions", value, key=fields["payer"]),
        lambda value, fields: java.produce(topic, value, fields["payer"]),
        lambda value, fields: trial.post("transactions", value, key=fields["id"]),
        lambda value, fields: trial.post("transactions", value),
    ]

    def one_payment_each(hours):
        """Each round is scored before the next is sent, since nothing else orders records across keys."""
        for hour in hours:
            for n in range(200):
                fields = payment(f"{hour}-{n}", f"payer{n}@bank", hour, amount=1 + n * (hour + 3) % 977)
                trial.payments.append(json.dumps(fields).encode())
                ways[hour % len(ways)](trial.payments[-1], fields)
            trial.flush()
            assert java.flush(60) == 0
            trial.settle(*SCORING)

    one_payment_each(range(4))
    scorers += [trial.start("score"), trial.start("score")]
    for scorer in scorers[1:]:
        scorer.wait_for(lambda s=scorer: "pehra_lag_offsets{" in s.get("/metrics")[1], "a share of the work")
    one_payment_each(range(4, 12))
    trial.send("transactions", trial.payments[-300:])  # as a producer does that retries
    trial.settle(*SCORING)
    assert audit(trial, learning=False) == {}
    assert sum(scorer.metric("scores") > 0 for scorer in scorers) > 1


def test_bad_messages_become_dead_letters_with_their_bytes_and_origin(trial):
    admin, topic = connect(trial.cluster.settings), trial.cluster.name(Stream.TRANSACTIONS)
    admin.create_topics([NewTopic(topic, 1, config={"max.message.bytes": 16 * 2**20})])[topic].result()
    scorer = trial.start("score").ready()
    largest = time.time_ns().to_bytes(8) * ((DEAD_LETTER_BYTES - 2**16) // 8)
    bad = [
        (None, "tombstone"),
        (b"\0\0\0\0\7" + json.dumps(payment("registry")).encode(), "schema_registry"),
        (b"\xff\xfe", "not_json"),
        (json.dumps(payment("negative", amount=-5)).encode(), "out_of_range"),
        (largest, "too_large"),
        (largest + bytes(2**20), "too_large"),
    ]
    trial.send("transactions", [payment("before"), *(value for value, _ in bad), payment("after")])
    assert scored(trial) == ["after", "before"]

    letters = trial.records("pehra.dead-letters")
    headers = [{name: value.decode() for name, value in letter.headers()} for letter in letters]
    assert [h["pehra.cause"] for h in headers] == [cause for _, cause in bad]
    assert [(h["pehra.topic"], int(h["pehra.offset"])) for h in headers] == [(topic, n) for n in range(1, 7)]
    assert "amount" in headers[3]["pehra.reason"]
    assert all(letter.value() == value for letter, (value, _) in zip(letters[:5], bad, strict=False))
    assert ["pehra.truncated" in h for h in headers] == [False] * 5 + [True]
    scorer.wait_for(lambda: scorer.metric("dead_letters") == 6, "the count")
    assert "Dead letters so far" in scorer.log()


def test_from_skips_history_once_and_never_a_new_partition_and_lost_records_are_loud(trial):
    trial.settings["kafka__client__topic_metadata_refresh_interval_ms"] = 500
    trial.cluster.prepare()
    admin, topic = connect(trial.cluster.settings), trial.cluster.name(Stream.TRANSACTIONS)
    trial.send("transactions", [payment("history")], partition=0)
    [history] = trial.records("transactions")
    start = datetime.fromtimestamp((history.timestamp()[1] + 1.5) / 1000, UTC).isoformat()
    trial.send("transactions", [payment("recent")], partition=0)
    scorer = trial.start("score", "--from", start).ready()
    assert scored(trial) == ["recent"]

    def grow(partitions, id_):
        admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        wait_until(lambda: trial.reader.partitions(topic) == partitions, "the new partition")
        trial.reader.bounds(topic, partitions - 1, 60)
        producer = Producer(trial.client)
        producer.produce(topic, json.dumps(payment(id_)), partition=partitions - 1)
        assert producer.flush(60) == 0

    grow(5, "grown")
    assert scored(trial) == ["grown", "recent"]
    assert scorer.stop() == 0

    grow(6, "grown while down")
    trial.send("transactions", [payment("aged out"), payment("kept")], partition=0)
    [deleted] = admin.delete_records([TopicPartition(topic, 0, 3)]).values()
    deleted.result()
    scorer = trial.start("score", "--from", "2099-01-01").ready()
    assert scored(trial) == ["grown", "grown while down", "kept", "recent"]
    assert scorer.metric("lost_input", topic=topic) == 1
    assert "Records are lost" in scorer.log() and "Ignoring --from" in scorer.log()


def test_a_topic_that_is_made_anew_is_read_from_its_start(trial):
    trial.cluster.prepare()
    admin, topic = connect(trial.cluster.settings), trial.cluster.name(Stream.TRANSACTIONS)
    sent = []
    for round_, count in enumerate([3, 7, 2]):  # past the old place, then short of it
        if round_:
            admin.delete_topics([topic])[topic].result()
            wait_until(lambda: topic not in admin.list_topics(timeout=10).topics, "the topic to go")
            trial.cluster.prepare()
        producer, ids = Producer(trial.client), [f"T{round_}-{i}" for i in range(count)]
        for id_ in ids:
            producer.produce(topic, json.dumps(payment(id_, payer=f"{id_}@bank")), partition=0)
        assert producer.flush(60) == 0
        sent += ids
        scorer = trial.start("score").ready()
        scorer.wait_for(lambda due=sent: len(trial.scores()) >= len(due), "the new topic's scores")
        assert (
            scorer.metric("lost_input") == scorer.log().count("made anew") == 4 * bool(round_)
        )  # partitions
        assert scorer.stop() == 0
    assert trial.start("score").ready().metric("lost_input") == 0
    assert scored(trial) == sent


def test_a_topic_made_anew_under_a_running_scorer_is_noticed_though_its_records_look_alike(trial):
    admin, topic = trial.cluster.admin, trial.cluster.name(Stream.TRANSACTIONS)

    def make_topic_with(ids):
        admin.create_topics([NewTopic(topic, 1)])[topic].result()
        producer = Producer(trial.client)
        for id_ in ids:
            producer.produce(topic, json.dumps(payment(id_)), timestamp=stamp_ms)
        assert producer.flush(60) == 0

    stamp_ms = time.time_ns() // 1_000_000
    make_topic_with(["A1", "A2"])
    scorer = trial.start_faulty("score")
    assert scored(trial) == ["A1", "A2"]
    admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in trial.cluster.existing_topics(), "the topic to go")
    make_topic_with(["B1", "B2", "B3"])
    scorer.wait_for(lambda: len(trial.scores()) >= 5, "the new topic's scores")
    assert scored(trial) == ["A1", "A2", "B1", "B2", "B3"]
    assert scorer.metric("lost_input") == 1


def test_a_scorer_keeps_its_model_when_a_newer_release_writes_one_but_refuses_newer_state(trial):
    scorer = trial.start("score").ready()
    trial.send("pehra.model", [b"\x7fa later format"], key="model")
    scorer.wait_for(lambda: scorer.metric("refused", what="model") == 1, "the refusal")
    trial.send("transactions", [payment("T1")])
    assert scored(trial) == ["T1"]
    assert scorer.stop() == 0

    trial.send("pehra.checkpoints", [b"\x7fa later format"], key="pehra.payments/2")
    refused = trial.run("score")
    assert refused.returncode == 1
    assert "upgrade this one" in refused.stderr.splitlines()[-1] and "Traceback" not in refused.stderr
