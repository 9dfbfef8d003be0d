import json
import math
from codecs import BOM_UTF8
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from pehra.errors import PehraError
from pehra.messages.events import FAILED, FRAUD, GOOD, WENT_THROUGH
from pehra.messages.hashing import Hasher, hash_ids
from pehra.messages.incoming import Parser
from pehra.messages.vocabulary import MAX_MESSAGE_BYTES
from pehra.settings import Settings
from tests.support.files import assert_same_payments

TIME_MS = 1_792_442_649_000
PAYMENT = {
    "id": "T1",
    "time": "2026-10-20T02:14:09+05:30",
    "payer": "a@ok",
    "payee": "b@ybl",
    "amount": 49.99,
}
SIGNALS = {"numeric": ["age"], "categorical": ["city"]}
SEEDED = hypothesis_settings(derandomize=True, deadline=None, max_examples=150, database=None)


def message(**changes):
    return json.dumps(PAYMENT | changes).encode()


def parse(*values, **settings):
    return Parser(Settings(**settings)).payments(list(values), list(range(1, len(values) + 1)))


def row(value, **settings):
    payments, rejections = parse(value, **settings)
    assert rejections == []
    return payments.rows[0]


def nested(depth):
    return message()[:-1] + b',"x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def test_a_payment_becomes_one_row():
    payments, _ = parse(message(device="D1", kind="P2M", channel="collect", mcc="0742"))
    address = Hasher(None).address
    assert payments.ids == ["T1"]
    assert (payments.rows["id"] == hash_ids(["T1"])).all()
    hashes = (address("a@ok"), address("b@ybl"), address("d1"))
    names = ["payer", "payee", "device", "time_ms", "arrived_ms", "amount_paise", "mcc", "kind", "channel"]
    assert payments.rows[names][0].tolist() == (*hashes, TIME_MS, 1, 4999, 742, 2, 3)


