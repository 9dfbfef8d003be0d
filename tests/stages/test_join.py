import numpy as np
import pytest

from pehra.labels.outage import OutageDetector
from pehra.labels.waiting import EARLY, PENDING, WaitingLabels
from pehra.messages.events import FRAUD, GOOD, LET_THROUGH, UNKNOWN, WENT_THROUGH
from pehra.messages.internal import BLOCK
from pehra.model.basis import Basis
from pehra.settings import Settings
from pehra.stages.fold import Turn
from pehra.stages.join import Join
from pehra.stages.train import Train
from pehra.storage.pages import PAGE_ROWS
from pehra.units import DAY_MS
from tests.support.events import at_ms, label, labels, payment
from tests.support.ledger import Ledger


@pytest.fixture
def ledger():
    return Ledger()


def test_silence_counts_as_good_once_the_wait_is_over(ledger):
    ledger.pay(payment("a"))
    ledger.pass_time(23)
    assert ledger.changes("a", "updates_weights") == []
    ledger.pass_time(26)
    assert (
        ledger.changes("a", "updates_weights")
        == ledger.changes("a", "updates_reputation")
        == [(UNKNOWN, GOOD)]
    )


def test_a_report_reaches_reputations_at_once_and_the_weights_in_payment_order(ledger):
    ledger.pay(payment("a"), payment("b"))
    ledger.tell(label("b"))
    assert (ledger.changes("b", "updates_reputation"), ledger.changes("b", "updates_weights")) == (
        [(UNKNOWN, FRAUD)],
        [],
    )
    ledger.tell(label("a", False))
    ledger.mark()
    taught = ledger.rows()[ledger.rows()["updates_weights"]]
    assert taught["now"].tolist() == [GOOD, FRAUD]
    assert ledger.changes("b", "updates_reputation") == [(UNKNOWN, FRAUD)]


def test_a_late_report_corrects_a_payment_that_was_not_sampled():
    ledger = Ledger(sample=1e-9)
    ledger.pay(payment("a"), margin=-30)
    ledger.pass_time(30)
    ledger.tell(label("a", hours=30))
    first, correction = ledger.rows()[ledger.rows()["payment"]["margin"] == -30]
    assert (first["now"], first["sampled"]) == (GOOD, 0)
    assert (correction["was"], correction["now"], correction["sampled"]) == (GOOD, FRAUD, 1)
    assert len(ledger.examples[-1].codes) == 1
    assert ledger.counts["labels", "corrected"] == 1


def test_sampled_weights_add_up_to_the_payments():
    ledger = Ledger(sample=0.05)
    ids = [f"p{i}" for i in range(20_000)]
    ledger.pay(*map(payment, ids), margin=-12)
    ledger.tell(*(label(id, False) for id in ids))
    ledger.mark()
    sampled = ledger.rows()["sampled"]
    assert sampled.sum() == pytest.approx(20_000, rel=0.1)
    assert (sampled > 0).sum() == sum(len(block.codes) for block in ledger.examples) < 1200


def test_the_label_with_the_latest_time_stands(ledger):
    ledger.pay(payment("a"))
    ledger.tell(label("a", hours=2), label("a", hours=3), label("a", False, 5), label("a", hours=4))
    assert ledger.changes("a", "updates_reputation") == [(UNKNOWN, FRAUD), (FRAUD, GOOD)]
    assert [ledger.counts["labels", n] for n in ("joined", "repeated", "reversed", "outdated")] == [
        1,
        1,
        1,
        1,
    ]
    ledger.mark()
    ledger.tell(label("a"))  # with no time, it is the latest
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD), (GOOD, FRAUD)]


