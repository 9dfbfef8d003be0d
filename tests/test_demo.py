"""`pehra demo`, as a user runs it."""

import re
import subprocess
import sys

import pytest

from tests.support.deployment import Deployment
from tests.support.events import payment
from tests.support.http import request


def test_a_move_is_partly_caught_at_once_and_only_the_learning_model_recovers(tmp_path):
    with Deployment("unused:9092", "", tmp_path) as deployment:
        demo = deployment.start("demo", "--seconds=40", "--port=0", f"--report={tmp_path / 'report.html'}")
        demo.wait_for(lambda: demo.metric("regret") and demo.metric("rolling_error"), "error and regret")
        score = request(demo.api + "/v1/score", payment("T1")).body
        assert score["id"] == "T1" and 0 < score["score"] < 1
        assert demo.popen.wait(200) == 0, demo.log()
    output = demo.log()
    assert "synthetic" in output and "\x1b" not in output

    def recalls(stretch):
        return [int(share) for share in re.search(rf"{stretch} +\d+ +(\d+)% +(\d+)%", output).groups()]

    assert min(recalls("Before the ring moves")) > 75
    assert recalls("Move 1: the first day")[0] > 25
    pehra, frozen = recalls("Move 1: from the fourth day")
    assert pehra > max(85, frozen + 20)
    assert "frozen model" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("own_traffic", [False, True])
def test_on_a_real_broker_it_runs_only_on_topics_of_its_own(broker, prefix, tmp_path, own_traffic):
    deployment = Deployment(broker.bootstrap, prefix, tmp_path)
    if own_traffic:
        deployment.send("transactions", [{"id": "real"}])
    command = [sys.executable, "-m", "pehra", "demo", "--seconds=3", "--metrics-port=0", "--port=0"]
    command += [f"--bootstrap={broker.bootstrap}", f"--prefix={prefix}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert (done.returncode, "did not write" in done.stderr) == (own_traffic, own_traffic), done.stderr
    assert bool(deployment.scores()) != own_traffic
