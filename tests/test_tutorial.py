"""The commands of docs/tutorial.md work, in the order given."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.deployment import Deployment
from tests.support.http import request
from tests.support.wait import wait_until

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.M | re.S))


def type_in(deployment, line):
    """Do what a shell would, but on the test's own topics and ports. Returns what is printed."""
    line = line.replace("sim.", f"{deployment.prefix}sim.")
    if not line.endswith("&"):
        for process in deployment.processes:
            process.ready()
    match shlex.split(line):
        case ["pehra", *arguments, "&"]:
            deployment.start(*arguments)
        case ["pehra", "compare", *arguments]:
            return wait_until(lambda: deployment.run("compare", *arguments).stdout, "the learners", 120)
        case ["pehra", *arguments]:
            done = deployment.run(*arguments)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout
        case ["kill", *_]:
            assert {process.stop() for process in deployment.processes} == {0}
            deployment.processes.clear()
        case ["curl", url, "-d", body]:
            return request(url.replace("localhost:8080", deployment.processes[-1].api), json.loads(body)).body
        case _:
            pytest.fail(f"This test cannot run {line}")
    return None


@pytest.mark.timeout(600)
def test_an_export_is_backtested_and_its_rule_is_shadowed_and_goes_live(
    broker, prefix, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("new.toml").write_text(blocks("toml"))
    with Deployment(broker.bootstrap, prefix, tmp_path, api__port=0, api__deadline="10s") as deployment:
        printed = {line: type_in(deployment, line) for line in blocks("sh").splitlines()}
        labels = deployment.records("labels")

    def after(words):
        return next(text for line, text in printed.items() if words in line)

    assert "night_stranger" in after("--save-model")
    assert "Frauds caught" in after("compare")
    assert "payer profiles and the review threshold" in after("import")
    assert json.loads(blocks("json")).items() <= after("/v1/score").items()
    assert [json.loads(record.value()) for record in labels] == [{"id": "T1", "fraud": True}]