@pytest.mark.parametrize(
    ("sent", "stands"),
    [
        ([(True, 2), (False, 2)], GOOD),  # a feed with dates alone has many ties, and arrival decides them
        ([(False, 2), (True, 2)], FRAUD),
        ([(True, 2), (True, 5), (False, 4)], FRAUD),
        ([(True, 5), (True, 2), (False, 4)], FRAUD),
        ([(True, 2), (True, 3), (False, 4)], GOOD),
    ],
)
def test_the_latest_label_stands_also_when_it_only_agreed(ledger, sent, stands):
    ledger.pay(payment("a"))
    ledger.tell(*(label("a", fraud, hours) for fraud, hours in sent))
    assert ledger.changes("a", "updates_reputation")[-1][1] == stands


def test_a_reversal_always_reaches_the_weights_that_learnt_the_report():
    ledger = Ledger(sample=1e-9)
    ledger.pay(payment("a"), margin=-30)
    ledger.tell(label("a", hours=1))
    ledger.mark()
    ledger.tell(label("a", False, 2))
    learnt = ledger.rows()[ledger.rows()["updates_weights"]]
    assert learnt[["was", "now", "sampled"]].tolist() == [(UNKNOWN, FRAUD, 1), (FRAUD, GOOD, 1)]


@pytest.mark.parametrize("idle", [True, False])
def test_a_stop_saves_the_cache_unless_it_is_ahead_of_kafka(ledger, idle):
    ledger.pay(payment("a"))
    ledger.join.committed()
    if idle:
        ledger.join.step([], Turn(0, len(ledger.entries)))
    else:
        ledger.pay(payment("b"))
    ledger.join.close()
    assert Join(ledger.settings, ledger.basis, ledger.folder).redo_from(b"") == (1 if idle else 0)


def test_a_label_just_before_its_payment_is_joined_once(ledger):
    ledger.tell(label("a", hours=1))
    ledger.pay(payment("a"))
    ledger.pass_time(100)
    assert (
        ledger.changes("a", "updates_weights")
        == ledger.changes("a", "updates_reputation")
        == [(UNKNOWN, FRAUD)]
    )
    assert (ledger.counts["labels", "early"], ledger.counts["labels", "unmatched"]) == (1, 0)


def test_a_label_whose_payment_never_comes_is_counted_and_dropped(ledger):
    ledger.tell(label("ghost", hours=0))
    ledger.pass_time(71)
    assert ledger.counts["labels", "unmatched"] == 0
    ledger.pass_time(75)
    assert ledger.counts["labels", "unmatched"] == 1
    ledger.pay(payment("ghost", 75))
    ledger.mark()
    assert ledger.changes("ghost", "updates_reputation") == []


@pytest.mark.parametrize(("sent_at", "unmatched"), [(200, 0), (1, 1)])
def test_an_untimed_label_waits_for_any_payment_made_before_it_was_sent(ledger, sent_at, unmatched):
    """As when labels are loaded first, and a history of payments follows slowly."""
    block = labels([label("a")])
    block.rows["arrived_ms"] = at_ms(sent_at)
    ledger.write(block)
    ledger.pass_time(120)
    ledger.pay(payment("a", 120))
    ledger.mark()
    assert ledger.counts["labels", "unmatched"] == unmatched
    assert ledger.changes("a", "updates_reputation") == [(UNKNOWN, FRAUD)] * (not unmatched)


def test_an_early_label_outlasts_a_backlog_in_which_another_scorer_runs_ahead(ledger):
    ledger.tell(label("slow", hours=1))
    ledger.pass_time(120, backlog=True)
    ledger.pay(payment("slow"))
    ledger.mark()
    assert ledger.changes("slow", "updates_reputation") == [(UNKNOWN, FRAUD)]


@pytest.mark.parametrize("how", ["failed", "blocked", "failed later"])
def test_a_payment_that_did_not_go_through_teaches_only_by_a_label(ledger, how):
    fields = {"outcome": "failed"} if how == "failed" else {}
    ledger.pay(payment("a", **fields), **({"action": BLOCK} if how == "blocked" else {}))
    if how == "failed later":
        ledger.tell({"id": "a", "outcome": "declined"})
    ledger.pass_time(30)
    assert all(now == UNKNOWN for _, now in ledger.changes("a", "updates_weights"))
    ledger.tell(label("a"))
    assert ledger.changes("a", "updates_weights")[-1] == (UNKNOWN, FRAUD)


