"""Exports that other programs make: their zones, currencies, signs, totals and containers."""

import json
import struct
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from pehra.errors import PehraError
from pehra.replay.files import read_payments, text
from pehra.settings import Settings
from tests.support.files import HEADER, ROWS, as_csv, assert_clean, changed, read, times_as

CLOCK = "%Y-%m-%d %H:%M:%S"
DOCUMENTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def renamed(old, new):
    return [new if name == old else name for name in HEADER]


def with_column(rows, header, cells):
    return as_csv([[*row, cell] for row, cell in zip(rows, cells, strict=True)], [*HEADER, header])


def each_in_its_zone(pattern, zones):
    return [times_as(pattern, zone)[place] for place, zone in enumerate(zones)]


ZONES = ["America/Los_Angeles", "Europe/Berlin", "UTC", "Asia/Kolkata"]
TABLES = {
    "zone in the header": (as_csv(times_as(CLOCK, "UTC"), renamed("time", "Time (UTC)")), {}),
    "offset in a mapped header": (
        as_csv(times_as("%d/%m/%Y %H:%M", "Asia/Dubai"), renamed("time", "Paid at [GMT+4]")),
        {"columns": {"time": "paid at [gmt+4]"}, "timezone": "UTC"},
    ),
    "zone first in the header": (
        as_csv(times_as(CLOCK, ZONES[0]), renamed("time", "PDT Time")),
        {"columns": {"time": "pdt_time"}},
    ),
    "city in the header": (
        as_csv(times_as(CLOCK, "America/New_York"), renamed("time", "Time (New York)")),
        {},
    ),
    "unknown zone in the header": (
        as_csv(times_as(CLOCK, "Asia/Yerevan"), renamed("time", "Time (AMT)")),
        {"timezone": "Asia/Yerevan"},
    ),
    "letters that the zone database lacks": (
        as_csv(times_as(CLOCK + " GST", "Asia/Dubai")),
        {"timezone": "Asia/Dubai"},
    ),
    "zone column by another name": (with_column(times_as(CLOCK, "UTC"), "Txn Timezone ID", ["UTC"] * 4), {}),
    "the payer's own zone": (with_column(times_as(CLOCK), "device_timezone", ["UTC"] * 4), {}),
    "unit in the header": (
        as_csv(changed("amount", lambda a: a.replace(".", "")), renamed("amount", "amount_paise")),
        {"columns": {"amount": "amount_paise"}},
    ),
    "a total that does not say so": (
        as_csv([*ROWS[:2], ["Sum", "-", "-", "-", "5"], *ROWS[2:], ["", "", "", "", "Rs. 9"]]),
        {},
    ),
    "a column that is turned off": (
        with_column(ROWS, "Payout Currency", ["USD"] * 4),
        {"columns": {"currency": ""}},
    ),
    "zone of the input": (as_csv(times_as(CLOCK, "Europe/Berlin")), {"timezone": "Europe/Berlin"}),
    "zone column": (
        with_column(each_in_its_zone(CLOCK, ZONES), "Time Zone", ["PDT", ZONES[1], "+00:00", ""]),
        {},
    ),
    "zone column and a pattern": (
        with_column(each_in_its_zone("%Y%m%d%H%M", ZONES), "Zone", ZONES),
        {"time_format": "%Y%m%d%H%M"},
    ),
    "zone in each time": (as_csv(each_in_its_zone("%d %b %Y %H:%M %Z", ZONES)), {}),
    "a zone that is a region": (with_column(times_as(CLOCK), "Zone", ["North", "South", "East", "N"]), {}),
    "currency column": (
        with_column(
            changed("amount", ["49.99", "123456.50", "6.125", "1200"]),
            "Txn Currency",
            ["USD", "inr", "EUR", ""],
        ),
        {"rates": {"USD": 100, "EUR": 2}},
    ),
    "currency signs": (
        as_csv(changed("amount", ["$49.99", "₹1,23,456.50", "6.125 EUR", "¥600"])),
        {"rates": {"USD": 100, "EUR": 2, "JPY": 2}, "values": {"currency": {"¥": "JPY"}}},
    ),
    "debits": (as_csv(changed("amount", ["(4,999.00)", "-₹123456.50", "12.25-", "1,200 Dr"])), {}),
    "debits among credits": (
        as_csv([*changed("amount", lambda amount: f"-{amount}"), ["9", *ROWS[0][1:]]]),
        {"sign": "negative"},
    ),
    "totals": (
        as_csv([*ROWS[:2], ["Subtotal", "", "", "", "5"], *ROWS[2:], ["", "", "", "Grand Total:", "9"]]),
        {},
    ),
    "guarded addresses": (as_csv(changed("payer", '="{}"'.format)), {}),
    "other events": (
        with_column([*ROWS, ["x"] * 7], "Txn Type", ["Sale"] * 4 + ["Fee"]),
        {"where": "\"Txn Type\" = 'sale'"},
    ),
    "JSON in a cell": (
        as_csv(changed("payer", lambda vpa: json.dumps({"upi": {"vpa": vpa}})), renamed("payer", "Details")),
        {"columns": {"payer": "details.upi.vpa"}},
    ),
}


