"""The commit protocol, broken off at each of its steps."""

import signal

import pytest

from pehra.messages import wire
from pehra.messages.events import Payments
from pehra.stages.fold import Stream
from pehra.units import DAY_MS
from tests.support.audit import audit
from tests.support.chaos import Chaos
from tests.support.faulty import RELAY_STEPS, STEPS


@pytest.mark.timeout(600)
def test_a_crash_at_each_step_of_a_commit_loses_and_doubles_nothing(trial):
    chaos = Chaos(trial, None, seed=0)
    chaos.begin()
    trial.play(2 * DAY_MS)
    for step in STEPS:
        chaos.crash_in_commit("learn", step)
        chaos.crash_in_commit("score", step)
    for step in RELAY_STEPS:
        chaos.crash_in_commit("score", step)
    trial.close_books()
    assert audit(trial) == {}
    for hop in (Stream.BY_PAYEE, Stream.PAYMENTS):
        rows = sum(len(wire.decode(value, Payments)) for value in trial.committed(hop))
        assert rows > len(trial.payments), "no row was sent twice, so nothing was proved of resends"


def test_without_transactions_the_same_crash_is_found_to_double_work(trial):
    trial.switches["TEST_TRANSACTIONS"] = "off"
    chaos = Chaos(trial, None, seed=0)
    chaos.begin()
    trial.play(2 * DAY_MS)
    chaos.crash_in_commit("learn", "half_written")
    chaos.crash_in_commit("score", "half_written")
    trial.close_books()
    faults = audit(trial)
    assert "scores doubled" in faults
    assert faults.keys() & {"payments not taught once", "reports not told once"}


def test_sigterm_in_a_backlog_commits_the_batch_in_hand(trial):
    trial.cluster.prepare()
    trial.play(DAY_MS)
    scorer = trial.start_faulty("score")
    trial.strike([scorer], "SIGTERM", "half_written", meanwhile=lambda: trial.play(DAY_MS // 24))
    assert scorer.popen.wait(60) == 0
    assert trial.scores()

    trial.start("score")
    trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
    assert audit(trial, learning=False) == {}


def test_a_scorer_expelled_in_the_middle_of_a_rebalance_does_not_go_on_from_stale_state(trial):
    """It gets the same partitions back, but a rival has committed to them meanwhile."""
    sleeper = trial.start_faulty("score").ready()
    (trial.folder / "stall").touch()
    sleeper.wait_for(lambda: not (trial.folder / "stall").exists(), "the stall")
    rival = trial.start_faulty("score")
    rival.wait_for(lambda: len(trial.cluster.members("score")) == 2, "the rebalance to begin")
    sleeper.popen.send_signal(signal.SIGSTOP)
    trial.play(DAY_MS)
    trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
    assert rival.stop() == 0

    sleeper.popen.send_signal(signal.SIGCONT)
    trial.play(DAY_MS)
    trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
    assert audit(trial, learning=False) == {}
