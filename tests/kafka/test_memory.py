"""Payees and aggregates across partitions and processes."""

from pehra.stages.fold import Stream
from pehra.units import DAY_MS
from tests.support.audit import audit
from tests.support.chaos import Chaos
from tests.support.trial import AGGREGATES, Trial


def test_three_scorers_that_are_killed_count_each_payment_once_for_a_very_busy_payee(
    broker, prefix, tmp_path
):
    with Trial(
        broker.bootstrap, prefix, tmp_path, payers=3000, hot_share=0.3, aggregates=AGGREGATES
    ) as trial:
        trial.cluster.prepare()
        chaos = Chaos(trial, None, seed=0)
        for _ in range(3):
            chaos.add("score")
        for fault in (chaos.kill, chaos.crash_in_commit):
            for scorer in chaos.members["score"]:
                scorer.ready()
            trial.play(DAY_MS)
            trial.settle(Stream.TRANSACTIONS)
            trial.play(DAY_MS)
            fault("score")
        trial.play(DAY_MS)
        trial.settle(Stream.TRANSACTIONS, Stream.PAYMENTS)
        assert audit(trial, learning=False) == {}
