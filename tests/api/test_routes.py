"""What each route answers, and what it writes to Kafka."""

import json
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest
import schemathesis
from confluent_kafka.admin import NewPartitions
from hypothesis import HealthCheck, given, settings
from schemathesis import checks

from pehra.api import bridge
from pehra.api.recent_scores import PaymentKey, RecentScores
from pehra.kafka.cluster import Cluster
from pehra.messages import wire
from pehra.messages.events import Labels
from pehra.messages.questions import RESIZED, Answer, Explain
from pehra.settings import Settings
from tests.support.deployment import Deployment
from tests.support.events import label, payment
from tests.support.http import replica, request
from tests.support.wait import wait_until

SCORE = {"id": "T1", "score": 0.9, "action": "block"}
NESTED = {"columns": {"id": "payment.id", "amount": "payment.value"}, "label_columns": {"id": "dispute.of"}}


def test_a_slow_score_gets_the_fallback_and_a_retry_gets_the_score_from_any_replica(start, topics):
    first = start({"fallback": "review"})
    reply = request(first + "/v1/score", payment("T1"))
    assert reply[:2] == (200, {"id": "T1", "action": "review", "score": None, "timed_out": True})
    [record] = wait_until(lambda: topics.records("transactions"), "the payment")
    assert json.loads(record.value()) == payment("T1")

    topics.send("scores", [SCORE, SCORE | {"score": 0.1}], key="T1")
    wait_until(lambda: request(first + "/v1/score", payment("T1")).body == SCORE, "the score")
    assert request(start() + "/v1/score", payment("T1")).body == SCORE


def test_all_who_wait_for_one_id_get_its_score(start, topics):
    url = start({"deadline": "60s"}) + "/v1/score"
    with ThreadPoolExecutor() as threads:
        replies = [threads.submit(request, url, payment(id)) for id in (7, "7", " 7 ")]
        wait_until(lambda: len(topics.records("transactions")) == 3, "the payments")
        topics.send("scores", [SCORE], key="7")
        assert [reply.result().body for reply in replies] == [SCORE] * 3


def test_after_a_resize_the_new_partitions_hear_of_fallbacks_that_have_no_score_yet(start, topics):
    def fallbacks():
        entries = [
            (r.partition(), wire.decode(r.value(), Labels | Explain)) for r in topics.records("pehra.ledger")
        ]
        return [(partition, id) for partition, e in entries if isinstance(e, Explain) for id in e.ids]

    url, ids = start() + "/v1/score", [f"T{number}" for number in range(8)]
    for id in ids:
        request(url, payment(id))
    before = wait_until(lambda: len(found := fallbacks()) == 8 and found, "the fallbacks")
    topics.send("pehra.answers", [wire.encode(Answer(1))], key=RESIZED)
    after = wait_until(lambda: len(found := fallbacks()) == 16 and found, "the fallbacks again")
    assert Counter(after) - Counter(before) == Counter((0, id) for id in ids)


