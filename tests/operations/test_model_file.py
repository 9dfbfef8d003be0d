"""Model files, the version history, and what `pehra model show` says."""

import pickle
import stat

import numpy as np
import pytest
from msgspec import structs
from typer.testing import CliRunner
from xxhash import xxh3_128_digest

from pehra.cli import app
from pehra.errors import PehraError
from pehra.features.scales import Encoder, any_size
from pehra.features.tracker import Page
from pehra.messages.internal import LearnerProgress
from pehra.model.basis import Basis
from pehra.model.file import ModelFile, read_model, write_model
from pehra.model.lessons import lessons
from pehra.model.versions import MAX_VERSIONS, History, Part, Snapshot, split
from pehra.settings import Settings
from pehra.stages.commands import Adopt, Inbox
from pehra.stages.train import Train
from pehra.stages.warm_start_state import deal
from pehra.units import DAY_MS, HOUR_MS

SETTINGS = Settings()
BASIS = Basis(SETTINGS.signals)


def untrained():
    return Train(SETTINGS, BASIS).snapshot()


def test_a_file_reads_back_the_same_and_is_private(history, tmp_path):
    write_model(tmp_path / "copy", read_model(history.file))
    assert (tmp_path / "copy").read_bytes() == history.file.read_bytes()
    assert stat.S_IMODE((tmp_path / "copy").stat().st_mode) == 0o600
    assert [path.name for path in tmp_path.iterdir()] == ["copy"]


def from_a_newer_release(data):
    body = b"\x7f" + data[29:]
    return data[:12] + xxh3_128_digest(body) + body


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda data: b"", "not a Pehra model"),
        (lambda data: pickle.dumps({"weights": [1]}), "not a Pehra model"),
        (lambda data: data[:-1], "damaged or cut short"),
        (lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:], "damaged or cut short"),
        (from_a_newer_release, "newer Pehra"),
    ],
)
def test_a_spoilt_file_is_refused_with_its_cause(tmp_path, spoil, complaint):
    path = tmp_path / "model"
    write_model(path, ModelFile.of(SETTINGS, untrained()))
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(PehraError, match=complaint):
        read_model(path)


@pytest.mark.parametrize(
    ("other", "complaint"), [({"secret": "s"}, "secret"), ({"timezone": "UTC"}, "in UTC")]
)
def test_a_model_fits_only_its_own_secret_and_time_zone(other, complaint):
    model = ModelFile.of(SETTINGS, untrained())
    model.check_fits(SETTINGS)
    with pytest.raises(PehraError, match=complaint):
        model.check_fits(Settings(**other))


def test_a_backlog_of_replayed_payments_need_not_wait_for_the_learner(history):
    state = read_model(history.file).warm_start
    told = [send.message for send in deal(state, Settings(), 0) if send.key == "progress"]
    assert told == [LearnerProgress(state.until_ms)]


def test_each_profile_is_dealt_to_the_partition_that_remembers_its_payer_or_payee(history):
    state = read_model(history.file).warm_start
    pages = [
        send for send in deal(state, Settings(kafka={"partitions": 3}), 0) if isinstance(send.message, Page)
    ]
    assert all((send.message.rows["key"] % 3 == send.partition).all() for send in pages)
    payers, payees = (
        sum(len(s.message.rows) for s in pages if s.message.table == t) for t in ("payer", "payee")
    )
    assert payers == state.payers > 3000
    assert payees == sum(len(page.rows) for page in state.pages) > 1000


def test_the_history_is_bounded_and_reaches_back_weeks():
    history, snapshot, stored = History(), untrained(), set()
    for hour in range(60 * 24):
        for key, part in history.keep(hour, snapshot, hour * HOUR_MS, "").items():
            (stored.add if part else stored.remove)(key)
    ages_ms = np.array([hour * HOUR_MS - version.written_ms for version in history.versions])
    assert len(stored) == len(ages_ms) == MAX_VERSIONS
    assert ages_ms[0] >= 28 * DAY_MS
    assert (ages_ms < DAY_MS).sum() >= 8
    assert ((ages_ms > DAY_MS) & (ages_ms < 7 * DAY_MS)).sum() >= 4


