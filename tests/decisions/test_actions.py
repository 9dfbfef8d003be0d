import json
import math

import numpy as np
import pytest

from pehra.decisions.lists import Lists
from pehra.errors import PehraError
from pehra.messages.hashing import Hasher
from pehra.messages.internal import BLOCK, Blocking
from pehra.messages.outgoing import render
from pehra.model.basis import BIAS
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.fold import Turn
from pehra.units import DAY_MS
from pehra_sim import load_scenario
from tests.support.actions import BLOCKING, answers, suspicious
from tests.support.closed_loop import freeze, run
from tests.support.events import at_ms, label, labels, payment, payments


def actions(pipeline, count=100, hours=0, **fields):
    messages = [payment(f"{hours}/{i}", hours, **fields) for i in range(count)]
    return [answer["action"] for answer in answers(pipeline, messages)]


@pytest.fixture(scope="module")
def trained():
    settings = Settings(blocking={"enabled": True, "explore_rupees_per_day": 500})
    return run(load_scenario("ring").changed(days=9, move_days=()), settings)


def test_a_score_message_has_the_public_fields():
    [answer] = answers(Pipeline(Settings()), [payment("T1", time="2026-10-20T02:14:09+05:30")])
    assert 0 < answer.pop("score") < 1
    assert answer == {
        "id": "T1",
        "time": "2026-10-19T20:44:09.000Z",
        "action": "allow",
        "reasons": [],
        "model": 0,
        "warming_up": True,
    }


def test_an_untrained_model_flags_nothing():
    pipeline = suspicious(decisions={"threshold": 0.5}, blocking=BLOCKING)
    pipeline.serving_state.warm = False
    assert set(actions(pipeline, 2000)) == {"allow"}


def test_a_fixed_threshold_replaces_the_budget():
    assert set(actions(suspicious(decisions={"threshold": 0.9}))) == {"review"}
    assert set(actions(suspicious(decisions={"threshold": 0.99}))) == {"allow"}


def test_blocking_is_off_until_turned_on_and_has_a_switch():
    assert "block" not in actions(suspicious())
    pipeline = suspicious(blocking=BLOCKING)
    assert set(actions(pipeline)) == {"block"}
    pipeline.serving_state.update(Blocking(on=False))
    assert set(actions(pipeline, hours=1)) == {"review"}
    assert pipeline.counts["blocks_spared", "switched_off"] == 100


def test_blocks_never_pass_their_cap():
    blocked = np.array(actions(suspicious(blocking={"enabled": True, "max_share": 0.01}), 5000)) == "block"
    assert (blocked.cumsum() <= 0.01 * np.arange(1, 5001) + 1e-9).all()
    assert blocked.sum() >= 49


def test_a_few_blocks_are_let_through_within_each_days_rupees():
    pipeline = suspicious(blocking=BLOCKING | {"explore_rupees_per_day": 1000, "explore_share": 0.25})
    for day in range(2):
        messages = [payment(f"{day}/{i}", 24 * day + i / 1000, amount=100 * (i > 30)) for i in range(400)]
        scores, _ = pipeline.score(payments(messages))
        through = scores.rows[scores.rows["action"] != BLOCK]
        assert through["amount_paise"].sum() == 1000_00
        assert set(through["weight"]) == {4}
        assert sum(json.loads(text).get("explored", False) for text in render(scores)) == len(through)


def test_a_late_score_says_so_and_does_not_block():
    pipeline = suspicious(blocking=BLOCKING)
    for waited_ms, action in ((4000, "block"), (6000, "review")):
        block = payments([payment(f"T{waited_ms}")], arrived_ms=at_ms(0))
        [text] = render(pipeline.scorer.step([block], Turn(at_ms(0) + waited_ms)).sends[0].message)
        assert (json.loads(text)["action"], json.loads(text).get("late", False)) == (
            action,
            action == "review",
        )


def test_an_old_date_spares_a_payment_from_the_model_but_not_from_the_deny_list_or_a_rule(tmp_path):
    (tmp_path / "lists.toml").write_text('[deny]\npayees = ["mule@bank"]')
    rules = [{"name": "huge", "when": "amount > 5000", "action": "block"}]
    pipeline = suspicious(blocking=BLOCKING, decisions={"lists": tmp_path / "lists.toml"}, rules=rules)
    answers(pipeline, [payment(f"T{i}", i / 3600) for i in range(2000)])
    old = [payment("plain", -5), payment("denied", -5, payee="mule@bank"), payment("huge", -5, amount=9000)]
    found = [(answer["action"], answer.get("late", False)) for answer in answers(pipeline, old)]
    assert found == [("review", True), ("block", False), ("block", False)]