def test_news_of_a_failure_takes_back_silence_that_was_learnt(ledger):
    ledger.pay(payment("a"))
    ledger.pass_time(30)
    ledger.tell({"id": "a", "outcome": "failed"})
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD), (GOOD, UNKNOWN)]


def test_a_payment_sent_twice_is_learnt_once(ledger):
    ledger.pay(payment("a"))
    ledger.write(ledger.entries[-1])
    ledger.pass_time(30)
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD)]
    assert ledger.counts["repeats", "join"] == 1


@pytest.mark.parametrize("other", [{"payer": "ravi@bank"}, {"payee": "mule@bank"}])
@pytest.mark.parametrize("hours_apart", [0, 12])
def test_a_report_on_a_shared_id_marks_nobody_and_neither_payment_counts_as_good(ledger, other, hours_apart):
    ledger.pay(payment("a"))
    ledger.pass_time(hours_apart)
    ledger.pay(payment("a", hours_apart, **other))
    ledger.tell(label("a"))
    ledger.pass_time(40)
    assert ledger.changes("a", "updates_reputation") == []
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, UNKNOWN)] * 2
    assert (ledger.counts["labels", "ambiguous"], ledger.counts["repeats", "join"]) == (1, 0)


def test_a_report_that_came_before_its_id_was_used_again_stands(ledger):
    ledger.pay(payment("other"), payment("a"))
    ledger.tell(label("a"))
    ledger.pay(payment("a", payee="innocent@bank"))
    ledger.tell(label("a", False))
    ledger.pass_time(30)
    assert ledger.changes("a", "updates_reputation") == [(UNKNOWN, FRAUD)]
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, FRAUD), (UNKNOWN, UNKNOWN)]


def test_an_id_stays_shared_after_the_first_payment_with_it_has_expired():
    ledger = Ledger(wait="6h", window="2d")
    for hours in (0, 40, 80):
        ledger.pass_time(hours)
        ledger.pay(payment("a", hours, payee=f"shop{hours}@bank"))
    assert ledger.join.cache.start > 0
    ledger.tell(label("a"))
    assert ledger.counts["labels", "ambiguous"] == 1


def test_silence_waits_for_every_partition_of_the_labels(ledger):
    ledger.mark(source=0, sources=2)
    ledger.mark(source=1, sources=2)
    ledger.pay(payment("a"), payment("b"))
    ledger.pass_time(100, reports=lambda hour: False, marks=False)  # the learner is down
    ledger.mark(source=0, sources=2)
    ledger.mark(caught_up=False, reached_hours=10, source=1, sources=2)
    assert ledger.examples == []
    ledger.tell(label("a", hours=12))
    ledger.mark(caught_up=False, reached_hours=30, source=1, sources=2)
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, FRAUD)]
    assert ledger.changes("b", "updates_weights") == [(UNKNOWN, GOOD)]


def test_silence_is_not_believed_while_reports_have_stopped_and_is_caught_up_after(ledger):
    ledger.pass_time(100)
    ledger.pay(payment("a", 100))
    ledger.pass_time(200, reports=lambda hour: False)
    assert ledger.join.status()["reports_stopped"]
    assert ledger.changes("a", "updates_weights") == []
    ledger.pass_time(202)
    assert not ledger.join.status()["reports_stopped"]
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD)]


