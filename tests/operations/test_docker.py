"""The whole compose file in containers. This runs only where a Docker engine does."""

import json
import os
import subprocess
import time
import urllib.request

import pytest

from tests.support.broker_hosts import docker_runs
from tests.support.events import payment
from tests.support.http import request
from tests.support.stack import ROOT, queries_without_data, query
from tests.support.wait import wait_until

pytestmark = [pytest.mark.broker, pytest.mark.docker, pytest.mark.timeout(1200)]
ANY_PORTS = {"KAFKA_PORT": "39092", "PROMETHEUS_PORT": "0", "GRAFANA_PORT": "0", "API_PORT": "0"}
WITH_API = {"COMPOSE_PROFILES": "api", "PEHRA_API__TOKEN": "sesame"}


@pytest.fixture
def compose(prefix):
    if not docker_runs():
        pytest.skip("needs a Docker engine: the image and Grafana were not run")

    def run(*arguments):
        command = ["docker", "compose", "-p", prefix.rstrip("."), *arguments]
        variables = os.environ | ANY_PORTS | WITH_API | {"DAYS": "5", "RATE": "2000"}
        done = subprocess.run(command, cwd=ROOT, env=variables, stdout=subprocess.PIPE, text=True, check=True)
        return done.stdout.strip()

    yield run
    run("down", "--volumes", "--rmi", "local")


def test_the_stack_comes_up_scales_and_fills_the_dashboards(compose):
    start_s = time.time()
    compose(
        "up", "--build", "--wait", "--scale", "scorer=2", "scorer", "learner", "api", "prometheus", "grafana"
    )
    compose("run", "--rm", "--no-deps", "--build", "simulator")
    prometheus = f"http://{compose('port', 'prometheus', '9090')}"
    grafana = f"http://{compose('port', 'grafana', '3000')}"
    score = f"http://{compose('port', 'api', '8080')}/v1/score"

    def filled():
        assert request(score, payment("T1"), authorization="Bearer sesame").status == 200
        return not queries_without_data(prometheus, start_s, time.time())

    wait_until(filled, "data in each panel", 90)
    assert len(query(prometheus, 'pehra_ready{service="score"} == 1')) == 2
    with urllib.request.urlopen(f"{grafana}/api/search?tag=pehra", timeout=30) as found:
        assert {board["uid"] for board in json.load(found)} == {"pehra-model", "pehra-pipeline"}
    assert compose("exec", "-T", "scorer", "id", "-u") != "0"
    assert json.loads(compose("exec", "-T", "learner", "pehra", "model", "list", "--json"))["versions"]
