"""What a learner answers about the payments that it holds."""

import shutil

import pytest
from msgspec import json

from pehra.errors import DamagedCache
from pehra.messages import wire
from pehra.messages.events import FRAUD, LET_THROUGH
from pehra.messages.internal import LabelProgress
from pehra.messages.outgoing import render
from pehra.messages.questions import Answer, Explain, Find, ListAlerts
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.stages import resizing
from pehra.stages.answering import AnsweringJoin, LedgerEntry
from pehra.stages.fold import Stream, Turn
from pehra.storage.folder import CacheFolder
from tests.support.events import at_ms, label, labels, payment, payments

RULES = [
    {"name": "large", "when": "amount > 5000", "action": "review"},
    {"name": "huge", "when": "amount > 90000", "action": "block"},
    {"name": "tiny", "when": "amount < 10", "action": "allow"},
    {"name": "trial", "when": "amount = 77", "action": "block", "shadow": True},
]


class Desk:
    """A scorer and a learner's JOIN. Every entry and answer goes through its stored form."""

    def __init__(self, **settings):
        self.settings = Settings(rules=RULES, blocking={"enabled": True}, labels={"window": "4d"}, **settings)
        self.pipeline, self.folder = Pipeline(self.settings), CacheFolder.temporary()
        self.entries, self.served = [], {}
        self.open()

    def open(self):
        self.join = AnsweringJoin(self.settings, self.pipeline.basis, self.folder)
        if missed := self.entries[self.join.redo_from(b"") :]:
            self.join.redo(missed, [len(self.entries) - 1])

    def write(self, entry):
        self.entries.append(wire.decode(wire.encode(entry), LedgerEntry))
        sends = self.join.step(self.entries[-1:], Turn(0, len(self.entries))).sends
        self.join.committed()
        return [wire.decode(wire.encode(s.message), Answer) for s in sends if s.stream == Stream.ANSWERS]

    def pay(self, *messages):
        scores, blocks = self.pipeline.score(payments(messages, self.settings))
        self.served |= dict(zip(scores.ids, render(scores), strict=True))
        for block in blocks:
            self.write(block)

    def pass_time(self, hours):
        for hour in hours:
            self.pay(*(payment(f"other{hour}/{n}", hour + n / 40) for n in range(40)))
            self.write(labels([label(f"other{hour}/0", hours=hour + 1)]))
            self.write(LabelProgress(0, 1, at_ms(hour + 1), True, at_ms(hour + 1)))

    def resized(self):
        resized = Desk()
        for send in resizing.ledger([self.join], 1):
            resized.write(send.message)
        return resized

    def explain(self, *ids):
        return [found for answer in self.write(Explain("token", list(ids))) for found in answer.explanations]

    def alerts(self, since_ms=0, only_open=False, most=1000):
        answers = self.write(ListAlerts("token", since_ms, only_open, most))
        assert [answer.last for answer in answers] == [False] * (len(answers) - 1) + [True]
        return [alert.id for answer in answers for alert in answer.alerts], answers[-1].matches


@pytest.fixture
def desk():
    return Desk()


def test_an_explanation_has_the_very_score_that_was_served_whatever_has_happened_since(desk):
    for day in range(2):
        sent = [
            payment(f"T{day}/{n}", 24 * day + n / 10, amount=(5, 77, 300, 6000, 95_000)[n % 5])
            for n in range(200)
        ]
        desk.pay(*sent)
        desk.pipeline.learn(
            labels([label(m["id"], m["amount"] > 5000, 24 * day + 21) for m in sent]), at_ms(24 * day + 22)
        )
    desk.join.close()
    desk.open()
    found = {explanation.id: explanation for explanation in desk.explain(*desk.served, "unknown")}
    assert {id: json.encode(explanation.served()) for id, explanation in found.items()} == desk.served
    assert found["T1/2"].model > found["T0/2"].model == 0
    assert [found[f"T1/{n}"].decided_by for n in (0, 2, 3)] == ["rule", "threshold", "rule"]
    assert (found["T0/2"].decided_by, found["T0/2"].threshold) == ("warming_up", None)
    assert (found["T0/2"].amount, found["T0/2"].inputs["amount"]) == (300, 300)
    assert desk.write(Find("token", ["T0/1", "unknown"]))[0].ids == ["T0/1"]


def test_inputs_are_listed_as_they_were_sent_and_counts_are_whole():
    count = {"by": "payee", "op": "count", "window": "1d"}
    aggregates = [count | {"name": "paid"}, count | {"name": "large", "where": "amount > 1000"}]
    desk = Desk(aggregates=aggregates, signals={"numeric": ["age"], "categorical": ["city"]})
    desk.pay(*(payment(f"T{n}", kind="P2M", mcc=742, age=8, city="Pune") for n in range(9)))
    wanted = {"kind": "p2m", "mcc": "0742", "signal.age": 8, "signal.city": "(hashed)", "paid": 9, "large": 0}
    assert {name: desk.explain("T8")[0].inputs[name] for name in wanted} == wanted
    assert desk.explain("T0")[0].inputs["new_payee"] == 0


