"""Declared aggregates, from the settings to the model and to `--inputs`."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from pehra.errors import PehraError
from pehra.replay import inputs
from pehra.replay.pipeline import Pipeline
from pehra.settings import load_settings
from pehra.units import DAY_MS, HOUR_MS
from tests.support.backtests import backtest, replay
from tests.support.events import START_MS

PAYERS_ON_DEVICE = {"name": "sharers", "by": "device", "op": "distinct", "of": "payer", "window": "1d"}


def device_farms(days=12, daily=1500):
    """Each farm is one phone that pays from twelve stolen accounts. Honest payers change phones as often."""
    rng, count = np.random.default_rng(0), days * daily
    times_ms, payers = rng.integers(0, days * DAY_MS, count), rng.integers(0, 3000, count)
    devices = np.where(rng.random(count) < 0.2, 10_000 + np.arange(count), payers)
    fraud = np.arange(count) < 12 * 4 * days
    farms = np.arange(fraud.sum()) // 12
    times_ms[fraud], devices[fraud] = times_ms[farms * 12] + rng.integers(0, HOUR_MS, len(farms)), -1 - farms
    columns = {
        "id": np.arange(count),
        "payer": payers,
        "payee": rng.integers(0, 500, count),
        "device": devices,
    }
    payments = pl.DataFrame(columns).select(pl.format("x{}", name).alias(name) for name in columns)
    payments = payments.with_columns(
        time_ms=START_MS + times_ms, amount_paise=rng.integers(100, 500_000, count), fraud=fraud
    ).sort("time_ms")
    return payments, payments.filter("fraud").select("id", "fraud", pl.col("time_ms") + 6 * HOUR_MS)


def test_an_aggregate_teaches_the_model_a_pattern_that_the_built_in_features_miss():
    payments, labels = device_farms()
    later = slice(len(payments) // 2, None)
    without, declared = (
        average_precision_score(payments["fraud"][later], backtest(payments, labels, **more).scores[later])
        for more in ({}, {"aggregates": [PAYERS_ON_DEVICE]})
    )
    print(f"Average precision: {without:.2f} without the aggregate, {declared:.2f} with it")
    assert without < 0.4 < 0.8 < declared


def test_inputs_has_each_feature_and_aggregate_unrounded_and_in_rupees(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_CHUNK_ROWS", 1)
    (tmp_path / "payments.csv").write_text(
        "id,time,payer,payee,amount,kind,mcc\n"
        "=T1,2026-10-20T10:30:00Z,a@bank,shop@bank,12345678901,P2M,5411\n"
        "T2,2026-10-20T11:29:59Z,b@bank,shop@bank,5,,\n"
        "T2,2026-10-20T11:29:59Z,b@bank,shop@bank,5,,\n"
        "T3,2026-10-20T11:30:00Z,c@bank,shop@bank,10,,\n"
    )
    taken = {"name": "taken", "by": "payee", "op": "sum", "of": "amount", "window": "1h"}
    settings = {
        "PEHRA_AGGREGATES": json.dumps([taken, PAYERS_ON_DEVICE]),
        "PEHRA_INPUT__AMOUNT_UNIT": "paise",
    }
    assert replay(tmp_path / "payments.csv", "--inputs", tmp_path / "inputs.csv", **settings).exit_code == 0
    written = pl.read_csv(tmp_path / "inputs.csv")
    assert written.columns == ["id", *Pipeline(load_settings()).basis.names, "taken", "sharers"]
    assert written.select("id", "amount", "kind", "channel", "mcc", "taken", "sharers").rows() == [
        ("'=T1", 123456789.01, "p2m", None, 5411, 123456789.01, None),
        ("T2", 0.05, None, None, None, 123456789.06, None),
        ("T3", 0.1, None, None, None, 0.15, None),
    ]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ([{"of": "payr"}], "sharers: 'payr' is not a field or a signal. Did you mean payer"),
        ([{"where": "score > 0.5"}], "sharers.*'score' is not a known name"),
        ([{"where": "amount > avg(amount)"}], "Aggregate sharers"),
        ([{"name": "amount"}], "amount: a field, signal or feature has that name"),
        ([{"op": "count"}], "sharers counts payments, so it takes no `of`"),
        ([{"op": "sum"}], 'sharers needs of = "amount"'),
        ([{"of": None}], "sharers needs `of`"),
        ([{"window": "400d"}], "sharers has a window of over 366 days"),
        ([{"by": "mcc"}], "by: Input should be 'payer', 'payee' or 'device'"),
        ([{}, {}], "2 aggregates are named 'sharers'"),
        ([{"name": f"a{n}"} for n in range(33)], "the limit is 32"),
    ],
)
def test_a_faulty_declaration_is_refused_at_load(changes, complaint):
    with pytest.raises(PehraError, match=complaint):
        Pipeline(load_settings(options={"aggregates": [PAYERS_ON_DEVICE | change for change in changes]}))
