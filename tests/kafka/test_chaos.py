"""The short form of `make chaos`: on one broker."""

import signal

import pytest

from tests.support.chaos import Chaos
from tests.support.trial import Trial

FAULTS = [
    ("add", "score"),
    ("freeze_in_commit", "learn"),
    ("kill", "score"),
    ("delete_cache", "learn"),
    ("kill_broker", None),
    ("freeze_in_commit", "score"),
    ("remove", "learn"),
]


@pytest.mark.timeout(900)
def test_each_payment_is_scored_and_learnt_once_through_chaos(new_broker, tmp_path):
    with new_broker() as broker, Trial(broker.bootstrap, "", tmp_path, payers=2000, hot_share=0.3) as trial:
        chaos = Chaos(trial, broker, seed=1)
        assert chaos.run(50_000, FAULTS) == {}

        # However many rebalances there were, each partition's series are shown by one process only.
        def series():
            return sum(p.get("/metrics")[1].count("\npehra_lag_offsets{") for p in chaos.members["score"])

        chaos.members["score"][0].wait_for(lambda: series() == 16, "one series for each partition")

        trial.play(3_600_000)
        broker.kill()
        survivors = [*chaos.members["score"], *chaos.members["learn"]]
        for process in survivors:
            process.popen.send_signal(signal.SIGTERM)
        assert [process.popen.wait(40) for process in survivors] == [0] * len(survivors)
