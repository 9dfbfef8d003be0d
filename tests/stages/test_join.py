import copy
from collections import Counter

import numpy as np
import pytest

from pehra.labels.watermark import OutageDetector
from pehra.messages.events import FRAUD, GOOD, UNKNOWN
from pehra.messages.hashing import hash_ids
from pehra.messages.internal import BLOCK, LabelProgress, Suspects
from pehra.model.basis import Basis
from pehra.settings import Settings
from pehra.stages.fold import Stream, Turn
from pehra.stages.join import Join
from pehra.stages.score import Score
from pehra.stages.serving_state import ServingState
from pehra.storage.store import MemoryStore
from pehra.units import DAY_MS
from tests.support.events import at_ms, label, labels, payment, payments


class Ledger:
    """Writes to one JOIN partition as the scorer and the label router would, and keeps what comes out."""

    def __init__(self, **label_settings):
        self.settings = Settings(labels={"sample": 1, **label_settings})
        self.basis, self.store = Basis(self.settings.signals), MemoryStore()
        self.join = Join(self.settings, self.basis, self.store)
        self.scorer = Score(self.settings, ServingState(self.basis))
        self.entries, self.examples, self.counts = [], [], Counter()
        self.hours = self.fillers = 0

    def write(self, entry):
        self.entries.append(entry)
        outcome = self.join.step([entry], Turn(0, len(self.entries)))
        self.examples += [send.message for send in outcome.sends]
        self.counts += outcome.counts

    def pay(self, *messages, **as_scored):
        for send in self.scorer.step([payments(messages, self.settings)], Turn(0)).sends:
            if send.stream == Stream.LEDGER:
                for name, value in as_scored.items():
                    send.message.rows[name] = value
                self.write(send.message)

    def tell(self, *messages):
        self.write(labels(messages))

    def mark(self, caught_up=True, reached_hours=0, source=0, sources=1):
        self.write(LabelProgress(source, sources, at_ms(reached_hours), caught_up, at_ms(self.hours)))

    def pass_time(self, until_hours, reports=lambda hour: True, marks=True, **as_scored):
        """Thirty other payments an hour, one of which is reported."""
        while self.hours < until_hours:
            others = [payment(f"other{self.fillers + i}", self.hours + (i + 1) / 31) for i in range(30)]
            self.pay(*others, **as_scored)
            self.hours, self.fillers = self.hours + 1, self.fillers + 30
            if reports(self.hours):
                self.tell(label(others[0]["id"], hours=self.hours))
            if marks:
                self.mark()

    def rows(self):
        return np.concatenate([block.rows for block in self.examples])

    def changes(self, id, kind):
        """The verdicts before and after, for each example that `tells` or `teaches` about this payment."""
        rows = self.rows() if self.examples else []
        key = hash_ids([id])[0, 0]
        return [(r["was"], r["now"]) for r in rows if r["payment"]["id"][0] == key and r[kind]]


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
    ledger.tell(label("a"))  # with no time, it is the latest
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD), (GOOD, FRAUD)]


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
    assert ledger.store.find(hash_ids(["ghost"])).tolist() == [-1]


def test_an_early_label_outlasts_a_backlog_in_which_another_scorer_runs_ahead(ledger):
    ledger.tell(label("slow", hours=1))
    ledger.pass_time(120, late=True)
    ledger.pay(payment("slow"))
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
    ledger.pay(payment("a"), payment("a", payer="someone@else"))
    ledger.pay(payment("a", payer="a@third"))
    ledger.pass_time(30)
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD)]
    assert ledger.counts["repeats", "join"] == 2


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
    assert 24 * 30 <= ledger.join.status()["cached_payments"] < 28 * 30
    assert len(ledger.store._blobs) < 32
    ledger.tell(label("a"))
    assert ledger.changes("a", "updates_weights") == [(UNKNOWN, GOOD)]


@pytest.mark.parametrize(("paid_at", "unmatched"), [(70, 0), (80, 1)])
def test_an_untimed_label_from_before_the_first_payment_is_held_as_long_as_any(ledger, paid_at, unmatched):
    ledger.tell(label("a"))
    ledger.mark()
    ledger.pass_time(paid_at)
    ledger.pay(payment("a", paid_at))
    assert ledger.counts["labels", "unmatched"] == unmatched
    assert ledger.changes("a", "updates_reputation") == [(UNKNOWN, FRAUD)] * (not unmatched)


@pytest.mark.parametrize("reports_a_day", [0.25, 1, 5, 100])
def test_few_reports_at_random_are_no_outage_but_their_end_is(reports_a_day):
    gaps_ms = np.random.default_rng(0).exponential(DAY_MS / reports_a_day, 2000)
    rhythm, doubted = OutageDetector(), []
    for now_ms in (at_ms(0) + gaps_ms.cumsum()).astype(int).tolist():
        doubted.append(rhythm.believed_until(now_ms) < now_ms)
        rhythm.hear(now_ms)
    assert not any(doubted[20:])
    assert rhythm.believed_until(2 * now_ms) < now_ms + max(40 * DAY_MS / reports_a_day, DAY_MS)