@pytest.mark.parametrize("first_weekday", [0, 3, 4])
def test_one_batch_of_reports_each_weekday_is_not_an_outage(ledger, first_weekday):
    for until in range(1, 12 * 24):
        ledger.pass_time(until, lambda hour: hour % 24 == 9 and (hour // 24 + first_weekday) % 7 < 5)
        assert not ledger.join.status()["reports_stopped"]


def test_payments_leave_the_cache_after_the_window():
    ledger = Ledger(wait="2h", window="24h")
    ledger.pay(payment("a"))
    ledger.pass_time(200)
    ledger.join.committed()
    assert 24 * 30 <= ledger.join.status()["cached_payments"] < 24 * 30 + 2 * PAGE_ROWS
    assert len(list(ledger.folder.path.iterdir())) < 12
    ledger.tell(label("a"))
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD)]


@pytest.mark.parametrize(("paid_at", "unmatched"), [(70, 0), (80, 1)])
def test_an_untimed_label_from_before_the_first_payment_is_held_as_long_as_any(ledger, paid_at, unmatched):
    ledger.tell(label("a"))
    ledger.mark()
    ledger.pass_time(paid_at)
    ledger.pay(payment("a", paid_at))
    ledger.mark()
    assert ledger.counts["labels", "unmatched"] == unmatched
    assert ledger.changes("a", "updates_reputation") == [(UNKNOWN, FRAUD)] * (not unmatched)


@pytest.mark.parametrize("reports_a_day", [0.25, 1, 5, 100])
def test_few_reports_at_random_are_no_outage_but_their_end_is(reports_a_day):
    gaps_ms = np.random.default_rng(0).exponential(DAY_MS / reports_a_day, 2000)
    outages, doubted = OutageDetector(), []
    for now_ms in (at_ms(0) + gaps_ms.cumsum()).astype(int).tolist():
        doubted.append(outages.alive_until(now_ms) < now_ms)
        outages.note_report(now_ms)
    assert not any(doubted[20:])
    assert outages.alive_until(2 * now_ms) < now_ms + max(40 * DAY_MS / reports_a_day, DAY_MS)


@pytest.mark.parametrize("year", [1971, 2099])
def test_a_wrongly_dated_payment_moves_no_other(year):
    clean, dirty = Ledger(window="3d"), Ledger(window="3d")
    for ledger in (clean, dirty):
        ledger.pass_time(10)
    dirty.pay(payment("stray", time=f"{year}-01-01T00:00:00Z"))
    for until in (11, 30, 60, 120):
        for ledger in (clean, dirty):
            ledger.pass_time(until)
        for name, slack in (("waiting_payments", 8), ("cached_payments", PAGE_ROWS)):
            assert dirty.join.status()[name] == pytest.approx(clean.join.status()[name], abs=slack)
    dirty.tell(label("other3000"))
    assert dirty.rows()["payment"]["time_ms"].max() < at_ms(150)


@pytest.mark.parametrize(("count", "days"), [(15, 27_000), (200, 27_000), (50, 30)])
def test_learning_and_expiry_recover_from_a_run_of_future_dates(count, days):
    ledger = Ledger(window="3d")
    ledger.pass_time(10)
    ledger.pay(*(payment(f"stray{i}", 24 * days) for i in range(count)))
    ledger.pass_time(250)
    assert ledger.join.status()["waiting_payments"] == pytest.approx(24 * 30, abs=10)
    assert ledger.join.status()["cached_payments"] == pytest.approx(72 * 30 + PAGE_ROWS, abs=PAGE_ROWS)


@pytest.mark.parametrize("days", [5, 50, 27_000])
def test_a_run_of_future_dates_deletes_no_payment_and_no_early_label(days):
    ledger = Ledger(window="5d")
    ledger.pay(payment("old"))
    ledger.pass_time(48)
    ledger.tell(label("coming", hours=48))
    ledger.pay(*(payment(f"stray{i}", 24 * days + i / 100) for i in range(400)))
    assert ledger.join.status()["payment_time_seconds"] > at_ms(24 * days) / 1000
    ledger.mark()
    ledger.pay(payment("coming", 48))
    ledger.tell(label("old"))
    assert ledger.changes("old", "updates_weights") == [(UNKNOWN, GOOD), (GOOD, FRAUD)]
    assert ledger.changes("coming", "updates_reputation") == [(UNKNOWN, FRAUD)]


