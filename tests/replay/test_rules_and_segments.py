"""A backtest's grades of rules, its segments, and its advice on a short file."""

import json
import re
from types import SimpleNamespace

import polars as pl
import pytest

from pehra.replay.files import read_payments
from pehra.settings import Settings
from tests.support.backtests import history, replay, write

MARKUP = "=<img src=x onerror=alert(1)>[red]"
RULES = [
    {"name": MARKUP, "when": "amount < 60 AND kind = 'p2p'", "action": "review", "reason": MARKUP},
    {"name": "night", "when": "hour < 3", "action": "block"},
    {"name": "large", "when": "amount > 15000", "action": "review", "shadow": True},
    {"name": "tiny", "when": "amount < 12", "action": "allow"},
    {"name": "never", "when": "amount < 0", "action": "review"},
]
FRAUD = pl.col("fraud") == 1


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    folder, (payments, labels) = tmp_path_factory.mktemp("rules"), history()
    city = pl.format("{}\x1b{}", pl.lit(MARKUP), pl.int_range(pl.len()) % 40)
    payments = payments.with_columns(City=city)
    arguments = [write(payments, folder / "payments.csv"), "--labels", write(labels, folder / "labels.csv")]
    arguments += ["--segment", "kind", "--segment", "city"]
    settings = {"PEHRA_RULES": json.dumps(RULES), "PEHRA_DECISIONS__THRESHOLD": "0.3"}
    result = replay(
        *arguments, "--json", "--scores", folder / "s.csv", "--report", folder / "r.html", **settings
    )
    return SimpleNamespace(
        found=json.loads(result.stdout),
        scores=pl.read_csv(folder / "s.csv").join(payments.select("id", "kind"), on="id"),
        page=(folder / "r.html").read_text(encoding="utf-8"),
        terminal=replay(*arguments, **settings, COLUMNS="200").stdout,
    )


def hit(name):
    return pl.col("rules").str.contains(name, literal=True).fill_null(False)


def test_the_summary_says_why_there_are_more_alerts_than_the_budget(full):
    assert "every score above 0.3, and your rules' alerts come on top." in full.terminal


def test_a_rule_is_not_among_what_the_model_learnt(full):
    cited = [one["feature"] for one in full.found["detail"]["lessons"]]
    assert cited and "rule" not in cited


def test_each_rules_grade_follows_from_the_scores_file(full):
    by_model = (pl.col("score") > 0.3) & (pl.col("warming_up") == 0)
    alone = {
        MARKUP: ~hit("night") & ~hit("tiny"),
        "night": ~hit(MARKUP) | hit("tiny"),
        "large": ~hit("night") & ~hit(MARKUP),
    }
    grades = {grade["name"]: grade for grade in full.found["rules"]}
    for name, unshared in alone.items():
        own = full.scores.filter(hit(name))
        only = own.filter(FRAUD, unshared, ~by_model | hit("tiny"))
        assert len(only) > 0
        assert [
            grades[name][key] for key in ("hits", "precision", "only_frauds", "only_rupees")
        ] == pytest.approx([len(own), own["fraud"].mean(), len(only), only["amount"].sum()])
        assert grades[name]["model_overlap"] == pytest.approx(own.select(by_model.mean()).item())
    assert grades["tiny"]["frauds"] > 0 and grades["tiny"]["only_frauds"] is None
    assert (grades["never"]["hits"], grades["never"]["precision"]) == (0, None)


def test_segments_follow_from_the_scores_file_and_add_up_to_the_comparison(full):
    comparison, (kinds, cities) = full.found["comparison"], full.found["breakdowns"]
    for segment in kinds["segments"]:
        own = full.scores.tail(comparison["payments"]).filter(kind=segment["value"])
        caught = own.filter(FRAUD, pl.col("action") != "allow")
        assert (segment["payments"], segment["caught"]) == (len(own), len(caught))
        assert segment["rupees_caught"] == pytest.approx(caught["amount"].sum())
    assert (len(kinds["segments"]), len(cities["segments"]), cities["other_values"]) == (2, 30, 10)
    for figure in ("payments", "frauds", "alerts"):
        assert sum(one[figure] for one in [*cities["segments"], cities["others"]]) == comparison[figure]


def test_names_reasons_and_values_stay_text(full):
    assert "<img src=x" not in full.page and full.page.count("&lt;img src=x") > 30
    assert not full.scores["rules"].str.starts_with("=").any()
    assert full.terminal.count(MARKUP) == 31 and "\x1b" not in full.terminal


def test_a_file_too_short_for_the_default_delay_is_told_one_that_works(tmp_path):
    payments, _ = history()
    file = write(payments.head(12_000), tmp_path / "payments.csv")
    said = replay(file, PEHRA_DECISIONS__BUDGET="0.03").stdout
    assert "too short for the default label delay of 7 days" in said
    delay = re.search(r"--label-delay (\d+\w)", said)[1]
    assert replay(file, "--label-delay", delay, PEHRA_DECISIONS__BUDGET="0.03").stdout.startswith(
        "Pehra caught"
    )


def test_values_that_pehra_takes_for_the_same_are_one_segment(tmp_path):
    rows = ["id,time,payer,payee,amount,mcc,city,note", "1,2026-10-20,a,B@ybl,5,0742,PUNE,X"]
    (tmp_path / "p.csv").write_text("\n".join([*rows, "2,2026-10-20,a,b@ybl,5,742,Pune,x"]))
    wanted = {"payee": ["b@ybl"] * 2, "mcc": ["0742"] * 2, "city": ["pune"] * 2, "note": ["X", "x"]}
    file = read_payments(tmp_path / "p.csv", Settings(signals={"categorical": ["city"]}), list(wanted))
    assert {name: cells.to_list() for name, cells in file.texts.items()} == wanted