def test_a_large_snapshot_is_adopted_only_when_whole():
    small = untrained()
    large, inbox = Snapshot(small.learner, np.zeros(20_000, small.reputations.dtype)), Inbox()
    parts = split(large, "large")
    left_by_compaction, cut_short = Part("older", 7, 8, b"x"), parts[:2]
    for offset, part in enumerate([left_by_compaction, *cut_short, *parts]):
        assert inbox.since(0) == []
        inbox.receive(offset, part)
    [(_, command)] = inbox.since(0)
    assert isinstance(command, Adopt)
    assert len(command.snapshot.reputations) == 20_000


def test_a_lesson_gives_the_odds_against_a_typical_payment():
    state = untrained().learner
    known, new = BASIS.terms["start"][list(BASIS.layout).index("new_device/2") - 1] + np.arange(2)
    state.exposure[[0, known, new]] = 1000, 900, 100
    state.weights[:, new] = 2
    riskiest, safest = lessons(BASIS, state)
    assert riskiest == ("device is new to this payer", pytest.approx(np.exp(1.8)), 0.1)
    assert safest == ("device is known", pytest.approx(np.exp(-0.2)), 0.9)


@pytest.mark.parametrize(("usual", "risky"), [(690, 620), (0, 3), (-0.5, -0.7)])
def test_a_lesson_on_a_signal_names_values_that_payments_had(usual, risky):
    settings = Settings(signals={"numeric": ["bureau"]})
    basis = Basis(settings.signals)
    codes = np.zeros((2, len(basis.names)), np.uint16)
    codes[:, -1:] = Encoder([any_size()]).encode(np.array([[usual], [risky]], float))
    inputs, state = basis.matrix(codes).toarray(), Train(settings, basis).snapshot().learner
    state.exposure[:] = np.array([990, 10]) @ inputs
    state.weights[:] = inputs[1] - inputs[0]
    named = [float(lesson.words.removeprefix("bureau is ")) for lesson in lessons(basis, state)]
    assert named == pytest.approx([risky, usual], rel=0.025)


def test_show_reads_a_file_without_kafka(history):
    shown = CliRunner().invoke(app, ["model", "show", str(history.file)]).stdout
    assert "payer profiles" in shown
    assert "paid at 0" in shown.partition("Fraud is rarer")[0]  # the ring's nights


def test_show_speaks_in_the_models_currency(history, tmp_path):
    write_model(tmp_path / "usd", structs.replace(read_model(history.file), currency="USD"))
    shown = CliRunner().invoke(app, ["model", "show", str(tmp_path / "usd")]).stdout
    assert "amount is $" in shown
    assert "₹" not in shown


def test_show_tells_the_time_in_the_models_zone(tmp_path):
    snapshot = untrained()
    snapshot.learner.tally.hour, snapshot.learner.tally.frauds = 24, 1
    write_model(tmp_path / "lima", ModelFile.of(Settings(timezone="America/Lima"), snapshot))
    shown = CliRunner().invoke(app, ["model", "show", str(tmp_path / "lima")]).stdout
    assert "1 fraud and about 0 good payments, up to 1970-01-01 19:00. Times are in America/Lima." in shown


@pytest.mark.parametrize(
    ("run", "knot", "words"),
    [
        ("payee_payments/8", 1, "payment number 4 to this payee"),
        ("payee_usual_amount/12", 7, "this payee is usually paid ₹6,600"),
        ("new_payee/8", 7, "payee is known to this payer"),
    ],
)
def test_a_lesson_names_a_value_that_a_payment_could_have_in_round_numbers(run, knot, words):
    state = untrained().learner
    state.exposure[[0, BASIS.terms["start"][list(BASIS.layout).index(run) - 1] + knot]] = 100
    assert [lesson.words for lesson in lessons(BASIS, state)] == [words]
