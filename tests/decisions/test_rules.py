import json
from pathlib import Path

import numpy as np
import pytest

from pehra.decisions.rule_grades import RuleGrades
from pehra.errors import PehraError
from pehra.messages.decision import DECIDERS, SPARED, RuleSet
from pehra.messages.events import FRAUD, GOOD, UNKNOWN
from pehra.messages.internal import EXAMPLE, Blocking
from pehra.monitor.quality import rule_figures
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings, load_settings
from pehra.units import DAY_MS
from tests.support.actions import BLOCKING, answers, fearing_large_amounts, suspicious
from tests.support.events import at_ms, label, labels, payment, payments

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
        pipeline = Pipeline(Settings(rules=rules, decisions={"budget": 0.02}))
        pipeline.serving_state.update(fearing_large_amounts(pipeline.basis))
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


def test_a_late_verdict_grades_the_rules_that_hit_even_after_an_edit():
    before, after = RuleSet.of(("a", "b")), RuleSet.of(("b", "c"))
    changes = [(before, 0b11, UNKNOWN, GOOD), (before, 0b10, UNKNOWN, GOOD), (after, 0b01, UNKNOWN, FRAUD)]
    changes += [(before, 0b11, GOOD, FRAUD)]
    examples = np.zeros(len(changes), EXAMPLE)
    for example, (rules, bits, was, now) in zip(examples, changes, strict=True):
        example["payment"]["rule_set"], example["payment"]["rule_hits"][0] = rules.id, bits
        example["payment"]["weight"], example["updates_weights"], example["was"], example["now"] = (
            1,
            1,
            was,
            now,
        )
    grades = RuleGrades()
    grades.add([before], examples[:0])
    grades.add([after], examples)
    assert (grades.names, grades.sums) == (("b", "c"), {"a": (1, 1), "b": (3, 2), "c": (0, 0)})
    examples["payment"]["clock_ms"] = 7 * DAY_MS
    grades.add([], examples[2:3])
    assert grades.sums["b"] == (2.5, 2)


@pytest.mark.parametrize("batches", [1, 3])
def test_a_rules_hits_decay_alike_however_they_are_batched(batches):
    rules, examples, grades = RuleSet.of(("a",)), np.zeros(3, EXAMPLE), RuleGrades()
    hits, examples["updates_weights"], examples["now"] = examples["payment"], True, [FRAUD, GOOD, GOOD]
    hits["rule_set"], hits["rule_hits"], hits["weight"] = rules.id, 1, 1
    hits["clock_ms"] = np.array([7, 14, 21]) * DAY_MS
    for batch in np.split(examples, batches):
        grades.add([rules], batch)
    assert grades.sums == {"a": (1.75, 0.25)}


def test_the_trainer_learns_the_rules_names_from_the_ledger():
    pipeline = Pipeline(Settings(rules=[rule("large", "amount > 100", shadow=True)]))
    pipeline.score(payments([payment(f"T{n}", amount=50 * n) for n in range(7)]))
    pipeline.learn(labels([label(f"T{n}", fraud=n in (0, 5)) for n in range(7)]), at_ms(1))
    assert list(rule_figures(pipeline.trainer.rule_grades)) == [
        ("rule_graded", "large", 4),
        ("rule_precision", "large", 0.25),
    ]
