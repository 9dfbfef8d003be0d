"""The order in which a relay writes. A real broker reorders or fails a write too seldom to show it."""

from threading import Event

import pytest
from confluent_kafka import KafkaError, Message

from pehra.kafka import transactions
from pehra.kafka.records import Records
from pehra.kafka.relay import Relay
from pehra.kafka.transactions import Aborted


@pytest.fixture
def flushes(monkeypatch):
    """The values that were in flight together. The value `lost` is not delivered."""
    flushed = []

    class Producer:
        def __init__(self, config):
            self.delivered, self.in_flight = config["on_delivery"], []

        def cluster_id(self, timeout_s):
            pass

        def produce(self, topic, value, key, partition):
            self.in_flight.append(Message(topic=topic, partition=partition, offset=len(flushed), value=value))

        def flush(self, timeout_s):
            flushed.append([record.value() for record in self.in_flight])
            for record in self.in_flight:
                lost = record.value() == b"lost"
                self.delivered(KafkaError(KafkaError._MSG_TIMED_OUT) if lost else None, record)
            self.in_flight = []
            return 0

    monkeypatch.setattr(transactions, "Producer", Producer)
    return flushed


def relay(*records):
    return Relay({}, Event()).send(Records("hop", partition, [None], [value]) for partition, value in records)


def test_a_partition_is_sent_a_record_only_once_it_has_acknowledged_the_last(flushes):
    assert relay((0, b"a"), (0, b"b"), (1, b"x"), (0, b"c")) == {("hop", 0): 2, ("hop", 1): 0}
    assert flushes == [[b"a", b"x"], [b"b"], [b"c"]]


def test_nothing_follows_a_record_that_was_not_delivered(flushes):
    with pytest.raises(Aborted):
        relay((0, b"lost"), (0, b"b"), (1, b"x"))
    assert flushes == [[b"lost", b"x"]]
