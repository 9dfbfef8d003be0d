"""Rules and the alert budget on running scorers."""

import json

import numpy as np

from pehra.decisions.outlook import Outlook
from pehra.kafka.publish import publish
from pehra.messages import wire
from pehra.messages.outgoing import render
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages.fold import Send, Stream
from tests.support.actions import fearing_large_amounts
from tests.support.events import label, payment, payments

RULES = """
[[rules]]
name = 'again "fast"'
when = "minutes_since_last < 30 AND payee IN ('SHOP1@bank', 'shop2@bank')"
action = "review"
shadow = true

[[rules]]
name = "round"
when = "amount = 777"
action = "review"
"""


def test_two_scorers_share_a_budget_without_a_learner_and_follow_edits_of_their_rules(trial, tmp_path):
    def send(messages):
        trial.pay([json.dumps(m).encode() for m in messages], [m["payer"] for m in messages])
        trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
        answers = {score["id"]: score for score in trial.scores()}
        return [answers[message["id"]] for message in messages]

    def edit(text, said):
        file.with_suffix(".new").write_text(text)
        file.with_suffix(".new").replace(file)
        for scorer in scorers:
            scorer.wait_for(lambda scorer=scorer: said in scorer.log(), said)

    def alerts_posted():
        stored = trial.reader.latest(trial.cluster.name(Stream.OUTLOOKS)).values()
        return sum(wire.decode(value, Outlook).rows["alerts"][0] for value in stored)

    (file := tmp_path / "rules.toml").write_text(RULES)
    trial.settings |= {"decisions__rules": file, "decisions__alerts_per_day": 20}
    scorers = [process.ready() for process in (trial.start("score"), trial.start("score"))]
    replay = Pipeline(Settings(decisions={"rules": file}))
    publish(trial.cluster, [Send(Stream.MODEL, fearing_large_amounts(replay.basis), key="model")])
    for scorer in scorers:
        scorer.wait_for(lambda scorer=scorer: scorer.metric("model_warm"), "the model")

    amounts = np.random.default_rng(0).lognormal(5, 1, 2400).round()
    amounts[::100] = 777
    history = [
        payment(f"T{n}", n / 80, payer=f"p{n % 31}@bank", payee=f"shop{n % 31 % 9}@bank", amount=amount)
        for n, amount in enumerate(amounts)
    ]
    live = [score for start in range(0, 2400, 800) for score in send(history[start : start + 800])]
    hits = [json.loads(text).get("rules") for text in render(replay.score(payments(history))[0])]
    assert [score.get("rules") for score in live] == hits
    assert sum(scorer.metric("rule_hits", rule='again "fast"') for scorer in scorers) > 400

    # One payer is in one partition, whose even part of the budget would allow 8 at most.
    # Each amount tops the last, so that only the hard stop can end the alerts.
    def burst(payer):
        scores = send(
            [payment(f"{payer}/{n}", 30, payer=payer, amount=round(9000 * 1.15**n)) for n in range(30)]
        )
        return sum(score["action"] == "review" for score in scores)

    assert burst("victim@bank") > 8
    scorers[0].wait_for(lambda: alerts_posted() >= 24, "the outlooks")
    edit(RULES.replace("amount", "amuont"), "Rule 'round': 'amuont' is not a known name")
    assert [burst(f"p{n}@bank") for n in range(4)] == [0] * 4
    assert [scorer.metric("refused", what="rules") for scorer in scorers] == [1, 1]

    assert send([payment("kept", 30, amount=777)])[0]["action"] == "review"
    edit("rules = []", "Reloaded the rules: 0 in force")
    assert send([payment("cleared", 30, amount=777)])[0]["action"] == "allow"

    # The learner was never told the rules, and they have been deleted since.
    trial.send("labels", [label(f"T{n}", fraud=n == 0) for n in range(0, 400, 100)])
    learner = trial.start("learn", labels__wait="1h")

    def frauds_among_hits():
        graded, precision = (learner.metric(name, rule="round") for name in ("rule_graded", "rule_precision"))
        return graded >= 6 and 0.8 < graded * precision < 1.01

    learner.wait_for(frauds_among_hits, "one fraud among the rule's graded hits")