@pytest.mark.parametrize(
    ("value", "cause", "reason"),
    [
        (None, "tombstone", "tombstone"),
        (b"\0\0\0\0\7" + message(), "schema_registry", "schema-registry prefix"),
        (message(note="x" * MAX_MESSAGE_BYTES), "too_large", "65,536 bytes"),
        (nested(30_000), "too_deep", "1,000"),
        (b"", "not_json", "not JSON"),
        (b'{"payer": "secret\xff"}', "not_json", "UTF-8"),
        (b"[1]", "wrong_type", "one JSON object"),
        (message(id=None), "missing_field", "id is missing"),
        (message(id=1.5), "wrong_type", "id must be"),
        (message(id=True), "wrong_type", "id must be"),
        (message(id="x" * 256), "too_long", "id is longer"),
        (message(payer=" NA "), "missing_field", "payer is missing"),
        (message(payee=["secret"]), "wrong_type", "payee must be"),
        (message(amount=-0.001), "out_of_range", "amount is negative"),
        (message(amount=1e308), "out_of_range", "amount is over"),
        (message(amount="secret"), "wrong_type", "amount must be"),
        (message(amount=True), "wrong_type", "amount must be"),
        (message(time=None), "missing_field", "time is missing"),
        (message(time="2026-11-31T00:00:00"), "bad_value", "time is not"),
        (message(time="0001-01-01T00:00:00"), "out_of_range", "1970"),
        (message(time=17), "bad_value", "unknown unit"),
        (message(currency="usd"), "currency", "input.rates.USD"),
        (message(currency="secret"), "wrong_type", "currency must be"),
        (message(amount="B6C8"), "wrong_type", "input.decimal_scale"),
        (message(time="2026-10-19 14:44:09", tz="CST"), "bad_value", "time is in CST"),
        (message(time="2026-10-19 14:44:09", timezone="secret"), "bad_value", "unknown zone"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_message_is_named_and_spares_its_neighbours(value, cause, reason):
    payments, [rejection] = parse(message(id="A", age=1), value, message(id="B", age=2), signals=SIGNALS)
    assert (rejection.index, rejection.cause) == (1, cause)
    assert reason in rejection.reason
    assert "secret" not in rejection.reason
    assert payments.ids == ["A", "B"]
    assert payments.rows["arrived_ms"].tolist() == [1, 3]
    assert payments.signals["age"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "value",
    [
        nested(500),
        message(device=math.nan, note=math.inf),
        BOM_UTF8 + message(),
        message(currency="inr", timezone="ignored, since the time has its own", op="d"),
        message(payer="  A@OK\t", id=" T1 ", amount="49.99"),
        *(message(device=word) for word in ("", " ", "-", "NA", "null", None)),
        message(kind="p2pm", channel=7, mcc="54x1", outcome="pending"),
        message(kind={}, channel=[], mcc=70_000, outcome={}),
        *(
            message(time=time)
            for time in ("2026-10-20 02:14:09", " 2026-10-19t20:44:09z", TIME_MS, TIME_MS // 1000)
        ),
    ],
    ids=lambda _: "",
)
def test_other_spellings_give_the_same_row(value):
    assert row(value) == row(message())


@pytest.mark.parametrize("copies", [1, 20])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("device", "x" * 256),
        ("device", [1]),
        ("kind", "p2pm"),
        ("outcome", "odd"),
        ("age", "old"),
        ("city", {}),
    ],
)
def test_a_faulty_optional_field_counts_as_missing_and_is_counted(field, value, copies):
    parser, counts = Parser(Settings(signals=SIGNALS)), Counter()
    faulty, rejections = parser.payments([message(**{field: value})] * copies, [0] * copies, counts)
    clean, _ = parser.payments([message()] * copies, [0] * copies)
    assert (rejections, counts) == ([], {("faulty_fields", field): copies})
    assert_same_payments(faulty, clean)


def test_a_rejection_has_the_id_where_it_can_be_read():
    _, rejections = parse(message(id=7, amount=None), message(id=None), b"{")
    assert [rejection.id for rejection in rejections] == ["7", None, None]


@pytest.mark.parametrize("mcc", [5411, 5411.0, " 5411", "5,411", "5.411,00"])
def test_a_merchant_code_survives_a_spreadsheet(mcc):
    assert row(message(mcc=mcc))["mcc"] == 5411


def test_amount_may_be_zero_and_an_id_a_number():
    payments, _ = parse(message(id=123, amount=0))
    assert (payments.ids, payments.rows["amount_paise"][0]) == (["123"], 0)


def test_paise_must_be_whole():
    assert row(message(amount=4999), input={"amount_unit": "paise"})["amount_paise"] == 4999
    assert "fraction" in parse(message(), input={"amount_unit": "paise"})[1][0].reason


@pytest.mark.parametrize("outcome", ["failed", " DECLINED", "Blocked", "stopped"])
def test_an_outcome_marks_a_failed_payment(outcome):
    assert row(message(outcome=outcome))["failed"]


@pytest.mark.parametrize(
    ("time_format", "time", "expected_ms"),
    [
        ("epoch_s", "1792442649.123", TIME_MS + 123),
        ("epoch_ms", TIME_MS, TIME_MS),
        ("%d/%m/%Y %I:%M:%S %p", "20/10/2026 02:14:09 AM", TIME_MS),
        ("%d/%m/%Y", PAYMENT["time"], TIME_MS),
        ("%Y%m%d%H%M%S", 20261020021409, TIME_MS),
        ("%Y-%m-%dT%H:%M:%SZ", "2026-10-19T20:44:09Z", TIME_MS),
        ("step:1h", 3, 1_704_058_200_000),
    ],
)
def test_time_formats(time_format, time, expected_ms):
    assert row(message(time=time), input={"time_format": time_format})["time_ms"] == expected_ms


@pytest.mark.parametrize(("time_format", "time"), [("epoch_s", TIME_MS), ("epoch_ms", TIME_MS // 1000)])
def test_the_wrong_epoch_unit_is_refused(time_format, time):
    assert len(parse(message(time=time), input={"time_format": time_format})[1]) == 1


def test_a_time_with_no_zone_is_in_the_configured_one():
    assert row(message(time="2026-10-19T20:44:09"), timezone="UTC")["time_ms"] == TIME_MS


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        *(
            ({"input": {"time_format": bad}}, "--time-format")
            for bad in ("dd/mm", "step:0s", "%H", "%Y%m%d %Z")
        ),
        ({"input": {"columns": {"VPA": "payer"}}}, "not a field"),
        ({"signals": {"numeric": ["amount"]}}, "another name"),
    ],
)
def test_unusable_settings_are_refused_at_the_start(settings, advice):
    with pytest.raises(PehraError, match=advice):
        Parser(Settings(**settings))


def test_signals_may_be_huge_missing_or_nested():
    values = [
        message(age=1e300, geo={"city": "Pune"}),
        message(age="inf", geo={"city": " pune"}),
        message(geo=3),
    ]
    payments, _ = parse(*values, signals=SIGNALS, input={"columns": {"city": "geo.city"}})
    np.testing.assert_equal(payments.signals["age"], [1e300, math.nan, math.nan])
    pune, again, missing = payments.signals["city"]
    assert pune == again < 2**32
    assert math.isnan(missing)


def test_a_secret_keys_addresses_and_categories_but_not_ids():
    plain, keyed = (parse(message(city="Pune"), signals=SIGNALS, secret=key)[0] for key in (None, "k"))
    assert keyed.rows["payer"][0] == Hasher("k").address("a@ok") != plain.rows["payer"][0]
    assert keyed.signals["city"] != plain.signals["city"]
    assert (keyed.rows["id"] == plain.rows["id"]).all()


def test_the_fingerprint_changes_with_the_key():
    keys = (None, "a", "b", "x" * 100, "x" * 101)
    assert len({Hasher(key).fingerprint for key in keys + keys}) == len(keys)


def test_hashes_never_change_because_stored_state_depends_on_them():
    assert hash_ids(["0"]).tolist() == [[46304912284684238, 6129439481245434393]]
    assert Hasher(None).address("c596") == 4626020457295203805
    assert Hasher("k").address("c596") == 9129250714004047011


@pytest.mark.parametrize(
    ("label", "verdicts"),
    [
        ({"fraud": True}, [FRAUD]),
        ({"fraud": "No"}, [GOOD]),
        ({"fraud": 1, "outcome": "blocked"}, [FRAUD]),
        ({"fraud": False, "outcome": "blocked"}, [GOOD]),
        ({"outcome": "declined"}, [FAILED]),
        ({"outcome": "captured"}, [WENT_THROUGH]),
        ({"outcome": "pending"}, []),
    ],
)
def test_label_verdicts(label, verdicts):
    labels, rejections = Parser(Settings()).labels([json.dumps({"id": "T1"} | label).encode()])
    assert (labels.rows["verdict"].tolist(), rejections) == (verdicts, [])
    assert not labels.rows["time_ms"].any()


def test_a_label_that_says_nothing_is_rejected():
    values = [b'{"id":1}', b'{"id":1,"outcome":"odd"}', b'{"id":1,"fraud":2}', message(fraud=True)]
    labels, rejections = Parser(Settings()).labels(values)
    assert [rejection.cause for rejection in rejections] == ["missing_field", "missing_field", "wrong_type"]
    assert labels.rows["time_ms"].tolist() == [TIME_MS]


ANY_JSON = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.datetimes().map(str))
    | st.sampled_from(["nan", "-inf", "1e999", "²", "٣٣٣٣", "\ud800", "9" * 5000, 10**400]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
ENVELOPE = ["currency", "timezone", "source", "op", "after", "before", "schema", "payload", "__deleted"]
FIELDS = st.sampled_from(
    [*PAYMENT, "device", "kind", "channel", "mcc", "outcome", "fraud", "age", "city", *ENVELOPE]
)
ANY_MESSAGE = st.one_of(
    st.none(),
    st.binary(),
    ANY_JSON.map(lambda value: json.dumps(value).encode()),
    *[st.dictionaries(FIELDS, ANY_JSON, max_size=2).map(lambda changes: message(**changes))] * 3,
)


@pytest.mark.parametrize("time_format", [None, "step:1h", "%d/%m/%Y %z"])
@SEEDED
@given(st.lists(ANY_MESSAGE, max_size=6))
def test_every_message_is_either_read_or_rejected(time_format, values):
    parser = Parser(Settings(signals=SIGNALS, input={"time_format": time_format}))
    payments, rejections = parser.payments(values, [0] * len(values), counts := Counter())
    assert len(payments) + len(rejections) + counts["skipped", "delete"] == len(values)
    # Long enough to be read a column at a time, which must change nothing.
    padded, again = parser.payments([*values, *[message()] * 8], [0] * (len(values) + 8))
    assert_same_payments(padded.take(np.arange(len(padded) - 8)), payments)
    assert again == rejections
    assert (payments.rows["amount_paise"] >= 0).all()
    assert payments.rows["payer"].all()
    assert not np.isinf(payments.signals["age"]).any()
    labels, rejections = parser.labels(values)
    assert len(labels.rows) + len(rejections) <= len(values)
