"""A backtest must see the very blocks that the live consumers would."""

import json
import random
from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest

from pehra.messages.incoming import Parser
from pehra.replay.files import payments_from_frame
from pehra.settings import Settings
from tests.support.files import as_csv, assert_clean, assert_same_payments, read


def varied_payment(number, pick):
    moment = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=number, seconds=pick(range(10**6)) / 997)
    zone = pick([UTC, timezone(timedelta(hours=5.5)), timezone(timedelta(hours=-3))])
    written = [
        moment.astimezone(zone).isoformat(),
        moment.replace(tzinfo=None).isoformat(" ", "milliseconds"),
    ]
    return {
        "id": pick([number, f" T{number}", f"00{number}"]),
        "time": pick(
            [*written * 4, moment.isoformat("T", "seconds"), moment.timestamp(), "2026-02-30", None]
        ),
        "payer": pick(["a@ok", " A@OK ", 9000000001, "É@ok", "b@ok", "NA"]),
        "payee": f"shop{number % 7}@ybl",
        "amount": pick([pick(range(10**7)) / 100, pick(range(10**7)) / 1000, 0.125, 0, "15", 7, 1e9, -1]),
        "currency": pick([None] * 6 + ["INR", "usd", "EUR"]),
        "timezone": pick([None, None, "UTC", "America/New_York", "+02:00", "CEST", "CST"]),
        "device": pick(["d1", "-", None, "", 5]),
        "kind": pick(["p2p", "P2M", "odd", None]),
        "channel": pick(["qr", "collect", 3]),
        "mcc": pick([5411, "0742", 5411.0, "x", None]),
        "outcome": pick(["failed", "success", None]),
        "age": pick([1e300, -2.5, 1e-300, 7, None, "NA", True]),
        "city": pick(["Pune", " pune", 411001, 411001.0, None, False]),
    }


@pytest.mark.parametrize("name", ["p.jsonl", "p.csv"])
@pytest.mark.parametrize("seed", range(3))
def test_varied_payments_are_read_and_rejected_alike(tmp_path, name, seed):
    pick = random.Random(seed).choice
    documents = [varied_payment(number, pick) for number in range(400)]
    lines = [json.dumps(document) for document in documents]
    text = "\n".join(lines) if name == "p.jsonl" else as_csv([d.values() for d in documents], documents[0])
    settings = {"signals": {"numeric": ["age"], "categorical": ["city"]}, "secret": "k", "timezone": "CET"}
    settings["input"] = {
        "rates": {"USD": 83.5},
        "where": "payee != 'shop3@ybl'",
        "values": {"kind": {"odd": "skip"}},
    }

    live, rejections = Parser(Settings(**settings)).payments([line.encode() for line in lines], [0] * 400)
    file = read(tmp_path, text, name, **settings)

    assert 50 < len(live) < 400
    assert_same_payments(file.block(0, len(file)), live)
    first_line = 1 if name == "p.jsonl" else 2
    expected = [(index + first_line, cause, reason) for index, cause, reason, _ in rejections]
    assert file.rejects.frame.select("line", "cause", "reason").rows() == expected


def test_a_frame_gives_the_same_payments_whatever_the_input_settings(tmp_path):
    frame = pl.read_csv(as_csv().encode(), schema_overrides={"id": pl.String}, try_parse_dates=True)
    frame = frame.with_columns(
        time_ms=pl.col("time").dt.epoch("ms"), amount_paise=(pl.col("amount") * 100).cast(pl.Int64)
    )
    settings = Settings(input={"columns": {"payer": "vpa"}, "time_format": "step:1d"})
    assert_clean(tmp_path, payments_from_frame(frame.drop("time", "amount"), settings))