def test_each_label_is_listed_once_with_its_source_even_after_a_crash(desk):
    desk.write(labels([label("T1", False, 1, source="Analyst")]))
    desk.pay(payment("T1"))
    desk.join.close()
    desk.open()
    desk.write(labels([label("T1", True, 2, source="chargeback"), label("T1", False, source="analyst")]))
    desk.join._casebook.commit()  # It dies before the snapshot that would have followed.
    desk.open()
    [found] = desk.explain("T1")
    told = [(each.fraud, each.source) for each in found.labels]
    assert told == [(False, "analyst"), (True, "chargeback"), (False, "analyst")]
    assert (found.verdict, found.learnt) == ("fraud", False)


def test_a_block_that_the_fallback_let_through_is_learnt_and_a_real_one_is_not(desk):
    let_through = labels([label("through")])
    let_through.rows["verdict"][let_through.rows["verdict"] == FRAUD] = LET_THROUGH
    desk.write(let_through)
    desk.pay(payment("through", amount=95_000), payment("stopped", amount=95_000))
    desk.pass_time(range(30))
    found = [
        (e.action, e.let_through, e.verdict, e.learnt, e.labels) for e in desk.explain("through", "stopped")
    ]
    assert found == [("block", True, "good", True, []), ("block", False, None, False, [])]


def test_alerts_come_by_expected_loss_and_leave_with_their_payments(desk):
    desk.pay(*(payment(f"T{n}", n / 300, amount=4990 + n) for n in range(261)))
    desk.write(labels([label("T259", False)]))
    assert desk.alerts() == ([f"T{n}" for n in range(260, 10, -1)], 250)
    assert desk.alerts(only_open=True, most=2) == (["T260", "T258"], 249)
    assert desk.alerts(since_ms=at_ms(259 / 300)) == (["T260", "T259"], 2)
    desk.pass_time(range(1, 130))
    assert (desk.alerts(), desk.explain("T260")) == (([], 0), [])


def test_payments_that_share_an_id_each_have_an_alert_and_the_latest_is_explained(desk):
    desk.pay(payment("T1", amount=6000), payment("T2"))
    desk.pay(payment("T1", 1, amount=7000, payee="mule@bank"))
    resized = desk.resized()
    for each in (desk, resized):
        assert [(e.amount, e.shared_id) for e in each.explain("T1", "T2")] == [(7000, True), (100, False)]
        assert each.alerts() == (["T1", "T1"], 2)
        assert each.write(Find("token", ["T1", "T2"]))[0].shared_ids == ["T1"]


def test_a_resize_carries_reasons_alerts_and_labels_over(desk):
    desk.pay(*(payment(f"T{n}", amount=(5, 300, 6000 + n)[n % 3]) for n in range(900)))
    desk.write(labels([label("T2", False, 1, source="analyst"), label("T2", True, 2), label("T4")]))
    resized = desk.resized()
    assert resized.explain(*desk.served) == desk.explain(*desk.served)
    assert resized.alerts(only_open=True) == desk.alerts(only_open=True) != ([], 0)


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"junk" * 999)])
def test_a_casebook_that_is_lost_or_damaged_is_rebuilt_from_the_ledger(desk, damage):
    desk.pay(payment("T1", amount=6000))
    desk.join.close()
    damage(desk.folder.casebook_path)
    with pytest.raises(DamagedCache):
        desk.open()
    desk.folder.path.mkdir()
    desk.open()
    assert desk.alerts() == (["T1"], 1)


def test_a_cache_that_is_deleted_while_in_use_is_rebuilt_too(desk):
    shutil.rmtree(desk.folder.path)
    with pytest.raises(DamagedCache, match="rebuilding it"):
        desk.pay(payment("T1", amount=6000))


def test_after_a_resize_a_label_with_no_time_still_counts_as_the_latest(desk):
    desk.pay(payment("applied"))
    desk.write(labels([label("applied", hours=2), label("early", hours=3)]))
    resized = desk.resized()
    resized.pay(payment("early"))
    resized.write(labels([label("applied", False), label("early", False)]))
    assert [each.verdict for each in resized.explain("applied", "early")] == ["good", "good"]


def test_a_cache_that_a_resize_finds_damaged_is_deleted_so_that_the_next_try_rebuilds_it(desk):
    desk.pay(*(payment(f"T{n}") for n in range(300)))
    desk.join.close()
    desk.open()
    desk.join.cache._pages.clear()
    [pages] = desk.folder.path.glob("*.pages")
    pages.write_bytes(bytes(pages.stat().st_size))
    with pytest.raises(DamagedCache):
        desk.resized()
    assert not desk.folder.path.exists()
