"""Real processes on a real broker, as a gateway and an analyst use them."""

import csv
import json
import shutil
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.client import HTTPException
from itertools import count
from threading import Event
from urllib.parse import quote
from uuid import uuid4

import pytest
from typer.testing import CliRunner

from pehra.api import bridge
from pehra.cli import app
from pehra.kafka.cluster import Cluster
from pehra.settings import Settings
from pehra.stages.fold import Stream
from pehra.units import DAY_MS
from tests.support.http import replica, request
from tests.support.trial import Trial
from tests.support.wait import wait_until

TOKEN, MULE, TWIN = "planted-token", "planted-mule@okbank", "planted-twin@okbank"
AWKWARD_ID = '=SUM(1)/"[b]?#%41'
SCORING = Stream.TRANSACTIONS, Stream.BY_PAYEE, Stream.PAYMENTS
RULES = [{"name": "huge", "when": "amount > 9000000", "action": "review"}]


class Gateway:
    def __init__(self, trial):
        self.trial, self._numbers = trial, count()
        self.learner, self.scorer = trial.start("learn"), trial.start("score")
        self.replicas = [trial.start("serve"), trial.start("serve")]

    def payment(self, **fields):
        number, now = next(self._numbers), datetime.fromtimestamp(self.trial.simulation.now_ms / 1000, UTC)
        usual = {"id": f"H{number}", "time": now.isoformat(), "payer": f"planted-{number}@ybl", "amount": 900}
        return usual | {"payee": f"planted-shop-{number}@ybl"} | fields

    def ask(self, path, body=None, replica=1):
        return request(self.replicas[replica].api + path, body, authorization=f"Bearer {TOKEN}")

    def score(self, **fields):
        """Retries until the score has come."""
        payment = self.payment(**fields)
        return wait_until(lambda: "model" in (a := self.ask("/v1/score", payment).body) and a, "a score", 90)

    def explained(self, id):
        """Retries until a learner has answered."""
        path = "/v1/payments/" + quote(id, safe="")
        return wait_until(lambda: (reply := self.ask(path)).status != 503 and reply.body, "an answer", 90)

    def command(self, *arguments):
        where = [f"--bootstrap={self.trial.bootstrap}", f"--prefix={self.trial.prefix}"]
        return CliRunner().invoke(app, [*map(str, arguments), *where])


