"""The examples in config/gateways, read live and from their files."""

from collections import Counter
from pathlib import Path

import pytest

from pehra.messages.events import FRAUD
from pehra.messages.hashing import hash_ids
from pehra.messages.incoming import Parser
from pehra.replay.files import read_labels, read_payments
from pehra.settings import load_settings
from tests.support.files import assert_same_payments

GATEWAYS = Path(__file__).parents[2] / "config" / "gateways"


@pytest.mark.parametrize(
    ("name", "paise", "failed", "frauds", "skipped"),
    [
        (
            "razorpay",
            [2000, 64950, 118000, 118000, 4999900, 3000],
            [2],
            {"pay_Sample00000005": b"fraud", "pay_Sample00000002": b"chargeback"},
            {"where": 4},
        ),
        (
            "stripe",
            [2500, 1100, 20100, 900],
            [1],
            {"ch_Sample3": b"fraud_warning", "ch_Sample1": b"chargeback"},
            {"where": 2},
        ),
        ("debezium", [2000, 1234550, 1234550], [], {"102": b""}, {"delete": 1, "value": 1}),
    ],
)
def test_an_example_reads_its_samples_with_no_dead_letter(name, paise, failed, frauds, skipped):
    settings, counts = load_settings(GATEWAYS / f"{name}.toml"), Counter()
    payments, labels = GATEWAYS / f"{name}-payments.jsonl", GATEWAYS / f"{name}-labels.jsonl"
    lines = payments.read_bytes().splitlines()
    live, rejections = Parser(settings).payments(lines, [0] * len(lines), counts)
    reports, more_rejections = Parser(settings).labels(labels.read_bytes().splitlines(), (), counts)

    assert (rejections, more_rejections) == ([], [])
    assert counts == {("skipped", why): count for why, count in skipped.items()}
    assert live.rows["amount_paise"].tolist() == paise
    assert live.rows["failed"].nonzero()[0].tolist() == failed
    assert reports.rows["id"].tolist() == hash_ids(frauds).tolist()
    assert reports.rows[["verdict", "source"]].tolist() == [(FRAUD, source) for source in frauds.values()]
    assert_same_payments(read_payments(payments, settings).block(0, 99), live)
    assert (read_labels(labels, settings).rows == reports.rows).all()
