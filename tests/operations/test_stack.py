"""The compose file's own commands, a real broker and a real Prometheus, against the dashboards' queries."""

import json
import time
from datetime import datetime, timedelta

import pytest

from tests.support.deployment import Deployment
from tests.support.http import request
from tests.support.stack import CONFIG, Prometheus, command_of, compose_services, panels, queries_without_data

QUERIES = {(p["title"], t["legendFormat"]): t["expr"] for p in panels() for t in p["targets"]}


class Stack:
    def __init__(self, deployment, **variables):
        self.deployment, self.services = deployment, compose_services(**variables)
        self.prometheus = Prometheus(deployment.folder)
        deployment.processes.append(self.prometheus)
        self.members = {name: [self.start(name), self.start(name)] for name in ("scorer", "learner")}
        for name, members in self.members.items():
            self.prometheus.watch(name, members)
        self.api = deployment.start(
            "serve", "--port=0"
        )  # On loopback, where Compose has it on every address.
        self.prometheus.watch("api", [self.api])
        self.shows("Scorers ready", "scorers", 2)
        self.shows("Learners ready", "learners", 2)

    def start(self, name):
        arguments, settings = command_of(self.services[name])
        return self.deployment.start(*arguments, **settings)

    def value(self, title, legend):
        found = self.prometheus.query(QUERIES[title, legend])
        return sum(float(series["value"][1]) for series in found) if found else None

    def shows(self, title, legend, expected):
        what = f"{title} to show {legend} = {expected}"
        self.prometheus.wait_for(lambda: self.value(title, legend) == expected, what)


@pytest.mark.timeout(600)
def test_every_panel_has_data_and_agrees_with_the_topics(broker, prefix, tmp_path):
    with Deployment(
        broker.bootstrap, prefix, tmp_path, decisions__rules=CONFIG / "rules/upi.toml"
    ) as deployment:
        stack, start_s = Stack(deployment, DAYS="4", RATE="3000"), time.time()
        simulator = stack.start("simulator")
        assert simulator.popen.wait(240) == 0, simulator.log()
        deployment.send("transactions", [b"not JSON"] * 3)

        payments = [
            json.loads(r.value()) for r in deployment.records("transactions") if r.value()[:1] == b"{"
        ]
        stack.shows("State in rows", "cached payments", len(payments))
        stack.shows("State in rows", "payer profiles", len({payment["payer"] for payment in payments}))
        scores = deployment.scores()
        assert stack.value("Payments scored", "scored") == pytest.approx(len(scores), rel=0.15)
        [alerts] = stack.prometheus.query('sum(pehra_scores_total{action="review"})')
        assert int(alerts["value"][1]) == sum(score["action"] == "review" for score in scores) > 0

        frauds = reported_and_learnt(deployment, payments)
        stack.shows("Frauds graded", "frauds", pytest.approx(len(frauds), abs=3))
        rupees = sum(payment["amount"] for payment in frauds)
        assert stack.value("Fraud in rupees", "{{outcome}}") == pytest.approx(rupees, rel=0.03)

        def empty():
            request(stack.api.api + "/v1/score", payments[-1])  # A retry, so that no count above changes.
            return queries_without_data(stack.prometheus.url, start_s, time.time())

        try:
            stack.prometheus.wait_for(lambda: not empty(), "data in every panel", 60)
        finally:
            assert empty() == []

        graded = stack.value("Frauds graded", "frauds")
        trainer, heir = sorted(stack.members["learner"], key=lambda member: -member.metric("graded"))
        assert trainer.stop() == 0
        heir.wait_for(lambda: heir.metric("graded"), "the trainer to move")
        stack.shows("Learners ready", "learners", 1)
        stack.shows("Frauds graded", "frauds", graded)
        stack.shows("State in rows", "cached payments", len(payments))


def reported_and_learnt(deployment, payments):
    """Reported payments older than the wait. Partitions' clocks differ a little, so this is not exact."""
    reported = {json.loads(record.value())["id"] for record in deployment.records("labels")}
    times = {payment["id"]: datetime.fromisoformat(payment["time"]) for payment in payments}
    due = max(times.values()) - timedelta(days=1)
    return [payment for payment in payments if payment["id"] in reported and times[payment["id"]] <= due]