@pytest.mark.parametrize("year", [1971, 2099])
def test_a_wrongly_dated_payment_moves_no_other(year):
    clean, dirty = Ledger(window="3d"), Ledger(window="3d")
    for ledger in (clean, dirty):
        ledger.pass_time(10)
    dirty.pay(payment("stray", time=f"{year}-01-01T00:00:00Z"))
    for until in (11, 30, 60, 120):
        for ledger in (clean, dirty):
            ledger.pass_time(until)
        for name, slack in (("waiting_payments", 8), ("cached_payments", 64)):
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
    assert ledger.join.status()["cached_payments"] == pytest.approx(72 * 30, abs=64)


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


def test_payments_from_before_a_real_gap_leave_within_a_week_of_it():
    ledger = Ledger(window="20d")
    ledger.pass_time(48)
    ledger.hours = 24 * 100
    ledger.pass_time(24 * 107)
    assert ledger.join.status()["cached_payments"] == pytest.approx(7 * 24 * 30, abs=64)


@pytest.mark.parametrize("disk", ["intact", "stale", "gone"])
def test_after_a_restart_payments_still_mature_and_expire_on_time(disk):
    unbroken, restarted = Ledger(window="2d"), Ledger(window="2d")
    for ledger in (unbroken, restarted):
        ledger.tell(label("other2500", hours=84))
        ledger.pass_time(20)
        ledger.join.committed()
        stale = copy.deepcopy(ledger.store)
        ledger.pass_time(70)
        ledger.join.committed()

    checkpoint = restarted.join.checkpoint()
    restarted.store = {"intact": restarted.store, "stale": stale, "gone": MemoryStore()}[disk]
    restarted.join = join = Join(restarted.settings, restarted.basis, restarted.store)
    start = join.redo_from(checkpoint)
    assert (start == len(restarted.entries)) == (disk == "intact")
    if start < len(restarted.entries):
        join.redo(restarted.entries[start:], range(start, len(restarted.entries)))
    join.resume(checkpoint)

    for ledger in (unbroken, restarted):
        ledger.pass_time(120)
    assert restarted.rows().tobytes() == unbroken.rows().tobytes()
    assert restarted.join.status() == unbroken.join.status()


def test_cached_payments_stay_usable_when_a_signal_is_added(ledger):
    ledger.pay(payment("first"), payment("a"))
    ledger.join.committed()
    scored = ledger.entries[0].codes[1]
    settings = Settings(signals={"numeric": ["risk"]})
    ledger.join = Join(settings, Basis(settings.signals), ledger.store)
    ledger.tell(label("first"), label("a"))
    assert ledger.examples[-1].codes[1].tolist() == [*scored, 0]


class TestGuard:
    @pytest.fixture
    def flooded(self, ledger):
        """Every one of 300 payments is reported, half of them from the lower half of the scores."""
        ledger.pass_time(100)
        ledger.pay(payment("unlabelled", 100))
        ledger.examples.clear()
        self.ids = [f"p{i}" for i in range(300)]
        ledger.pay(*(payment(id, 100) for id in self.ids), ordinary=np.arange(300) % 2, margin=-9)
        return ledger

    def frauds(self, ledger, kind):
        rows = ledger.rows() if ledger.examples else np.zeros(0)
        ours = [row for row in rows if row["payment"]["margin"] == -9 and row[kind]]
        return sum(int(row["now"] == FRAUD) - int(row["was"] == FRAUD) for row in ours)

    @pytest.mark.parametrize("batch", [1, 300])
    def test_a_flood_of_reports_on_ordinary_payments_is_held(self, flooded, batch):
        for start in range(0, 300, batch):
            flooded.tell(*map(label, self.ids[start : start + batch]))
        flooded.pass_time(130)
        assert (
            self.frauds(flooded, "updates_reputation") == self.frauds(flooded, "updates_weights") == 5
        )  # before any doubt
        assert flooded.join.status()["suspect_labels"] >= 295

    @pytest.mark.parametrize(("release", "frauds"), [(True, 300), (False, 5)])
    def test_the_operator_releases_or_discards_them(self, flooded, release, frauds):
        flooded.tell(*map(label, self.ids))
        flooded.write(Suspects(release))
        flooded.pass_time(130, reports=lambda hour: hour > 115)
        assert self.frauds(flooded, "updates_reputation") == self.frauds(flooded, "updates_weights") == frauds
        assert flooded.join.status()["suspect_labels"] == 0

    @pytest.mark.parametrize("batch", [1, 50])
    def test_repeats_of_one_report_are_no_flood(self, flooded, batch):
        for _ in range(50 // batch):
            flooded.tell(*[label(self.ids[1])] * batch)
        assert flooded.counts["labels", "repeated"] == 49

    def test_a_flood_of_reports_on_unusual_payments_is_believed(self, ledger):
        ledger.pass_time(100)
        ids = [f"p{i}" for i in range(300)]
        ledger.pay(*(payment(id, 100) for id in ids), ordinary=np.arange(300) % 10 == 0, margin=-9)
        ledger.tell(*map(label, ids))
        assert self.frauds(ledger, "updates_reputation") == 300

    @pytest.mark.parametrize("idle", [False, True])
    def test_a_few_doubtful_reports_are_only_delayed(self, flooded, idle):
        flooded.tell(*map(label, self.ids[:12]))
        assert self.frauds(flooded, "updates_reputation") == 5
        if idle:
            for flooded.hours in (101, 102):
                flooded.mark()
        else:
            flooded.pass_time(110)
        assert self.frauds(flooded, "updates_reputation") == 12
        assert flooded.join.status()["suspect_labels"] == 0