@pytest.fixture(scope="module")
def gateway(broker, tmp_path_factory):
    """One deployment with a warm model. Each test leaves it running."""
    prefix, tmp_path = f"test-{uuid4().hex[:12]}.", tmp_path_factory.mktemp("api")
    settings = {"api__port": 0, "api__token": TOKEN, "rules": json.dumps(RULES)}
    with Trial(broker.bootstrap, prefix, tmp_path, **settings) as trial:
        gateway = Gateway(trial)
        for process in trial.processes:
            process.ready()
        for _ in range(24):  # in short steps, so that the model sees payees being paid after a report
            trial.play(DAY_MS // 4)
            trial.settle(*SCORING, Stream.LABELS)
        wait_until(lambda: "warming_up" not in gateway.score(), "a warm model", 60)
        yield gateway
        logs = "".join(process.log() for process in trial.processes)
        assert "planted" not in logs and "Traceback" not in logs, logs


def test_a_request_becomes_an_alert_and_its_verdict_raises_the_next_score(gateway, tmp_path):
    def scores_once_reported():
        mule, twin = (gateway.score(payee=payee) for payee in (MULE, TWIN))
        return gateway.explained(mule["id"])["inputs"]["payee_frauds"] and (mule["score"], twin["score"])

    served = gateway.score(id=AWKWARD_ID, payee=MULE, amount=9_999_999_999)
    gateway.score(payee=TWIN, amount=9_000_001)
    assert (served["action"], served["rules"]) == ("review", ["huge"])

    explained = json.loads(gateway.command("explain", AWKWARD_ID, "--json").stdout)
    assert served.items() <= explained.items() and explained == gateway.explained(AWKWARD_ID)
    assert (explained["decided_by"], explained["labels"], explained["learnt"]) == ("rule", [], False)
    assert gateway.explained("unknown")["status"] == 404
    assert "No payment with this id" in str(gateway.command("explain", "unknown").exception)

    flagged = {score["id"] for score in gateway.trial.scores() if score["action"] != "allow"}
    assert {alert["id"] for alert in json.loads(gateway.command("alerts", "--json").stdout)} == flagged
    assert AWKWARD_ID in gateway.command("alerts", "--open", "--limit=1").stdout
    gateway.command("alerts", "--open", "--limit=1", "--csv", tmp_path / "alerts.csv")
    [row] = csv.DictReader((tmp_path / "alerts.csv").read_text().splitlines())
    assert row["id"] == "'" + AWKWARD_ID

    assert gateway.command("labels", "add", AWKWARD_ID, "--fraud").stdout == "Added 1 label.\n"
    # The twin is paid whenever the mule is, so only the report sets them apart.
    mule, twin = wait_until(scores_once_reported, "the report to count", 60)
    assert mule > twin
    assert AWKWARD_ID not in gateway.command("alerts", "--open").stdout
    added = gateway.command("labels", "add", "--file", tmp_path / "alerts.csv", "--fraud", "--json")
    assert json.loads(added.stdout) == {"labels": 1, "unmatched": 0, "ambiguous": 0, "rejected": 0}
    wait_until(lambda: len(gateway.explained(AWKWARD_ID)["labels"]) == 2, "the second label")
    shown = gateway.command("explain", AWKWARD_ID).stdout
    assert all(text in shown for text in (AWKWARD_ID, "fraud, from analyst", "fraud, from chargeback"))


def test_payments_that_share_an_id_each_get_their_own_score(gateway):
    first = gateway.payment(id="shared", amount=9_000_001)
    others = [first | {role: "planted-other@ybl", "amount": 5} for role in ("payer", "payee")]
    served = [gateway.score(**payment) for payment in (first, *others)]
    assert [score.get("rules") for score in served] == [["huge"], None, None]
    retried = [gateway.ask("/v1/score", payment, replica=0).body for payment in (first, *others)]
    assert retried == served == [score for score in gateway.trial.scores() if score["id"] == "shared"]
    assert "several payments have that id" in gateway.command("labels", "add", "shared", "--fraud").stdout
    assert gateway.explained("shared")["shared_id"]


def test_an_erased_address_scores_as_never_seen_also_after_a_restore(gateway):
    def as_seen(address):
        """What a payment by it and one to it are scored on. Every other party is new."""
        ids = [gateway.score(**{role: address})["id"] for role in ("payer", "payee")]
        inputs = [gateway.explained(id)["inputs"] for id in ids]
        return [{k: v for k, v in each.items() if k.startswith(("payer_", "payee_"))} for each in inputs]

    erased = ["planted-first@ybl", "planted-second@ybl"]
    ids = [gateway.score(**{role: each})["id"] for each in erased for role in ("payer", "payee")]
    assert gateway.ask("/v1/labels", [{"id": id, "fraud": True} for id in ids]).status == 202
    stranger = as_seen("planted-stranger@ybl")
    wait_until(lambda: all(as_seen(each)[1]["payee_frauds"] for each in erased), "the reports to count", 60)
    for address in erased:
        assert gateway.command("erase", address.upper()).stdout.startswith("Erased.\nWhat remains:")
    gateway.score()  # The scorer hears of the trainer's last commit within a turn.
    assert as_seen(erased[0]) == stranger

    for process in (gateway.scorer, gateway.learner):
        process.stop(signal.SIGKILL)
    shutil.rmtree(gateway.trial.settings["state_dir"])
    gateway.scorer, gateway.learner = gateway.trial.start("score"), gateway.trial.start("learn")
    assert as_seen(erased[1]) == stranger


def test_through_kills_every_request_ends_and_each_payment_has_one_score(gateway, monkeypatch):
    trial, sent, answers, stop = gateway.trial, {}, [], Event()

    def send(payment, replica):
        try:
            answers.append(gateway.ask("/v1/score", payment, replica).body)
        except (ConnectionError, HTTPException):
            return None
        return answers[-1]

    def call(replica):
        while not stop.wait(0.02):
            payment = gateway.payment()
            sent[payment["id"]] = payment
            send(payment, replica) or send(payment, 1)

    def await_answers(kind):
        since = len(answers)
        wait_until(lambda: sum(kind in answer for answer in answers[since:]) > 5, f"answers with {kind}", 90)

    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(call, replica % 2) for replica in range(4)]
        try:
            await_answers("model")
            gateway.replicas[0].stop(signal.SIGKILL)
            gateway.scorer.stop(signal.SIGKILL)
            await_answers("timed_out")
            gateway.scorer = trial.start("score")
            gateway.replicas[0] = trial.start("serve").ready()
            await_answers("model")
        finally:
            stop.set()
        assert [caller.result() for caller in callers] == [None] * 4

    wait_until(lambda: {score["id"] for score in trial.scores()} >= sent.keys(), "every score", 60)
    overdue = next(answer["id"] for answer in answers if "timed_out" in answer)
    wait_until(lambda: gateway.explained(overdue).get("let_through"), "the learner to hear of a fallback", 60)

    monkeypatch.setattr(bridge, "REMEMBERED", 0)
    kafka = {"bootstrap": trial.bootstrap, "prefix": trial.prefix}
    with replica(Cluster(Settings(kafka=kafka, api={"port": 0}))) as forgetful:
        answers.append(
            wait_until(
                lambda: (a := request(forgetful + "/v1/score", sent[overdue]).body)["score"] and a,
                "the learner's copy",
            )
        )

    gateway.learner.stop(signal.SIGKILL)
    retries = [send(payment, replica) for payment in sent.values() for replica in (0, 1)]
    trial.settle(*SCORING)
    scores = [score for score in trial.scores() if score["id"] in sent]
    gateway.learner = trial.start("learn")
    assert Counter(score["id"] for score in scores) == Counter(sent.keys())
    by_id = {score["id"]: score for score in scores}
    assert all(answer == by_id[answer["id"]] for answer in [*retries, *(a for a in answers if "model" in a)])