@pytest.mark.parametrize("block", [40, 4000])
@pytest.mark.parametrize("name", TABLES)
def test_a_table_reads_as_the_clean_file_does(tmp_path, monkeypatch, name, block):
    monkeypatch.setattr(text, "_BLOCK", block)
    content, layout = TABLES[name]
    assert_clean(tmp_path, read(tmp_path, content, input=layout))


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(DOCUMENTS),
        json.dumps(DOCUMENTS, indent=2),
        "[\n" + ",\n".join(map(json.dumps, DOCUMENTS)) + "\n]",
        "\n".join(json.dumps(document, indent=2) for document in DOCUMENTS),
        json.dumps({"count": 4, "items": DOCUMENTS}),
        json.dumps(DOCUMENTS).encode("utf-16"),
    ],
    ids=["array", "indented", "one on each line", "indented objects", "page of results", "UTF-16"],
)
def test_json_in_any_arrangement(tmp_path, content):
    assert_clean(tmp_path, read(tmp_path, content, "p.json"))


def test_a_key_that_first_appears_late_is_read(tmp_path):
    early = {key: value for key, value in DOCUMENTS[0].items() if key not in ("fraud", "device")}
    lines = [*[early] * 1500, DOCUMENTS[1], DOCUMENTS[2] | {"currency": "USD"}]
    file = read(tmp_path, "\n".join(map(json.dumps, lines)), "p.jsonl")
    assert (file.fraud[-2:].tolist(), len(file.rejects)) == ([-1, 1], 1)


@pytest.mark.parametrize("ending", ["csv", "json", "snappy.parquet"])
def test_a_folder_of_parts(tmp_path, ending):
    frame = pl.DataFrame(DOCUMENTS)
    for number, part in enumerate([frame[:1], frame[:0], frame[1:]]):
        (path := tmp_path / "out" / f"day={number}" / f"part-0000{number}.{ending}").parent.mkdir(
            parents=True
        )
        {"csv": part.write_csv, "json": part.write_ndjson}.get(ending, part.write_parquet)(path)
        path.with_name(f".{path.name}.crc").write_bytes(b"\0crc")
    (tmp_path / "out" / "_SUCCESS").touch()
    assert_clean(tmp_path, read_payments(tmp_path / "out", Settings()))


def test_a_part_may_have_empty_rows_and_takes_a_column_from_its_folder(tmp_path):
    (folder := tmp_path / "out" / "kind=p2m").mkdir(parents=True)
    (folder / "part-0.csv").write_text(as_csv([*ROWS, [""] * 7, ["(4 rows)"]]))
    file = read_payments(tmp_path / "out", Settings(), ["kind"])
    assert (file.texts["kind"].to_list(), len(file.rejects)) == (["p2m"] * 4, 0)


def test_a_file_that_is_no_part_of_its_folder_is_named(tmp_path):
    (tmp_path / "payments.csv").write_text(as_csv())
    (tmp_path / "labels.csv").write_text("id,fraud,time\n002,true,2026-10-06\n")
    with pytest.raises(PehraError, match=r"labels\.csv has no column for payer, payee or amount"):
        read_payments(tmp_path, Settings())


def int96_parquet(times):
    """One required column of Spark's times, written by hand because no library here can."""

    def number(value):
        value, out = 2 * value, b""
        while value > 127:
            value, out = value >> 7, out + bytes([value & 127 | 128])
        return out + bytes([value])

    days = (divmod(int(time.timestamp()), 86_400) for time in times)
    data = b"".join(struct.pack("<qi", second * 10**9, day + 2_440_588) for day, second in days)
    count, size = number(len(times)), number(len(data))
    page = b"\x15\0\x15" + size + b"\x15" + size + b"\x2c\x15" + count + b"\x15\0\x15\6\x15\6\0\0" + data
    sizes = b"\x16" + count + (b"\x16" + number(len(page))) * 2
    column = b"\x26\x08\x1c\x15\6\x19\x15\0\x19\x18\4time\x15\0" + sizes + b"\x26\x08\0\0"
    schema = b"\x19\x2c\x48\1s\x15\2\0\x15\6\x25\0\x18\4time\0"
    footer = (
        b"\x15\2" + schema + b"\x16" + count + b"\x19\x1c\x19\x1c" + column + b"\x16\0\x16" + count + b"\0\0"
    )
    return b"PAR1" + page + footer + struct.pack("<i", len(footer)) + b"PAR1"


