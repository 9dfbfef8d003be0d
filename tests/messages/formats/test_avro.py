"""Pehra's Avro reader, judged by fastavro."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import fastavro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pehra.messages.formats import Decoder
from pehra.messages.formats.schema import Schema

PREFIX = b"\0\0\0\0\1"
LONGS = st.integers(-(2**63), 2**63 - 1)


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def encoded(schema, value):
    fastavro.schemaless_writer(out := io.BytesIO(), schema, value)
    return PREFIX + out.getvalue()


def decoder(schema, *paths, **references):
    found = Schema("AVRO", json.dumps(schema), {name: json.dumps(text) for name, text in references.items()})
    return Decoder([tuple(path.split(".")) for path in paths], lambda _: found)


def logical(kind, meaning, **more):
    return {"type": kind, "logicalType": meaning, **more}


CHAIN = record("Link", note="string", next=["null", "Link"])
WIDE = record(
    "Wide",
    skipped={"type": "array", "items": {"type": "map", "values": ["null", CHAIN, "double"]}},
    text=["null", "string", "long"],
    flag="boolean",
    pad={"type": "fixed", "name": "Pad", "size": 3},
    inner=["null", record("Inner", ratio="double", rough="float", blob="bytes", chain="Link")],
    colour={"type": "enum", "name": "Colour", "symbols": ["RED", "GREEN"]},
    tags={"type": "map", "values": ["null", "string", "int"]},
    last="long",
)
PATHS = ["text", "flag", "inner.ratio", "inner.chain.next.note", "colour", "tags.a", "last", "absent"]
READER = decoder(WIDE, *PATHS)
CHAINS = st.recursive(
    st.builds(dict, note=st.text(), next=st.none()),
    lambda inner: st.builds(dict, note=st.text(), next=inner),
    max_leaves=3,
)
WIDE_VALUES = st.builds(
    dict,
    skipped=st.lists(st.dictionaries(st.text(), st.none() | CHAINS | st.floats(), max_size=2), max_size=2),
    text=st.none() | st.text() | LONGS,
    flag=st.booleans(),
    pad=st.binary(min_size=3, max_size=3),
    inner=st.none()
    | st.builds(
        dict, ratio=st.floats(allow_nan=False), rough=st.floats(width=32), blob=st.binary(), chain=CHAINS
    ),
    colour=st.sampled_from(["RED", "GREEN"]),
    tags=st.dictionaries(st.sampled_from("abc"), st.none() | st.text() | st.integers(-9, 9)),
    last=LONGS,
)


def at(value, path):
    for key in path.split("."):
        value = (value or {}).get(key)
    return value


@settings(max_examples=60)
@given(st.lists(WIDE_VALUES, max_size=4))
def test_the_wanted_values_are_those_that_were_written(values):
    messages = READER.decode([encoded(WIDE, value) for value in values])
    assert messages.faults == {}
    for path in PATHS:
        assert list(messages.at(tuple(path.split(".")))) == [at(value, path) for value in values]


@settings(max_examples=150)
@given(WIDE_VALUES, st.integers(5, 60), st.integers(0, 3), st.binary(max_size=12))
def test_a_damaged_message_is_refused_or_read_as_fastavro_does_and_spares_the_next(value, place, cut, junk):
    sound = encoded(WIDE, value)
    damaged = sound[:place] + junk + sound[place + cut :]
    messages = READER.decode([damaged, sound])
    assert messages.faults.keys() <= {0} and messages.at(("last",))[1] == value["last"]
    if not messages.faults:
        body = io.BytesIO(damaged[5:])
        theirs = fastavro.schemaless_reader(body, WIDE, None, handle_unicode_errors="replace")
        assert (messages.at(("last",))[0], body.read()) == (theirs["last"], b"")


INSTANT = datetime(2026, 10, 19, 20, 44, 9, 123000, UTC)


@pytest.mark.parametrize(
    ("kind", "written", "read"),
    [
        (logical("long", "timestamp-millis"), INSTANT, INSTANT),
        (logical("long", "timestamp-micros"), INSTANT, INSTANT),
        (logical("long", "timestamp-nanos"), 1_792_442_649_123_000_000, INSTANT),
        (
            logical("long", "local-timestamp-micros"),
            INSTANT.replace(tzinfo=None),
            INSTANT.replace(tzinfo=None),
        ),
        (logical("int", "date"), date(2026, 10, 19), datetime(2026, 10, 19)),
        (logical("bytes", "decimal", precision=12, scale=2), Decimal("4999.25"), 4999.25),
        (logical("bytes", "decimal", precision=19), Decimal(2**62 + 1), 2**62 + 1),
        (logical("fixed", "decimal", name="D", size=16, precision=38, scale=4), Decimal("-0.0150"), -0.015),
        (logical("fixed", "uuid", name="U", size=16), UUID(int=7).bytes, str(UUID(int=7))),
        (logical("string", "uuid"), UUID(int=7), str(UUID(int=7))),
        (logical("long", "unheard-of"), 5, 5),
        (
            record("Scaled", scale="int", value="bytes"),
            {"scale": 2, "value": b"\7"},
            {"scale": 2, "value": b"\7"},
        ),
    ],
)
def test_logical_types(kind, written, read):
    schema = record("R", x=["null", kind])
    assert list(decoder(schema, "x").decode([encoded(schema, {"x": written})]).at(("x",))) == [read]


def test_a_renamed_field_is_found_by_its_alias_and_a_type_in_another_schema():
    party = record("bank.Party", vpa="string")
    schema = {
        "type": "record",
        "name": "R",
        "fields": [{"name": "sender", "aliases": ["payer"], "type": "bank.Party"}],
    }
    assert decoder(schema, "payer.vpa", party=party).decode([PREFIX + b"\2a"]).at(("payer", "vpa")) == ["a"]


def test_blocks_that_state_their_size_are_read():
    schema = record("R", tags={"type": "map", "values": "int"})
    message = PREFIX + b"\1\6\2a\2" + b"\2\2b\4" + b"\0"
    assert decoder(schema, "tags.b").decode([message]).at(("tags", "b")) == [2]


@pytest.mark.parametrize(
    ("schema", "body"),
    [
        (record("R", x={"type": "array", "items": "null"}), b"\xfe" + b"\xff" * 8 + b"\0\0"),
        (record("R", x="string"), b"\xfe\xff\xff\xff\x7f"),
        (record("R", x=CHAIN), b"\0\2" * 30_000 + b"\0\0"),
        (record("R", x=logical("long", "timestamp-millis")), b"\xfe" + b"\xff" * 8 + b"\0"),
        ({"type": "record", "name": "R"}, b"\2"),
        (record("R", x="Undefined"), b""),
        ("string", b"\2a"),
    ],
    ids=["endless list", "endless text", "deep", "far time", "surplus", "bad schema", "no record"],
)
def test_a_hostile_message_or_schema_is_refused(schema, body):
    [fault] = decoder(schema, "x").decode([PREFIX + body]).faults.values()
    assert fault.error.cause == "schema_registry"
