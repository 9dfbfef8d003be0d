import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pehra.features.aggregates.tracker import Windows
from pehra.messages.events import KINDS, PAYMENT, Payments
from pehra.settings import Settings
from pehra.settings.aggregates import Aggregate
from pehra.settings.operations import MAX, OPERATIONS, SUM, Operation
from pehra.units import HOUR_MS, MINUTE_MS
from tests.support.brute_force import brute_force
from tests.support.events import START_MS

OPS = {"count": None, "sum": "amount", "max": "amount", "distinct": "payer"}
EACH_OP = pytest.mark.parametrize("op", OPS)


def declared(op, by="payee", window="1h", **more):
    return Aggregate(**{"name": "it", "by": by, "op": op, "of": OPS[op], "window": window} | more)


def traffic(rng, times_ms, payers, payees=1):
    rows = np.zeros(len(times_ms), PAYMENT)
    rows["time_ms"] = START_MS + times_ms
    for field, count in {"payer": payers, "payee": payees, "device": 3}.items():
        rows[field] = rng.choice(rng.integers(1, 2**63, count), len(rows))
    rows["amount_paise"] = rng.lognormal(9, 2, len(rows))
    return rows


def observe(windows, rows, cuts=()):
    blocks = (Payments(block, [""] * len(block), {}) for block in np.split(rows, cuts))
    return np.concatenate([windows.observe(block) for block in blocks])


def reloaded(windows, aggregate):
    copy = Windows(aggregate, Settings())
    copy.load(windows.page(0, windows.table.occupied()))
    return copy


@EACH_OP
@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    by=st.sampled_from(["payer", "payee", "device"]),
    gap_minutes=st.sampled_from([0.1, 2, 30]),
    late_minutes=st.sampled_from([0, 5, 600]),
    cuts=st.lists(st.integers(0, 600), max_size=5).map(sorted),
)
def test_an_aggregate_equals_brute_force_for_any_order_batching_and_restore(
    op, seed, by, gap_minutes, late_minutes, cuts
):
    rng, aggregate = np.random.default_rng(seed), declared(op, by, where="kind = 'P2P'")
    minutes = np.arange(600) * gap_minutes - rng.uniform(0, late_minutes, 600)
    rows = traffic(rng, minutes.round() * MINUTE_MS, payers=40, payees=2)  # many fall on a window's edge
    rows["kind"], rows["repeat"] = rng.choice([0, 1, 1, 1, 2], 600), rng.random(600) < 0.05
    rows["device"][::7] = rows["amount_paise"][::11] = 0
    windows, found = Windows(aggregate, Settings()), []
    for block in np.split(rows, cuts):
        found.append(observe(windows, block))
        windows = reloaded(windows, aggregate) if len(block) % 2 else windows
    expected = brute_force(aggregate, rows, counted=rows["kind"] == KINDS.index("p2p") + 1)
    np.testing.assert_array_equal(np.concatenate(found), expected)


@EACH_OP
def test_a_very_busy_key_is_within_2_percent_in_bounded_memory_and_exact_once_it_calms_down(op):
    rng, aggregate, busy = np.random.default_rng(1), declared(op), 600_000
    burst_ms = np.sort(rng.integers(0, 2 * HOUR_MS, busy)) - rng.integers(0, 5000, busy)
    rows = traffic(rng, np.append(burst_ms, 2 * HOUR_MS + np.arange(1, 300) * 20_000), payers=400_000)
    if op == "max":  # falling amounts, each of which is the maximum in its turn
        rows["amount_paise"] = np.geomspace(1e11, 100, len(rows))
    windows = Windows(aggregate, Settings())
    found = observe(windows, rows[:busy], range(50_000, busy, 50_000))
    assert len(windows.page(0, np.arange(1)).entries) < (150_000 if op == "distinct" else 8192)

    found = np.append(found, observe(reloaded(windows, aggregate), rows[busy:]))
    np.testing.assert_array_equal(found, observe(Windows(aggregate, Settings()), rows))
    at = np.r_[1000:busy:30_000, busy : len(rows) : 15]
    expected = brute_force(aggregate, rows, at=at)
    assert found[at] == pytest.approx(expected, rel=0.02)
    assert found[at][-5:].tolist() == expected[-5:].tolist()


def test_a_payment_with_no_device_adds_no_distinct_device():
    rows = traffic(np.random.default_rng(0), np.arange(4), payers=1)
    rows["device"] = np.array([0, 1, 0, 2]) << 40
    assert observe(Windows(declared("distinct", of="device"), Settings()), rows).tolist() == [0, 1, 1, 2]


def test_a_new_operation_of_a_field_leaves_out_the_payments_that_lack_it(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "present", Operation("How many", "any field", SUM, value=lambda _: 1))
    rows = traffic(np.random.default_rng(0), np.arange(4), payers=1)
    rows["device"] = np.array([0, 1, 0, 1]) << 40
    aggregate = Aggregate(name="it", by="payee", op="present", of="device", window="1h")
    assert observe(Windows(aggregate, Settings()), rows).tolist() == [0, 1, 1, 2]


def test_the_manuals_example_of_a_new_operation_needs_only_its_entry(monkeypatch):
    least = Operation(
        "The least", "amount", MAX, value=lambda paise: -paise, result=lambda paise: -paise / 100
    )
    monkeypatch.setitem(OPERATIONS, "min", least)
    rows = traffic(np.random.default_rng(0), np.arange(40_000) * 200, payers=1)
    rows["amount_paise"] = np.arange(len(rows))  # rising, so the oldest payment in the hour is the least
    aggregate = Aggregate(name="it", by="payee", op="min", of="amount", window="1h")
    expected = (rows["amount_paise"] - (HOUR_MS // 200 - 1)).clip(0) / 100
    assert observe(Windows(aggregate, Settings()), rows) == pytest.approx(expected, rel=0.02, abs=0.01)