@pytest.mark.parametrize("hours", [48, 96])
def test_a_run_of_past_dates_deletes_no_payment(hours):
    ledger = Ledger()
    ledger.pay(payment("old"))
    ledger.pass_time(hours)
    ledger.pay(*(payment(f"stray{i}", -24 * 90 + i / 1000) for i in range(1600)))
    assert ledger.join.status()["payment_time_seconds"] < at_ms(0) / 1000
    ledger.mark()
    ledger.pass_time(hours + 96)
    ledger.tell(label("old"))
    assert ledger.changes("old", "updates_weights") == [(UNKNOWN, GOOD), (GOOD, FRAUD)]


def test_payments_from_before_a_real_gap_leave_within_a_week_of_it():
    ledger = Ledger(window="20d")
    ledger.pass_time(48)
    ledger.hours = 24 * 100
    ledger.pass_time(24 * 107)
    assert ledger.join.status()["cached_payments"] == pytest.approx(7 * 24 * 30, abs=PAGE_ROWS)


@pytest.mark.parametrize("hours_ahead", [5, 46])
def test_a_payment_dated_ahead_holds_up_no_other(ledger, hours_ahead):
    ledger.pass_time(10)
    ledger.pay(payment("stray", 10 + hours_ahead), payment("next", 10))
    ledger.pass_time(35)
    assert ledger.changes("next", "updates_weights") == [(UNKNOWN, GOOD)]


def test_a_reversal_undoes_the_report_on_a_payment_dated_ahead(ledger):
    ledger.pass_time(10, reports=lambda hour: False)
    ledger.pay(payment("stray", 56))
    ledger.tell(label("stray"))
    ledger.pass_time(20, reports=lambda hour: False)
    ledger.tell(label("stray", False))
    train = Train(ledger.settings, ledger.basis)
    train.step(ledger.examples[:1], Turn(0))
    assert len(train.reputation) == 2
    train.step(ledger.examples[1:], Turn(0))
    assert len(train.reputation) == 0


def test_a_label_that_comes_exactly_at_the_wait_is_no_correction(ledger):
    ledger.pay(payment("a"), payment("b", 24), payment("c", 24))
    ledger.mark()
    ledger.tell(label("a", hours=24))
    ledger.mark()
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, FRAUD)]


@pytest.mark.parametrize(
    ("first", "second", "stands"),
    [
        (("analyst", False, 3), ("chargeback", True, 2), FRAUD),
        (("chargeback", True, 2), ("analyst", False, 3), FRAUD),
        (("chargeback", True, 2), ("chargeback", False, 3), GOOD),
        (("customer", True, 2), ("analyst", False, 3), GOOD),
        (("chargeback", True, 2), ("", False, 3), GOOD),
        (("", False, 3), ("chargeback", True, 2), GOOD),
    ],
)
def test_a_chargeback_outranks_every_other_named_source(ledger, first, second, stands):
    ledger.pay(payment("a"))
    for source, fraud, hours in (first, second):
        ledger.tell(label("a", fraud, hours), source=source)
    assert ledger.changes("a", "updates_reputation")[-1][1] == stands


def test_an_earlier_chargeback_that_agrees_lends_its_rank(ledger):
    ledger.pay(payment("a"))
    for source, fraud, hours in (("", True, 5), ("chargeback", True, 2), ("analyst", False, 6)):
        ledger.tell(label("a", fraud, hours), source=source)
    assert ledger.counts["labels", "outranked"] == 1


@pytest.mark.parametrize(
    "sources",
    [
        ("Analyst", "chargeback"),
        ("बैंकों की शिकायत", "analyst"),
        ("issuer_fraud_report_confirmed", "issuer_fraud_report_suspected"),
    ],
)
def test_sources_rank_in_the_order_of_the_setting(sources):
    ledger = Ledger(sources=sources)
    ledger.pay(payment("a"))
    ledger.write(labels([label("a", False, 1, source=sources[0].lower())]))
    ledger.write(labels([label("a", True, 2, source=sources[1])]))
    assert ledger.counts["labels", "outranked"] == 1