def test_one_report_against_a_merchant_blocks_no_customer_but_a_run_of_them_does():
    pipeline = suspicious(blocking=BLOCKING, decisions={"threshold": 1})
    freeze(pipeline)
    pipeline.serving_state.committee.weights[:, BIAS] = -5
    pipeline.serving_state.committee.weights[:, pipeline.basis.weights_of(["payee_streak"])] = 20
    assert set(actions(pipeline, hours=1)) == {"allow"}
    pipeline.learn(labels([label("1/7")]), at_ms(2))
    assert set(actions(pipeline, hours=2)) == {"review"}
    pipeline.learn(labels([label("2/7")]), at_ms(3))
    assert set(actions(pipeline, hours=3)) == {"block"}


def test_lists_overrule_the_score_and_name_themselves(tmp_path):
    file = tmp_path / "lists.toml"
    file.write_text('[allow]\npayers = [" VIP@bank"]\n[deny]\npayees = ["mule@bank", 9876543210]')
    pipeline = suspicious(blocking=BLOCKING, decisions={"lists": file})
    sent = [payment("a", payer="vip@bank"), payment("b", payer="vip@bank", payee="Mule@bank")]
    assert [(a["action"], a["reasons"][0]["text"]) for a in answers(pipeline, sent)] == [
        ("allow", "payer is on the allow list"),
        ("block", "payee is on the deny list"),
    ]
    assert actions(Pipeline(Settings(decisions={"lists": file})), 1, payee=9876543210) == ["review"]


@pytest.mark.parametrize(
    "text",
    [
        *("payee = ['x@y']", "payees = 'x@y'", "x@y\nc@d", "'x@y' = 'police ref 4'"),
        *("payees = ['x@y, c@d']", "payees = ['*@y']", "payers = ['x@y\u200b']"),
        pytest.param("payees = " + "[" * 5000, id="deep"),
    ],
)
def test_a_wrong_lists_file_is_refused_without_quoting_it(tmp_path, text):
    (tmp_path / "lists.toml").write_text(f"[deny]\n{text}")
    with pytest.raises(PehraError, match="Cannot read the lists file") as refusal:
        Lists.read(tmp_path / "lists.toml", Hasher(None))
    assert "x@y" not in str(refusal.value)


def test_reasons_name_one_feature_of_a_subject_and_an_aggregate_is_its_own_subject():
    hourly = {"name": "amount_1h", "by": "payer", "op": "sum", "of": "amount", "window": "1h"}
    pipeline = suspicious(decisions={"threshold": 0.5}, aggregates=[hourly])
    raising = pipeline.basis.weights_of(["amount", "amount_over_payee_usual", "amount_1h"])
    pipeline.serving_state.committee.weights[:, raising] = 0.1
    [_, answer] = answers(pipeline, [payment("T1"), payment("T2")])
    named = {reason["feature"] for reason in answer["reasons"]}
    assert "amount_1h" in named
    assert named & {"amount", "amount_over_payee_usual"} == {"amount"}


def test_all_shares_and_the_base_rate_add_up_to_the_logit(trained):
    pipeline, hours = trained.pipeline, (trained.pipeline.scorer.time.now_ms - at_ms(0)) / (DAY_MS / 24)
    ways = {"kind": "p2p", "channel": "intent"}
    sent = [
        payment(
            f"T{i}", hours + i / 8, payer=f"p{i % 9}@bank", payee=f"m{i}@bank", amount=3 ** (i % 11), **ways
        )
        for i in range(200)
    ]
    scores, [scored] = pipeline.score(payments(sent))
    base, shares = pipeline.serving_state.committee.explain(scored.codes)
    assert base + shares.sum(axis=1) == pytest.approx(
        [math.log(p / (1 - p)) for p in scores.scores], abs=1e-6
    )
    assert scores.reasons
    for i, reasons in scores.reasons.items():
        assert [r.share for r in reasons] == [
            shares[i, pipeline.basis.names.index(r.feature)] for r in reasons
        ]
        assert reasons[0].share > 0


def test_a_ring_that_is_blocked_moves(trained):
    assert "blocked" in [move.cause for move in trained.moves]
