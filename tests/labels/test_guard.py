import numpy as np
import pytest

from pehra.messages.events import FRAUD, GOOD, UNKNOWN
from pehra.messages.internal import Suspects
from tests.support.events import label, payment
from tests.support.ledger import Ledger

MARGIN = -9
IDS = [f"p{i}" for i in range(300)]


@pytest.fixture
def ledger():
    """A sound feed for 100 hours, and then 300 payments that the warm model took for good ones."""
    ledger = Ledger()
    ledger.pass_time(100)
    ledger.pay(*(payment(id, 100) for id in IDS), warm=True, margin=MARGIN)
    ledger.tell(label("other0"))
    return ledger


def frauds(ledger):
    rows = ledger.rows()
    ours = rows[(rows["payment"]["margin"] == MARGIN) & rows["updates_reputation"]]
    return (ours["now"] == FRAUD).sum() - (ours["was"] == FRAUD).sum()


@pytest.mark.parametrize(("batch", "withdrawn"), [(1, 5), (300, 0)])
def test_reports_on_a_whole_stretch_of_payments_are_held_even_the_first(ledger, batch, withdrawn):
    for start in range(0, 300, batch):
        ledger.tell(*map(label, IDS[start : start + batch]))
    ledger.pass_time(130, reports=lambda hour: False)
    assert (frauds(ledger), ledger.counts["labels", "withdrawn"]) == (0, withdrawn)
    assert ledger.changes("p0", "updates_reputation") == [(UNKNOWN, FRAUD), (FRAUD, UNKNOWN)] * (
        withdrawn > 0
    )
    assert ledger.join.status()["suspect_labels"] == 300
    ledger.write(Suspects(release=True))
    assert frauds(ledger) == 300


def test_a_flood_does_not_withdraw_an_earlier_true_report(ledger):
    ledger.tell(label("p0"))
    ledger.pass_time(102, reports=lambda hour: False)
    ledger.tell(*map(label, IDS[1:]))
    assert (frauds(ledger), ledger.counts["labels", "suspect"]) == (1, 299)


@pytest.mark.parametrize("release", [True, False])
def test_the_operator_releases_or_discards_them(ledger, release):
    ledger.tell(*map(label, IDS))
    ledger.write(Suspects(release))
    assert frauds(ledger) == 300 * release
    assert ledger.join.status()["suspect_labels"] == 0


def test_labels_flow_again_and_a_released_one_does_not_override_a_newer_one(ledger):
    ledger.tell(*map(label, IDS))
    ledger.pass_time(120, reports=lambda hour: False)
    ledger.tell(label("p7", False))
    ledger.write(Suspects(release=True))
    assert ledger.changes("p7", "updates_reputation")[-1][1] == GOOD
    assert frauds(ledger) == 299


@pytest.mark.parametrize("batch", [1, 50])
def test_repeats_of_a_few_reports_are_no_flood(ledger, batch):
    for _ in range(50 // batch):
        ledger.tell(*map(label, IDS[:8] * batch))
    ledger.pass_time(102)
    assert (frauds(ledger), ledger.counts["labels", "suspect"]) == (8, 0)


def test_a_feed_that_sends_all_its_past_reports_again_is_no_flood(ledger):
    ledger.tell(*map(label, IDS))
    ledger.write(Suspects(release=True))
    ledger.pass_time(120, reports=lambda hour: False)
    before = ledger.counts.copy()
    ledger.tell(*map(label, IDS))
    assert ledger.counts - before == {("labels", "repeated"): 300}


def test_held_labels_wait_for_the_operator_for_a_whole_window():
    ledger = Ledger(window="5d", hold="1d")
    ledger.pass_time(100)
    ledger.pay(*(payment(id, 100) for id in IDS), warm=True, margin=MARGIN)
    ledger.tell(*map(label, IDS))
    for until, held in ((100 + 118, 300), (100 + 122, 0)):
        ledger.pass_time(until, reports=lambda hour: False)
        assert (ledger.join.status()["suspect_labels"], ledger.counts["labels", "discarded"]) == (
            held,
            300 - held,
        )


@pytest.mark.parametrize("idle", [False, True])
def test_a_batch_of_reports_that_scored_low_is_only_delayed(ledger, idle):
    ledger.tell(*map(label, IDS[::6]))
    assert frauds(ledger) == 0
    if idle:
        for ledger.hours in (101, 102):
            ledger.mark()
    else:
        ledger.pass_time(110)
    assert (frauds(ledger), ledger.counts["labels", "suspect"]) == (50, 0)


@pytest.mark.parametrize("as_scored", [{"warm": False}, {"margin": 0}, {"payer": 7}, {"payee": 7}])
def test_a_stretch_that_the_model_expected_or_that_has_one_victim_or_one_scam_is_believed(ledger, as_scored):
    ids = [f"q{i}" for i in range(300)]
    ledger.pay(*(payment(id, 100) for id in ids), **{"warm": True, "margin": MARGIN} | as_scored)
    ledger.tell(*map(label, ids))
    assert ledger.counts["labels", "joined"] == 100 + 300


def test_a_flood_that_names_payments_of_many_days_is_held_because_it_lasts():
    ledger = Ledger()
    ledger.pass_time(400, warm=True, margin=MARGIN)
    before, accused = frauds(ledger), iter(np.random.default_rng(0).permutation(400 * 30))
    for until in range(401, 420):
        ledger.pass_time(until, reports=lambda hour: False)
        ledger.tell(*(label(f"other{next(accused)}") for _ in range(30)))
    ledger.pass_time(440, reports=lambda hour: False)
    assert frauds(ledger) == before


def test_news_of_an_outcome_is_not_held(ledger):
    ledger.tell(*map(label, IDS), {"id": "other1", "outcome": "failed"})
    assert (ledger.counts["labels", "suspect"], ledger.counts["labels", "failed"]) == (300, 1)


def test_a_long_spell_with_no_labels_does_not_excuse_a_flood(ledger):
    ledger.pass_time(200, reports=lambda hour: False)
    ledger.tell(*map(label, IDS))
    assert frauds(ledger) == 0