@pytest.mark.parametrize(
    ("as_scored", "verdict", "learnt"),
    [
        ({"failed": True}, WENT_THROUGH, GOOD),
        ({"action": BLOCK}, LET_THROUGH, GOOD),
        ({"failed": True}, LET_THROUGH, UNKNOWN),
    ],
)
def test_a_payment_that_went_through_after_all_is_learnt(ledger, as_scored, verdict, learnt):
    ledger.pay(payment("a"), **as_scored)
    news = labels([label("a")])
    news.rows["verdict"] = verdict
    ledger.write(news)
    ledger.pass_time(30)
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, learnt)]


def test_a_labels_topic_with_fewer_partitions_than_before_holds_nothing_up(ledger):
    for source in range(3):
        ledger.mark(source=source, sources=3)
    ledger.pay(payment("a"))
    ledger.pass_time(30)
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD)]


def test_silence_waits_for_every_label_topic_and_the_lag_is_shown(ledger):
    ledger.pay(payment("a"))
    for until in (2, 30):
        ledger.pass_time(until, marks=False)
        ledger.mark(topic="disputes", topics=("disputes", "verdicts"))
    assert ledger.changes("a", "updates_weights") == []
    assert ledger.join.status()["label_lag_seconds"] == pytest.approx(28 * 3600, rel=0.01)
    ledger.mark(topic="verdicts", topics=("disputes", "verdicts"))
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD)]
    assert ledger.join.status()["label_lag_seconds"] == 0


def test_a_quiet_partition_takes_the_time_from_the_others(ledger):
    ledger.pay(payment("a"))
    ledger.mark(settled_ms=at_ms(25))
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD)]


def test_in_a_backlog_a_report_counts_from_its_own_time(ledger):
    ledger.tell(label("a", hours=8))
    ledger.pay(payment("a"), backlog=True)
    ledger.pass_time(8, backlog=True)
    assert ledger.changes("a", "updates_reputation") == []
    ledger.pass_time(9, backlog=True)
    assert ledger.changes("a", "updates_reputation") == [(UNKNOWN, FRAUD)]


def test_a_repeated_report_is_no_sign_that_the_feed_is_alive(ledger):
    ledger.pass_time(100)
    for until in range(101, 130):
        ledger.pass_time(until, reports=lambda hour: False)
        ledger.tell(label("other0"))
    assert ledger.join.status()["reports_stopped"]


def test_waiting_labels_are_bounded_and_reports_go_last(monkeypatch):
    monkeypatch.setattr("pehra.labels.waiting.MAX_LABELS", 2000)
    waiting, rows = WaitingLabels(), np.zeros(3000, PENDING)
    rows["id"][:, 0], rows["verdict"] = np.arange(1, 3001) << 20, np.where(np.arange(3000) % 3, GOOD, FRAUD)
    dropped = sum(waiting.put(part, EARLY) for part in np.split(rows, 6))
    assert waiting.count(EARLY) == 3000 - dropped <= 2000
    assert (waiting.rows()["verdict"] == FRAUD).sum() == 1000


@pytest.mark.parametrize("later_payments", [0, 10 * 30])
def test_cached_payments_stay_usable_when_a_signal_is_added(ledger, later_payments):
    ledger.pay(payment("a"))
    ledger.pass_time(later_payments // 30)
    ledger.join.committed()
    ledger.join.close()
    settings = Settings(signals={"numeric": ["risk"]})
    ledger.join = Join(settings, Basis(settings.signals), ledger.folder)
    ledger.tell(label("a"))
    assert ledger.examples[-1].codes[0].tolist() == [*ledger.entries[0].codes[0], 0]
