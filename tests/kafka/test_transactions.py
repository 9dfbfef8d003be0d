"""A producer that is stuck is replaced. A real broker makes one stuck only now and then, in the chaos run."""

from threading import Event

import pytest
from confluent_kafka import KafkaError, KafkaException

from pehra.kafka import transactions
from pehra.kafka.transactions import Aborted, InDoubt, Transactions


@pytest.mark.parametrize(
    ("call", "outcome"), [("send_offsets_to_transaction", Aborted), ("commit_transaction", InDoubt)]
)
def test_a_call_that_never_ends_costs_only_its_producer(monkeypatch, call, outcome):
    released = Event()

    class Stuck:
        def __init__(self, config):
            pass

        def __getattr__(self, name):
            return self.stick if name == call else lambda *arguments: None

        def stick(self, *arguments):
            released.wait(60 if outcome is Aborted else 0)
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, retriable=True))

    for name, value in {"Producer": Stuck, "_FIRST_OFFSETS_TIMEOUT_S": 0.2, "PATIENCE_S": 0.2}.items():
        monkeypatch.setattr(transactions, name, value)
    protocol = Transactions({}, Event())
    first = protocol.open()
    with pytest.raises(outcome):
        protocol.commit([], [], None)
    released.set()
    assert protocol.open() is not first
