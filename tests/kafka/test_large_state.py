"""A model and a trainer's state that are far over Kafka's limit for one record."""

import json

import numpy as np
from confluent_kafka import Message

from pehra.kafka.large_values import MAX_VALUE_BYTES, Reassembly, pieces
from pehra.messages import wire
from pehra.stages.fold import Stream
from tests.support.events import label, payment

NUMERIC, CATEGORICAL = ([f"{kind}{number}" for number in range(32)] for kind in "nc")


def test_compaction_cannot_mix_the_pieces_of_two_values():
    random, reassembly = np.random.default_rng(0), Reassembly()
    old, new = random.bytes(3 * MAX_VALUE_BYTES), random.bytes(2 * MAX_VALUE_BYTES)
    records = [
        Message(
            key=key.encode(), value=value, headers=[(name, text.encode()) for name, text in headers.items()]
        )
        for keys, values, headers in (pieces("model", old), pieces("model", new))
        for key, value in zip(keys, values, strict=True)
    ]
    assert [record.value() for record in records[1:] if reassembly.completes(record)] == [new]


def test_the_most_signals_are_learnt_served_and_restored(trial):
    trial.settings |= {
        "signals__numeric": json.dumps(NUMERIC),
        "signals__categorical": json.dumps(CATEGORICAL),
    }
    scorer, learner = trial.start("score"), trial.start("learn").ready()
    random, ids = np.random.default_rng(0), [f"T{number}".ljust(255, "x") for number in range(4000)]
    signals = [
        dict(zip(NUMERIC + CATEGORICAL, [*row[:32], *map(str, row[32:])], strict=True))
        for row in (random.choice([-1, 1], (4000, 64)) * 2 ** random.uniform(-20, 44, (4000, 64))).tolist()
    ]
    trial.send(
        "transactions", [payment(id, payer="a@bank", **own) for id, own in zip(ids, signals, strict=True)]
    )
    trial.send("labels", [label(id, number % 2 == 0) for number, id in enumerate(ids)])
    learner.wait_for(lambda: learner.metric("examples") >= 4000, "all to be learnt")
    assert learner.stop() == 0
    before = trial.learner()
    assert len(pieces("learner", wire.encode(before))[0]) > 1
    scorer.wait_for(lambda: scorer.metric("model_version") == trial.trained_version(), "the last model")

    trial.start("learn").ready()
    trial.send("labels", [label(ids[1])])
    trial.settle(Stream.LABELS, Stream.LEDGER, Stream.EXAMPLES)
    assert trial.learner().tally.frauds == before.tally.frauds + 1
