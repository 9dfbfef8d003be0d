"""Events as other systems lay them out. Each is read alike live and from a file of JSON Lines."""

import json
from collections import Counter

import pytest

from pehra.errors import PehraError
from pehra.messages.events import FRAUD, GOOD
from pehra.messages.incoming import Parser
from pehra.settings import Settings
from pehra.settings.input import LabelTopic
from tests.support.files import assert_same_payments, read

TIME_MS = 1_792_442_649_000
PLAIN = {"id": "7", "time": "2026-10-19T20:44:09Z", "payer": "a@ok", "payee": "b@ybl", "amount": 1234.5}
IN_BASE64 = PLAIN | {"id": 7, "time": TIME_MS * 1000, "amount": "AeI6"}
_DECIMAL = {"field": "amount", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
ROW_SCHEMA = {"type": "struct", "fields": [{"field": "id", "type": "int32"}, _DECIMAL]}
EVENT_SCHEMA = {"type": "struct", "fields": [ROW_SCHEMA | {"field": side} for side in ("before", "after")]}


def parse(documents, **layout):
    values = [document and json.dumps(document).encode() for document in documents]
    parser, counts = Parser(Settings(input=layout)), Counter()
    return *parser.payments(values, [0] * len(values), counts), {why: n for (_, why), n in counts.items()}


def at(time, **more):
    return PLAIN | {"time": time, **more}


def change(op, after):
    return {"op": op, "before": None, "after": after, "source": {"table": "payments"}, "ts_ms": TIME_MS}


def under(prefix):
    return {"columns": {name: f"{prefix}.{name}" for name in PLAIN}}


SAME_PAYMENT = {
    "microseconds": (at(TIME_MS * 10**3), {}),
    "nanoseconds as text": (at(str(TIME_MS * 10**6)), {"time_format": "epoch_ns"}),
    "ZonedDateTime": (at("2026-10-19T22:44:09+02:00[Europe/Paris]"), {}),
    "a region and no offset": (at("2026-10-19T22:44:09[Europe/Paris]"), {}),
    "LocalDateTime as an array": (at([2026, 10, 19, 16, 44, 9, 999]), {"timezone": "America/New_York"}),
    "that array as text": (at("[2026, 10, 20, 2, 14, 9]"), {}),
    "Instant as an object": (at({"epochSecond": TIME_MS // 1000, "nano": 0}), {}),
    "java.util.Date": (at("Tue Oct 20 02:14:09 IST 2026"), {}),
    "a zone's name after it": (at("2026-10-19 20:44:09 UTC"), {}),
    "a zone beside it": (at("2026-10-19 13:44:09", time_zone="PDT"), {"timezone": "Asia/Tokyo"}),
    "an abbreviation that fits": (at("2026-10-20 04:44:09", tz="CST"), {"timezone": "Asia/Shanghai"}),
    "a zone in the user's words": (
        at("2026-10-20 00:44:09", tz="DXB"),
        {"values": {"timezone": {"dxb": "+04"}}},
    ),
    "a zone in the key": (at(None, paidAtUtc="2026-10-19 20:44:09"), {"columns": {"time": "paidAtUtc"}}),
    "an id with a point": (PLAIN | {"id": 7.0}, {}),
    "another currency": (PLAIN | {"amount": 12.345, "currency": "usd"}, {"rates": {"usd": 100}}),
    "a currency in the key": (
        PLAIN | {"amount_eur": 2469},
        {"columns": {"amount": "amount_eur"}, "rates": {"EUR": 0.5}},
    ),
    "an amount with its currency": (
        PLAIN | {"amount": {"value": "617.25", "currency": "GBP"}},
        {"rates": {"GBP": 2}},
    ),
    "the smallest unit of three": (
        PLAIN | {"amount": 1_234_500},
        {"currency": "KWD", "amount_unit": "paise"},
    ),
    "a currency that is turned off": (PLAIN | {"currency": "USD"}, {"columns": {"currency": ""}}),
    "a debit": (PLAIN | {"amount": -1234.5}, {"sign": "negative"}),
    "JSON in text": ({"body": json.dumps(PLAIN)}, under("body")),
    "JSON in text twice": ({"a": json.dumps({"b": json.dumps(PLAIN)})}, under("a.b")),
    "the second of two paths": (
        PLAIN | {"payer": None, "vpa": "a@ok"},
        {"columns": {"payer": "card.id ?? vpa"}},
    ),
    "a change event": (change("c", IN_BASE64), {"decimal_scale": 2}),
    "one with its schema": ({"schema": EVENT_SCHEMA, "payload": change("r", IN_BASE64)}, {}),
    "one that is flattened": ({"schema": ROW_SCHEMA, "payload": IN_BASE64 | {"__deleted": "false"}}, {}),
    "one of variable scale": (change("u", IN_BASE64 | {"amount": {"scale": 2, "value": "AeI6"}}), {}),
    "one mapped from the top": (change("c", PLAIN), under("after") | {"where": "source.table = 'payments'"}),
    "one from an outbox": (change("c", {"payload": json.dumps(PLAIN)}), under("payload")),
    "one from MongoDB": (change("c", json.dumps(PLAIN)), {}),
    "an envelope's keys by chance": (PLAIN | {"op": "pay", "after": {"amount": 1}, "schema": "v2"}, {}),
}


@pytest.mark.parametrize("name", SAME_PAYMENT)
def test_each_layout_gives_the_same_payment(tmp_path, name):
    document, layout = SAME_PAYMENT[name]
    for copies in (1, 9):
        live, rejections, counts = parse([document] * copies, **layout)
        assert (rejections, counts) == ([], {})
        assert_same_payments(live, parse([PLAIN] * copies)[0])
        file = read(tmp_path, (json.dumps(document) + "\n") * copies, "p.jsonl", input=layout)
        assert_same_payments(file.block(0, copies), live)


def test_deletes_and_their_tombstones_are_skipped_and_counted():
    deletes = [change("d", None), change("t", None), PLAIN | {"__deleted": "true"}, None]
    deletes.append({"schema": EVENT_SCHEMA, "payload": {"op": "d", "before": {"id": 7}, "after": None}})
    payments, rejections, counts = parse([change("c", PLAIN), *deletes, PLAIN], decimal_scale=2)
    assert (payments.ids, rejections, counts) == (["7", "7"], [], {"delete": 5})


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("type = 'Paid'", "ac"),
        ("type != 'paid'", "b"),
        ("type IS NULL", "d"),
        ("type IN ('paid', 'refund') AND NOT test = true", "b"),
        ("code = 128 OR amount > 5000", "acd"),
        ("code = '12345678901234567891'", ""),
    ],
)
def test_where_picks_the_payments(where, ids):
    events = [
        PLAIN | {"id": "a", "type": "paid", "test": True, "code": "128"},
        PLAIN | {"id": "b", "type": "refund", "test": False, "code": 12345678901234567890},
        PLAIN | {"id": "c", "type": " PAID", "amount": 9000},
        PLAIN | {"id": "d", "code": 128.0},
    ]
    payments, rejections, counts = parse(events, where=where)
    assert (payments.ids, rejections, counts) == (list(ids), [], {"where": 4 - len(ids)})


def test_a_skipped_event_is_no_dead_letter_and_moves_no_other():
    events = [{"type": "ping"}, {"type": "paid", "outcome": "REVERSAL"}, {"type": "paid"}]
    events += [PLAIN | {"type": "paid", "outcome": word} for word in ("TXN_FAILURE", "txn_success", None)]
    words = {"reversal": "skip", "TXN_FAILURE": "failed", "*": "success"}
    payments, rejections, counts = parse(events, where="type = 'paid'", values={"outcome": words})
    assert ([one.index for one in rejections], counts) == ([2], {"where": 1, "value": 1})
    assert payments.rows[["failed", "went_through"]].tolist() == [
        (True, False),
        (False, True),
        (False, False),
    ]


def test_a_currency_can_still_be_a_signal():
    settings = Settings(signals={"categorical": ["currency"]}, input={"rates": {"USD": 2}})
    values = [json.dumps(PLAIN | {"currency": code}).encode() for code in ("INR", "USD")]
    payments, _ = Parser(settings).payments(values, [0, 0])
    assert payments.rows["amount_paise"].tolist() == [123450, 246900]
    assert len(set(payments.signals["currency"])) == 2


def test_a_label_topic_has_its_own_layout_and_source():
    settings = Settings(input={"label_columns": {"id": "other"}, "values": {"fraud": {"BAD": True}}})
    chargebacks = LabelTopic(topic="chargebacks", all_fraud=True, columns={"id": "txn"}, where="code = 128")
    labels, rejections = Parser(settings, topic=chargebacks).labels(
        [b'{"txn":1,"code":9}', b'{"txn":1,"code":128}'], [4, 5]
    )
    assert (labels.rows[["verdict", "source", "arrived_ms"]].tolist(), rejections) == (
        [(FRAUD, b"chargebacks", 5)],
        [],
    )
    cases = LabelTopic(topic="cases", source="Analyst", timezone="UTC")
    values = [
        b'{"id":1,"fraud":"bad","time":"2026-10-19 20:44:09"}',
        b'{"id":2,"fraud":0,"source":"Bot","time":"?"}',
    ]
    rows = Parser(settings, topic=cases).labels(values)[0].rows
    assert rows[["verdict", "source", "time_ms"]].tolist() == [
        (FRAUD, b"analyst", TIME_MS),
        (GOOD, b"bot", 0),
    ]


@pytest.mark.parametrize(
    ("layout", "advice"),
    [
        (
            {"values": {"fraud": {"BAD": "?"}}},
            r"input.values.fraud maps to '\?', but fraud must be true or false",
        ),
        ({"values": {"status": {"a": "b"}}}, "input.values has 'status', which is not a field"),
        ({"where": "type = "}, "input.where: it is not a SQL condition"),
    ],
)
def test_a_wrong_layout_is_refused_at_the_start(layout, advice):
    with pytest.raises(PehraError, match=advice):
        Parser(Settings(input=layout))