def test_after_a_resize_a_question_about_any_id_reaches_a_new_partition(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(bridge, "_PATIENCE_S", 0.02)
    topics = Deployment(broker.bootstrap, f"test-{uuid4().hex[:12]}.", tmp_path)
    kafka = {"bootstrap": topics.bootstrap, "prefix": topics.prefix, "partitions": 1}
    cluster = Cluster(Settings(kafka=kafka, api={"port": 0}))
    cluster.prepare()

    def asked_of_the_new_partition():
        for number in range(8):
            request(f"{url}/v1/payments/line%0Abreak{number}")
        return any(record.partition() == 1 for record in topics.records("pehra.ledger"))

    with replica(cluster) as url:
        ledger = topics.prefix + "pehra.ledger"
        cluster.admin.create_partitions([NewPartitions(ledger, 2)])[ledger].result()
        wait_until(
            lambda: len(cluster.admin.list_topics(ledger).topics[ledger].partitions) == 2, "a partition"
        )
        topics.send("pehra.answers", [wire.encode(Answer(2))], key=RESIZED)
        wait_until(asked_of_the_new_partition, "a question", 10)


def test_the_memory_of_scores_is_bounded_and_keeps_the_latest():
    scores = RecentScores(remembered=10)
    for number in range(95):
        scores.add(b"%d" % number, b"tag", b"score")
    assert [n for n in range(95) if scores.find(PaymentKey(b"%d" % n, b"tag"))] == list(range(80, 95))


def test_one_payers_payments_go_to_one_partition_under_a_key_that_hides_the_address(start, topics):
    url = start() + "/v1/score"
    for number, payer in enumerate(["asha@okbank", "Asha@OkBank", "ravi@okbank"]):
        request(url, payment(f"T{number}", payer=payer))
    wait_until(lambda: len(topics.records("transactions")) == 3, "the payments")
    keys = {json.loads(record.value())["id"]: record.key() for record in topics.records("transactions")}
    assert keys["T0"] == keys["T1"] != keys["T2"] and b"asha" not in keys["T0"]


def test_labels_are_in_kafka_and_in_order_when_they_are_accepted(start, topics):
    url, labels = start() + "/v1/labels", [label("T1"), label("T1", False), label("=T/2")]
    assert request(url, labels[0])[:2] == (202, {"accepted": 1})
    assert request(url, labels[1:])[:2] == (202, {"accepted": 2})
    assert [json.loads(record.value()) for record in topics.records("labels")] == labels


def test_labels_that_kafka_has_not_confirmed_are_not_accepted(start, monkeypatch):
    monkeypatch.setattr(bridge, "_PATIENCE_S", 0.05)
    monkeypatch.setitem(bridge._PRODUCER, "linger.ms", 60_000)
    reply = request(start() + "/v1/labels", label("T1"))
    assert (reply.status, reply.headers["retry-after"]) == (503, "1")


def test_a_bad_request_gets_a_problem_that_names_the_field_and_writes_nothing(start, topics):
    url = start(input={"values": {"kind": {"refund": "skip"}}})
    for path, body, status, detail in [
        ("score", b"{", 400, "not JSON"),
        ("score", b"", 400, "not JSON"),
        ("score", [payment("T1")], 422, "one JSON object"),
        ("score", payment("T1", amount="secret@okbank"), 422, "amount"),
        ("score", payment("T1", payee=None), 422, "payee is missing"),
        ("score", payment("T1", kind="refund"), 422, "skip"),
        ("score", payment("T1", note="x" * 70_000), 413, "65,536 bytes"),
        ("score", iter([b" " * 40_000] * 50), 413, "65,536 bytes"),
        ("labels", [label("T1"), {"id": "T2"}], 422, "label 2: fraud"),
        ("labels", b'{"x":' + b"[" * 60_000, 422, "nested"),
        ("labels", [label("T1")] * 1001, 413, "1,000 labels"),
        ("labels", None, 405, "/docs"),
        ("other", {}, 404, "/docs"),
    ]:
        reply = request(f"{url}/v1/{path}", body)
        assert reply.headers["content-type"] == "application/problem+json"
        assert reply.status == reply.body["status"] == status, reply
        assert re.search(detail, reply.body["detail"]) and "secret" not in reply.body["detail"], reply
    assert topics.records("transactions") == topics.records("labels") == []


def test_the_page_of_docs_loads_nothing_from_another_host(start):
    url = start({"token": "sesame"})
    links = re.findall(r'(?:src|href)="([^"]*)"', request(url + "/docs").body)
    assert links and all(link.startswith("/") for link in links)
    assert {request(url + link).status for link in links if not link.endswith(".png")} == {200}


@pytest.mark.parametrize("layout", [{}, NESTED], ids=["plain", "nested"])
def test_the_documented_examples_are_accepted(start, layout):
    url = start(input=layout)
    paths = request(url + "/openapi.json").body["paths"]
    for path, status in {"/v1/score": 200, "/v1/labels": 202}.items():
        example = paths[path]["post"]["requestBody"]["content"]["application/json"]["example"]
        assert request(url + path, example).status == status


def test_no_request_made_from_the_schema_or_against_it_gets_an_undocumented_answer(start, monkeypatch):
    monkeypatch.setattr(bridge, "_PATIENCE_S", 0.02)  # No learner runs.
    schema = schemathesis.openapi.from_url(start() + "/openapi.json")
    wanted = [
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]
    for mode in schemathesis.GenerationMode:

        @settings(max_examples=60, suppress_health_check=list(HealthCheck))
        @given(schema.as_strategy(generation_mode=mode))
        def answers_as_documented(case):
            case.call_and_validate(checks=wanted)

        answers_as_documented()
