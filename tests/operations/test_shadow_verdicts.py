"""What `pehra compare` takes as the truth, on more payments than it keeps."""

import numpy as np
import pytest

from pehra.messages.events import FRAUD, GOOD, UNKNOWN
from pehra.messages.internal import EXAMPLE, Examples
from pehra.service import shadow


def test_every_fraud_is_kept_a_sample_stands_for_the_good_and_the_latest_verdict_counts(monkeypatch):
    silent = np.zeros(40_000, EXAMPLE)
    silent["payment"]["id"] = np.random.default_rng(0).integers(1, 2**63, (len(silent), 2))
    silent["was"], silent["now"], silent["updates_weights"] = UNKNOWN, GOOD, True
    reports, reversals = silent[:300].copy(), silent[:100].copy()
    reports["was"], reports["now"], reversals["was"] = GOOD, FRAUD, FRAUD
    log = [Examples(rows, (), np.zeros((0, 0))) for rows in (*np.split(silent, 40), reports, reversals)]
    monkeypatch.setattr(shadow, "_messages", lambda *_: log)
    monkeypatch.setattr(shadow, "MOST_GOOD", 6000)

    kept, each_good_for = shadow._verdicts(None, 0)
    frauds, goods = (kept["payment"]["id"][kept["now"] == verdict, 0] for verdict in (FRAUD, GOOD))
    assert set(frauds) == set(reports["payment"]["id"][100:, 0])
    assert len(goods) <= 6000
    assert len(goods) * each_good_for == pytest.approx(39_800, rel=0.05)
