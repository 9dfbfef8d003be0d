"""Messages through a schema registry, for which a stand-in speaks the REST protocol."""

import json
import ssl
import subprocess
from collections import Counter

import pytest
from confluent_kafka.schema_registry.avro import AvroDeserializer
from hypothesis import given
from hypothesis import strategies as st

from pehra.errors import PehraError
from pehra.kafka.registry import Registry
from pehra.messages.avro_scores import SCHEMA, as_json, encode_avro
from pehra.messages.formats.schema import RegistryDown
from pehra.messages.incoming import Parser
from pehra.messages.outgoing import Reason, ScoreMessage, encode_json
from pehra.settings import Settings
from pehra.settings.schema_registry import SchemaRegistry
from tests.support.files import assert_same_payments
from tests.support.registry import StandInRegistry
from tests.support.serializers import COLUMNS, TIME, Serializers, as_plain

FORMATS = ["avro", "json_schema", "protobuf"]
UNKNOWN_ID = b"\0\0\0\7\7" + b"anything"


@pytest.fixture(scope="module")
def registry():
    with StandInRegistry() as registry:
        yield registry


@pytest.fixture(scope="module")
def write(registry):
    return Serializers(registry.url)


@pytest.fixture(scope="module")
def parser(registry):
    return Parser(Settings(input={"columns": COLUMNS}), Registry(SchemaRegistry(url=registry.url)).find)


@pytest.mark.parametrize("formats", [*([name] for name in FORMATS), FORMATS], ids=" ".join)
def test_each_format_gives_the_payments_that_json_does(parser, write, formats):
    values = [getattr(write, name)("T1") for name in formats] * 9
    expected, _ = parser.payments([json.dumps(as_plain("T1")).encode()] * len(values), [0] * len(values))
    payments, rejections = parser.payments(values, [0] * len(values), counts := Counter())
    assert (rejections, counts) == ([], {})
    assert_same_payments(payments, expected)
    assert (
        payments.rows[["amount_paise", "channel"]][0].tolist() == (4975, 1) and payments.rows["device"].all()
    )


def test_the_currency_of_protobufs_money_is_not_ignored(parser, write):
    assert "is USD" in parser.payments([write.protobuf("T1", "USD")], [0])[1][0].reason


@pytest.mark.parametrize("name", FORMATS)
def test_damaged_bytes_are_read_or_rejected(parser, write, name):
    sound = getattr(write, name)("T1")

    @given(st.integers(5, len(sound)), st.integers(0, 4), st.binary(max_size=6) | st.just(b"\x7b" * 60_000))
    def check(place, cut, junk):
        payments, rejections = parser.payments([sound[:place] + junk + sound[place + cut :], sound], [0, 0])
        assert len(payments) + len(rejections) == 2 and payments.ids[-1] == "T1"

    check()


@pytest.mark.parametrize("status", [401, 404, 429, 500])
def test_only_the_registrys_own_word_makes_an_id_unknown(parser, registry, monkeypatch, status):
    assert "schema 1799, which the registry does not know" in parser.payments([UNKNOWN_ID], [0])[1][0].reason
    monkeypatch.setattr(registry, "outage", status)
    with pytest.raises(RegistryDown, match=str(status)):
        parser.payments([UNKNOWN_ID], [0])


def test_it_signs_in_over_mutual_tls_and_checks_the_certificate(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    with StandInRegistry("asha:hunter2", tls) as registry:
        right = {"url": registry.url, "username": "asha", "password": "hunter2"}
        right |= {"ca_file": certificate, "certificate_file": certificate, "key_file": key}
        assert Registry(SchemaRegistry(**right)).find(1) is None
        for wrong in (
            {"ca_file": None},
            {"password": "hunter3"},
            {"certificate_file": None, "key_file": None},
        ):
            with pytest.raises(RegistryDown) as error:
                Registry(SchemaRegistry(**right | wrong)).find(1)
            assert "hunter" not in str(error.value)
    with pytest.raises(PehraError, match=r"\[schema_registry\]: check the url$"):
        Registry(SchemaRegistry(url="ftp://asha:hunter2@127.0.0.1"))


def test_a_score_in_avro_holds_all_that_one_in_json_does():
    reasons = [Reason("amount", "amount is ₹5", 1.5), Reason("list", "on the deny list", None)]
    score = ScoreMessage(
        "T1", "2026-10-19T20:44:09.120Z", 0.25, "review", reasons, 7, ["night"], explored=True
    )
    assert [field["name"] for field in json.loads(SCHEMA)["fields"]] == list(ScoreMessage.__struct_fields__)
    for one in (score, ScoreMessage("T2", score.time, 0.5, "allow", (), 0)):
        assert as_json(encode_avro(3, one)) == as_json(encode_json(one)) == encode_json(one)


def test_every_format_is_scored_through_an_outage_and_a_change_of_schema(trial, registry, write, monkeypatch):
    trial.settings |= {
        "schema_registry__url": registry.url,
        "schema_registry__scores": "avro",
        "input__columns": json.dumps(COLUMNS),
    }
    scorer = trial.start("score").ready()
    read = AvroDeserializer(write.client)

    def await_scores(*ids):
        scorer.wait_for(lambda: len(trial.records("scores")) >= len(ids), "the scores")
        scores = [read(record.value()) for record in trial.records("scores")]
        assert sorted((score["id"], score["time"]) for score in scores) == [(id_, TIME) for id_ in ids]

    first = [write.avro("A"), UNKNOWN_ID, write.json_schema("B"), write.protobuf("C")]
    trial.send("transactions", first, partition=0)
    await_scores(*"ABC")

    changed, known = [write.avro("E"), write.avro("F", evolved=True), write.avro("G")], write.avro("D")
    monkeypatch.setattr(registry, "outage", 503)
    monkeypatch.setattr(registry, "refused", 0)
    trial.send("transactions", changed[1:], partition=0)
    scorer.wait_for(lambda: registry.refused >= 2, "a second try")
    trial.send("transactions", [known], partition=1)
    await_scores(*"ABCD")
    trial.send("transactions", changed[:1], partition=0)
    registry.outage = None
    await_scores(*"ABCDEFG")

    [letter] = trial.records("pehra.dead-letters")
    assert (letter.value(), dict(letter.headers())["pehra.cause"]) == (UNKNOWN_ID, b"schema_registry")
    assert "Cannot use the schema registry" in scorer.log()