def test_sparks_times_are_instants_and_other_times_with_no_zone_are_local(tmp_path):
    times = [datetime.fromisoformat(row[1]) for row in ROWS]
    layout = {"columns": {"payer": "p", "payee": "p", "amount": "a"}}
    (folder := tmp_path / "out" / "p=x" / "a=1").mkdir(parents=True)
    (folder / "1.parquet").write_bytes(int96_parquet(times[:2]))
    local = pl.Series("time", [time.replace(tzinfo=None) for time in times[2:]], pl.Datetime("ns"))
    local.to_frame().write_parquet(folder / "2.parquet")
    file = read_payments(tmp_path / "out", Settings(input=layout))
    assert file.time_ms.tolist() == [time.timestamp() * 1000 for time in times]


@pytest.mark.parametrize("stray", ["XFD1048576", "Z900000", "XFD3", "K30"])
def test_a_workbook_with_a_stray_cell(tmp_path, stray):
    with xlsxwriter.Workbook(tmp_path / "p.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, HEADER)
        for line, (id_, time, *addresses, amount, device, fraud) in enumerate(ROWS, 1):
            local = datetime.fromisoformat(time).replace(tzinfo=None)
            sheet.write_row(line, 0, [id_, local, *addresses, float(amount), device, fraud == "true"])
        sheet.write(stray, "x")
    assert_clean(tmp_path, read_payments(tmp_path / "p.xlsx", Settings()))


@pytest.mark.parametrize(
    "content",
    [
        with_column(ROWS, "CCY", ["usd"] * 4),
        as_csv(header=renamed("amount", "Amount (USD)")),
        as_csv(changed("amount", "-${}".format)),
    ],
)
def test_a_file_in_one_currency_is_read_in_it(tmp_path, content):
    file = read(tmp_path, content)
    assert_clean(tmp_path, file)
    assert file.currency == "USD" and "in USD" in file.notes[-1]
    with pytest.raises(PehraError, match=r"4 rows, from line 2: currency is USD, not EUR.*input\.rates\.USD"):
        read(tmp_path, content, input={"currency": "EUR"})


@pytest.mark.parametrize("block", [40, 4000])
@pytest.mark.parametrize("amounts", [["-1", "-2", "-3", "4"], ["1", "2", "(3)", "-4"]])
def test_mixed_signs_ask_which_are_the_payments(tmp_path, monkeypatch, amounts, block):
    monkeypatch.setattr(text, "_BLOCK", block)
    with pytest.raises(PehraError, match=r"Which are the payments\? Set input.sign"):
        read(tmp_path, as_csv(changed("amount", amounts)))


def test_what_was_skipped_or_faulty_is_noted(tmp_path):
    rows = [*ROWS, ["Total", "", "", "", "9", "", ""], ["005", "", "asha@okbank", "Total Gas", "9", "", ""]]
    file = read(tmp_path, with_column(rows, "outcome", ["ok", "TXN_FAIL", "TXN_FAIL", "", "", ""]))
    assert file.rejects.commonest() == ["line 7: time is missing"]
    assert file.notes[0] == "Skipped 1 row with a total."
    assert "In 2 rows, outcome must be" in file.notes[1] and '"TXN_FAIL"' in file.notes[2]


@pytest.mark.parametrize("row", ["005", "T24", "20 Oct 2026", "T5;2026-10-20;Asha Rao;Ravi Das;5"])
def test_a_row_with_one_cell_of_data_is_no_footer(tmp_path, row):
    assert len(read(tmp_path, as_csv() + row).rejects) == 1


def test_columns_that_were_not_used_are_named(tmp_path):
    content = with_column(ROWS, "Status", ["FAILED"] * 4)
    assert read(tmp_path, content).notes == [
        "These columns were not used: 'Status'. "
        "If one holds outcome, kind, channel, mcc or score, map it with --column FIELD=HEADER."
    ]
    assert read(tmp_path, content, input={"columns": {"outcome": "status"}}).notes == []


def test_a_file_with_no_header_row_is_told_to_add_one(tmp_path):
    with pytest.raises(PehraError, match=r"no header row: it begins with '00\d'"):
        read(tmp_path, as_csv(ROWS[1:], ROWS[0]))


def test_a_refusal_has_the_commonest_causes_and_their_remedies(tmp_path):
    rows = [["1", "2026-10-02", "", "b", "5"], *[["2", "2026-10-02 10:00 BST", "a", "b", "5"]] * 3]
    with pytest.raises(PehraError) as error:
        read(tmp_path, as_csv(rows, HEADER[:5]))
    assert str(error.value).splitlines()[1:] == [
        "  3 rows, from line 3: time is in BST, which is several zones; say which with input.timezone",
        "  line 2: payer is missing",
    ]


def test_columns_are_kept_as_text_in_the_order_of_the_payments(tmp_path):
    (tmp_path / "p.csv").write_text(
        with_column(changed("amount", ["x", *"123"])[::-1], "City", ["Goa", "NA", " Pune", "Agra"])
    )
    assert read_payments(tmp_path / "p.csv", Settings(), ["city"]).texts["city"].to_list() == [
        "Pune",
        None,
        "Goa",
    ]
    with pytest.raises(PehraError, match=r"no column for 'town'\. .*'City'\.$"):
        read_payments(tmp_path / "p.csv", Settings(), ["town"])
