"""Each way of saving or typing the file gives the clean file's payments, or a message."""

import base64
import gzip
import io
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from pehra.errors import PehraError
from pehra.replay.files import formats, frames, read_payments, table
from pehra.settings import Settings
from tests.support.files import HEADER, ROWS, as_csv, assert_clean, changed, ids_of, read, times_as


def epoch(per_second):
    return changed("time", lambda time: round(datetime.fromisoformat(time).timestamp() * per_second))


def split_times(pattern):
    rows = [[row[0], *row[1].split("|"), *row[2:]] for row in times_as(pattern)]
    return as_csv(rows, ["id", "Date", "Time", *HEADER[2:]])


FORMS = {
    "newest first, with a tie": as_csv(ROWS[::-1]),
    "no order": as_csv([ROWS[i] for i in (1, 3, 0, 2)]),
    "semicolons and CRLF": as_csv(delimiter=";", lineterminator="\r\n"),
    "tabs": as_csv(delimiter="\t"),
    "pipes and CR": as_csv(delimiter="|", lineterminator="\r"),
    "doubled CR under a title": "Title\r\r\n" + as_csv(lineterminator="\r\r\n"),
    "Excel's Unicode Text": as_csv(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "UTF-16, big end first": ("\ufeff" + as_csv()).encode("utf-16-be"),
    "a quote within a cell": as_csv([[*row, "tv 32'"] for row in ROWS], [*HEADER, "note"]).replace("'", '"'),
    "unused columns twice": as_csv(
        [[*row, *"abcd"] for row in ROWS], [*HEADER, "note", "note", "date", "date"]
    ),
    "byte-order mark": "\ufeff" + as_csv(),
    "unnamed index": as_csv([[n, *row] for n, row in enumerate(ROWS)], ["", *HEADER]),
    "quoted commas and lines": as_csv(
        [['tea, "hot"\nmilk', *row] for row in ROWS], ["note\nto self", *HEADER]
    ),
    "quotes after spaces": "".join(", ".join(f'"{cell}"' for cell in row) + "\n" for row in [HEADER, *ROWS]),
    "title": "UPI payments, October; all banks\n\n" + as_csv(),
    "empty rows": as_csv([[], ROWS[0], [""] * 7, [" "], *ROWS[1:], []]),
    "footer": as_csv() + "\n*** End of report ***\nGenerated on 21-10-2026 by ops\n",
    "psql's table": as_csv([["-----+-----"], *ROWS, ["(4 rows)"]], delimiter="|"),
    "joined files": as_csv(ROWS[:2]) + as_csv(ROWS[2:]),
    "header case and spaces": as_csv(header=[f" {name.upper()} " for name in HEADER]),
    "address case and spaces": as_csv(changed("payer", lambda payer: f" {payer.upper()} ")),
    "date and clock with AM/PM": split_times("%d/%m/%Y|%I:%M %p"),
    "epoch seconds": as_csv(epoch(1)),
    "epoch milliseconds": as_csv(epoch(1000)),
    "UTC": as_csv(times_as("%Y-%m-%dT%H:%M:%S.000Z", "UTC")),
    "another zone": as_csv(times_as("%m/%d/%Y %H:%M %z", "America/New_York")),
    "label spellings": as_csv(changed("fraud", ["No", "TRUE", "0.0", "0"])),
    "other label spellings": as_csv(changed("fraud", ["FALSE", "1.0", "n", "no"])),
    "missing devices": as_csv(changed("device", ["d1", "-", "d1", "NA"])),
    "null devices": as_csv(changed("device", ["d1", "null", "d1", "N/A"])),
    "devices from MySQL": as_csv(changed("device", ["d1", "\\N", "d1", "\\N"])),
    "rupee signs": as_csv(
        changed("amount", ["Rs. 4,999/-", "₹1,23,456.50", "INR \uff11\uff12\uff0e25", "1,200"])
    ),
    "decimal commas": as_csv(changed("amount", ["4 999,00", "123.456,5", "12,25", "1.200"]), delimiter=";"),
    **{
        pattern: as_csv(times_as(pattern))
        for pattern in (
            *("%Y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%d %I:%M:%S %p", "%Y/%m/%d %H:%M:%S IST"),
            *("%d-%m-%y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M", "%d-%b-%y %I.%M.%S.%f %p"),
            "%a, %B %d, %Y at %I:%M%p",
        )
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_reads_as_the_clean_file_does(tmp_path, form):
    assert_clean(tmp_path, read(tmp_path, FORMS[form]))


def test_the_clean_file(tmp_path):
    file = read(tmp_path, as_csv())
    assert ids_of(file) == ["001", "002", "003", "004"]
    assert file.amount_paise.tolist() == [499_900, 12_345_650, 1225, 120_000]
    assert file.time_ms.tolist() == [row[1] for row in epoch(1000)]
    assert (file.block(0, 4).rows["device"] != 0).tolist() == [True, False, True, False]
    assert (file.block(3, 9).ids, file.block(4, 4).ids) == (["004"], [])
    assert (file.their_score, file.notes) == (None, [])


def test_gzip_json_lines_and_parquet(tmp_path):
    frame = pl.read_csv(as_csv().encode(), schema_overrides={"id": pl.String}, try_parse_dates=True)
    assert_clean(tmp_path, read(tmp_path, gzip.compress(as_csv().encode()), "p[1].CSV.gz"))
    assert_clean(tmp_path, read(tmp_path, gzip.compress(frame.write_ndjson().encode()), "p.jsonl.gz"))
    parquet = io.BytesIO()
    frame.select(pl.exclude("payer"), who=pl.struct(vpa="payer"), tags=[1]).write_parquet(parquet)
    assert_clean(
        tmp_path, read(tmp_path, parquet.getvalue(), "p.parquet", input={"columns": {"payer": "who.vpa"}})
    )


def test_parquet_whose_zone_is_an_offset_as_pandas_writes_it(tmp_path):
    frame = pl.read_csv(as_csv().encode(), schema_overrides={"id": pl.String}, try_parse_dates=True)
    zoned = frame.with_columns(pl.col("time").dt.convert_time_zone("Turkey"))  # a name of the same length

    def renamed(context):
        schema = base64.b64decode(context.arrow_schema)
        assert b"Turkey" in schema
        return {"ARROW:schema": base64.b64encode(schema.replace(b"Turkey", b"+05:30")).decode()}

    zoned.write_parquet(parquet := io.BytesIO(), metadata=renamed)
    assert_clean(tmp_path, read(tmp_path, parquet.getvalue(), "p.parquet"))


@pytest.mark.parametrize("two_columns", [False, True])
def test_a_workbook_with_a_cover_sheet_a_title_and_real_dates(tmp_path, two_columns):
    with xlsxwriter.Workbook(tmp_path / "p.xlsx", {"default_date_format": "dd/mm/yy hh:mm"}) as book:
        book.add_worksheet().write(0, 0, "Confidential")
        sheet = book.add_worksheet()
        sheet.write(1, 1, "October")
        sheet.write_row(3, 1, HEADER + ["date"] * two_columns)
        for line, (id_, time, payer, payee, amount, device, fraud) in enumerate(ROWS, 4):
            local = datetime.fromisoformat(time).replace(tzinfo=None)
            cells = [id_, local.time() if two_columns else local, payer, payee, float(amount), device]
            sheet.write_row(line, 1, [*cells, fraud == "true"] + [local.date()] * two_columns)
    assert_clean(tmp_path, read_payments(tmp_path / "p.xlsx", Settings()))


@pytest.mark.parametrize(
    "pattern", ["%Y%m%d%H%M", "%d/%m/%Y %H:%M:%S.%f", "%d/%m/%Y %H%M%S%f", "%j %Y %H:%M %z"]
)
def test_a_given_pattern(tmp_path, pattern):
    assert_clean(tmp_path, read(tmp_path, as_csv(times_as(pattern)), input={"time_format": pattern}))


@pytest.mark.parametrize(("pattern", "month"), [("%d/%m/%Y %H:%M", 11), ("%m/%d/%Y", 2)])
def test_a_pattern_for_one_file_settles_day_and_month_in_the_other(tmp_path, pattern, month):
    text = as_csv(changed("time", ["02/11/2026", "02/11/2026 14:05", "02-11-26 3:05 PM", "2.11.2026 16:05"]))
    time_ms = read(tmp_path, text, input={"time_format": pattern}).time_ms
    assert [datetime.fromtimestamp(ms / 1000, Settings().timezone).month for ms in time_ms] == [month] * 4


def test_a_counter_needs_its_unit(tmp_path):
    text = as_csv(changed("time", [0, 1, 1, 30]))
    time_ms = read(tmp_path, text, input={"time_format": "step:1h"}).time_ms
    assert ((time_ms - time_ms[0]) / 3_600_000).tolist() == [0, 1, 1, 30]
    with pytest.raises(PehraError, match=r"line 2.*--time-format.*step:1h"):
        read(tmp_path, text)


@pytest.mark.parametrize(
    "dates",
    [
        ["01/02/2026", "02/02/2026", "03/02/2026", "04/02/2026"],
        ["13/02/2026", "02/14/2026", "03/02/2026", "04/02/2026"],
        ["26/02/01", "26/02/02", "26/02/03", "26/02/04"],
    ],
    ids=["either", "both", "year first"],
)
def test_dates_in_doubt_get_a_pattern_that_works(tmp_path, dates):
    text = as_csv(changed("time", [f"{date} 1:05 PM" for date in dates]))
    with pytest.raises(PehraError, match=r"--time-format '%d/%m/%[Yy] %I:%M %p' or") as error:
        read(tmp_path, text)
    assert len(read(tmp_path, text, input={"time_format": str(error.value).split("'")[-2]})) >= 3


def test_a_late_row_settles_the_order_of_day_and_month(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "_CHUNK_CELLS", 8)
    assert_clean(tmp_path, read(tmp_path, as_csv(times_as("%m/%d/%Y %H:%M"))))


def test_columns_are_mapped_whatever_their_case_and_spaces(tmp_path):
    text = as_csv(header=["id", "time", "Payer VPA", "payee", "amount", "device", "Is Fraud"])
    assert_clean(
        tmp_path, read(tmp_path, text, input={"columns": {"payer": "PAYER_VPA", "fraud": "isFraud"}})
    )
    with pytest.raises(PehraError, match=r"no column for payer\..*'Payer VPA'.*--column payer=HEADER"):
        read(tmp_path, text)


def test_payments_with_no_id_are_named_by_line(tmp_path):
    file = read(tmp_path, as_csv([row[1:-1] for row in ROWS[::-1]], HEADER[1:-1]))
    assert ids_of(file) == ["line-5", "line-4", "line-3", "line-2"]
    assert "--column id=" in file.notes[0]
    assert file.fraud is None


def test_dates_with_no_clock_get_a_note(tmp_path):
    assert "same time of day" in read(tmp_path, as_csv(times_as("%d %b %Y"))).notes[0]


def test_no_fraud_and_no_payer_twice(tmp_path):
    rows = [[*row[:-1], ""] for row in changed("payer", ["a", "b", "c", "d"])]
    file = read(tmp_path, as_csv(rows))
    assert file.fraud.tolist() == [-1] * 4
    assert len(set(file.block(0, 4).rows["payer"])) == 4


def test_their_score_never_costs_a_row(tmp_path):
    rows = [[*row, score] for row, score in zip(ROWS, ["0,125", "", "high", "7"], strict=True)]
    file = read(tmp_path, as_csv(rows, [*HEADER, "Risk"]), input={"columns": {"score": "risk"}})
    assert file.their_score.tolist() == pytest.approx([0.125, float("nan"), float("nan"), 7], nan_ok=True)
    assert "for 2 payments" in file.notes[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", "", "is empty"),
        ("p.csv", as_csv([]), "no payments"),
        ("p.csv", b"PK\3\4\0\0", "CSV UTF-8"),
        ("p.csv", as_csv(header=[*HEADER[:-1], "payer"]), "2 columns that could be payer"),
        ("p.csv", as_csv(header=["\x1b[2J", "a", *HEADER[2:]]), r"'\\x1b\[2J', 'a'"),
        ("p.csv", as_csv(changed("amount", ["1.200", "5", "12.500", "7"])), "decimals or thousands"),
        ("p.csv.gz", gzip.compress(as_csv().encode())[:-30], "Cannot read"),
        ("p.csv", as_csv(times_as("%I:%M %p")), "--column date=HEADER"),
        ("p.json", "[\n]", "is empty"),
        ("p.json", '[{"id": 1},\n{"id": 2}', "truncated"),
        ("p.jsonl", "1\n2\n", "does not begin with JSON objects"),
        ("p.parquet", as_csv(), "Cannot read"),
        ("p.xlsx", as_csv(), "Cannot read"),
    ],
    ids=lambda _: "",
)
def test_an_unusable_file_gets_one_line_that_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(PehraError, match=message) as error:
        read(tmp_path, content, name)
    assert str(error.value).isprintable()


def test_a_new_kind_of_file_is_one_row(tmp_path, monkeypatch):
    arrow = formats.FileKind((".arrow",), "Arrow", lambda path, _: frames.table_of(path, pl.scan_ipc(path)))
    monkeypatch.setattr(formats, "KINDS", [*formats.KINDS, arrow])
    content = pl.DataFrame(ROWS, HEADER, orient="row").write_ipc(None).getvalue()
    assert_clean(tmp_path, read(tmp_path, content, "payments.arrow"))
    monkeypatch.setattr(frames, "MAX_ROWS", 3)
    with pytest.raises(PehraError, match=r"payments\.arrow is over the limit of 3 rows"):
        read(tmp_path, content, "payments.arrow")
