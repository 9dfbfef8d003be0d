"""The examples of the pages on rules and aggregates give what those pages say."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pehra.cli import app
from pehra.errors import PehraError
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from tests.support.actions import answers

ROOT = Path(__file__).parents[2]
PAGES = "".join((ROOT / f"docs/{name}.md").read_text(encoding="utf-8") for name in ("rules", "aggregates"))
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", PAGES, re.M | re.S)
EXAMPLES = [
    [text for _, text in BLOCKS[at : at + 3]]
    for at in range(len(BLOCKS))
    if [language for language, _ in BLOCKS[at : at + 3]] == ["toml", "jsonl", "jsonl"]
]


def first(language):
    return next(text for found, text in BLOCKS if found == language)


@pytest.mark.parametrize(("settings", "sent", "shown"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_settings_and_payments_give_the_scores_shown(settings, sent, shown):
    pipeline = Pipeline(Settings(**tomllib.loads(settings)))
    scores = {score["id"]: score for score in answers(pipeline, map(json.loads, sent.splitlines()))}
    for expected in map(json.loads, shown.splitlines()):
        assert {field: scores[expected["id"]].get(field) for field in expected} == expected


def test_the_conditions_load_and_a_slip_gets_the_message_shown():
    rules = [
        {"name": str(n), "when": when, "action": "review"} for n, when in enumerate(first("sql").splitlines())
    ]
    assert len(Pipeline(Settings(rules=rules)).serving_state.rules) == len(rules) > 0
    with pytest.raises(PehraError) as refusal:
        Pipeline(Settings(**tomllib.loads(first("toml").replace("amount", "amuont"))))
    assert str(refusal.value) == first("text").strip()


def test_the_backtest_grades_every_starter_rule(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config").symlink_to(ROOT / "config")
    for line in first("sh").splitlines():
        variables, _, arguments = line.partition("pehra ")
        environment = dict(pair.split("=") for pair in variables.split())
        result = CliRunner().invoke(app, shlex.split(arguments), env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.output
    for rule in tomllib.loads((ROOT / "config/rules/upi.toml").read_text(encoding="utf-8"))["rules"]:
        assert rule["name"] in result.output
