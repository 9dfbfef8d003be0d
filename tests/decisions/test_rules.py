import json
from pathlib import Path

import numpy as np
import pytest

from pehra.errors import PehraError
from pehra.messages.decision import DECIDERS, SPARED
from pehra.messages.internal import Blocking
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings, load_settings
from tests.support.actions import BLOCKING, answers, suspicious
from tests.support.events import payment, payments

STARTER = Path(__file__).parents[2] / "config" / "rules" / "upi.toml"


def rule(name, when="TRUE", action="review", **more):
    return {"name": name, "when": when, "action": action, **more}


def test_a_starter_rule_reviews_two_lakh_to_a_stranger_on_the_first_day():
    sent = payment("T1", amount=200_000, time="2026-10-20T02:10:00+05:30", payee="never.seen@bank")
    large, small = answers(Pipeline(Settings(decisions={"rules": STARTER})), [sent, payment("T2")])
    assert (large["action"], large["warming_up"]) == ("review", True)
    assert large["rules"] == ["large_first_payment", "night_transfer"]
    assert large["reasons"][0]["text"].startswith("rule large_first_payment: a lakh or more")
    assert (small["action"], "rules" in small) == ("allow", False)


def test_each_step_of_the_precedence_outranks_all_below_it(tmp_path):
    (tmp_path / "lists.toml").write_text(
        '[allow]\npayers = ["5@bank", "6@bank"]\n[deny]\npayers = ["6@bank"]'
    )
    rules = [
        rule("shadow", "amount >= 1", "block", shadow=True),
        rule("review", "amount >= 2"),
        rule("block", "amount >= 4", "block"),
        rule("allow", "amount >= 3", "allow"),
    ]
    pipeline = suspicious(rules=rules, blocking=BLOCKING, decisions={"lists": tmp_path / "lists.toml"})
    scores, _ = pipeline.score(payments([payment(str(n), amount=n) for n in range(1, 7)]))
    deciders = [DECIDERS[code] for code in scores.rows["decided_by"]]
    assert scores.rows["action"].tolist() == [2, 1, 0, 2, 0, 2]
    assert deciders == ["score", "rule", "rule", "rule", "allow_list", "deny_list"]
    assert [scores.reasons[i][0].text for i in (1, 2, 3)] == ["rule review", "rule allow", "rule block"]
    assert scores.rule_set.matched(scores.rows)[::5] == [("shadow",), ("shadow", "review", "block", "allow")]
    assert [pipeline.counts["rule_hits", one["name"]] for one in rules] == [6, 5, 3, 4]
    assert [pipeline.counts["alerts", by] for by in ("score", "rule", "deny_list")] == [1, 2, 1]


def test_a_block_rule_reviews_while_blocking_is_off_and_has_no_cap():
    def outcomes(pipeline, prefix):
        rows = pipeline.score(payments([payment(f"{prefix}{n}") for n in range(9)]))[0].rows
        return {(int(row["action"]), SPARED[row["spared"]]) for row in rows}

    rules = [rule("all", action="block")]
    assert outcomes(Pipeline(Settings(rules=rules)), "a") == {(1, "switched_off")}
    pipeline = Pipeline(Settings(rules=rules, blocking={"enabled": True}))
    assert outcomes(pipeline, "a") == {(2, "")}
    pipeline.serving_state.update(Blocking(on=False))
    assert outcomes(pipeline, "b") == {(1, "switched_off")}


def test_rules_see_the_score_features_and_signals():
    rules = [rule("r", "score > 0.9 AND new_device AND amount_over_usual > 5 AND city = 'pune' AND risk > 1")]
    settings = {"rules": rules, "signals": {"numeric": ["risk"], "categorical": ["city"]}}
    same = {"payer": "a@bank", "city": "Pune", "risk": 2}
    sent = [payment("T1", device="old", **same), payment("T2", device="new", amount=900, **same)]
    assert ["rules" in answer for answer in answers(suspicious(**settings), sent)] == [False, True]
    assert not any("rules" in answer for answer in answers(Pipeline(Settings(**settings)), sent))


def test_rules_spend_none_of_the_budget():
    def alerts(rules):
        pipeline = suspicious(rules=rules, decisions={"budget": 0.02})
        pipeline.serving_state.margins = lambda codes: (
            codes[:, pipeline.basis.names.index("amount")] / 3e3 - 15
        )
        amounts = np.random.default_rng(0).lognormal(6, 1.5, 6000).round(2)
        pipeline.score(payments([payment(f"T{n}", n / 80, amount=a) for n, a in enumerate(amounts)]))
        return pipeline.counts["alerts", "score"], pipeline.counts["alerts", "rule"]

    (alone, _), (beside, by_rule) = alerts([]), alerts([rule("large", "amount > 5000")])
    assert by_rule > 2 * alone > 200
    assert beside == pytest.approx(alone, rel=0.15)


def test_the_last_of_the_most_rules_is_named():
    rules = [rule(f"r{n}", f"amount = {n}") for n in range(128)]
    sent = [payment(f"T{n}", amount=n) for n in (0, 63, 64, 127)]
    named = [answer["rules"] for answer in answers(Pipeline(Settings(rules=rules)), sent)]
    assert named == [["r0"], ["r63"], ["r64"], ["r127"]]


def toml(*rules):
    return "".join("[[rules]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in r.items()) for r in rules)


FAULTS = {
    "Rule 'r': 'amuont' is not a known name. The nearest is amount": toml(rule("r", "amuont > 1")),
    "in rule 'r', action: .*'allow', 'review' or 'block'": toml(rule("r", action="deny")),
    "in rule 'r', when: Field required": toml({"name": "r", "action": "allow"}),
    "in rule 'r', shadwo": toml(rule("r", shadwo=True)),
    "2 rules are named 'r'": toml(rule("r"), rule("r")),
    "must be one line": toml(rule("r\x1b[2J")),
    "semicolon": toml(rule("a; b")),
    "129 rules, and the limit is 128": toml(*(rule(f"r{n}") for n in range(129))),
    r"begins with \[\[rules": "rules = ['amount > 1']",
}


@pytest.mark.parametrize("complaint", FAULTS)
@pytest.mark.parametrize("own_file", [False, True])
def test_a_faulty_rule_is_refused_at_load(tmp_path, complaint, own_file):
    (file := tmp_path / "rules.toml").write_text(FAULTS[complaint])
    with pytest.raises(PehraError, match=complaint):
        Pipeline(Settings(decisions={"rules": file}) if own_file else load_settings(file))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[[aggregates]]\nname = 'a'", "only .*rules.*, and has 'aggregates'"),
        ("#" * (2**20 + 1), "larger than 1 MiB"),
        ("[[rules]\n", "line 1"),
        (toml(rule("inline")), "2 rules are named 'inline'"),
    ],
    ids=range(4),
)
def test_a_faulty_rules_file_is_refused(tmp_path, text, complaint):
    (file := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(PehraError, match=f"Cannot read the rules file .*{complaint}"):
        Pipeline(Settings(rules=[rule("inline")], decisions={"rules": file}))
