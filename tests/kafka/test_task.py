"""What a task may send ahead of its checkpoint, and when it may go on from the state that it has."""

import json

import pytest
from confluent_kafka import Message

from pehra.kafka.cluster import Cluster
from pehra.kafka.job import Job
from pehra.kafka.task import Task
from pehra.messages.incoming import Parser
from pehra.service import decoding
from pehra.settings import Settings
from pehra.stages.fold import Stream
from pehra.stages.route import RoutePayments
from tests.support.events import payment

JOB = Job("route", Stream.TRANSACTIONS, decoding.incoming, None, relays=True, relay_key="4")


@pytest.fixture
def task():
    return Task(Cluster(Settings()), JOB, 0, RoutePayments(Parser(Settings()), 4, ["payee", "payer"]), 0)


def advance(task, *messages):
    records = [
        Message(topic="transactions", partition=0, offset=offset, value=json.dumps(message).encode())
        for offset, message in enumerate(messages, task.offset)
    ]
    task.advance(task.take(records), 0)


def commit(task):
    [checkpoint] = task.checkpoint("writer").values
    task.committed(0)
    return checkpoint


def test_payments_are_relayed_only_if_a_redo_would_send_the_same_under_the_same_name(task):
    advance(task, payment("T1"))
    assert not task.may_relay, "its name as a sender is in no checkpoint yet"
    commit(task)
    advance(task, payment("T2"))
    assert task.may_relay
    advance(task, payment("T3", amount="a lot"), payment("T4"))
    assert not task.may_relay, "under other settings a redo could read T3, which would look like a resend"
    commit(task)
    assert task.may_relay


def test_it_goes_on_only_from_a_checkpoint_of_its_own(task):
    older, last = commit(task), commit(task)
    advance(task, payment("T1"))
    [in_doubt], rivals = task.checkpoint("writer").values, last.replace(b"writer", b"rivals")
    outcomes = [
        (task.continues(latest), task.found_committed) for latest in (last, in_doubt, rivals, older, None)
    ]
    assert outcomes == [(True, False), (True, True), *[(False, False)] * 3]


def test_a_hop_leaves_out_what_was_relayed_for_another_number_of_partitions():
    records = [Message(key=key) for key in (b"12", b"4", None)]
    assert JOB._replace(is_hop=True, relay_key="12").current(records) == [records[0], records[2]]
