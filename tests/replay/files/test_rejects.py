import csv

import polars as pl
import pytest

from pehra.errors import PehraError
from pehra.replay.files import table, text, write_csv
from tests.support.files import HEADER, ROWS, as_csv, changed, ids_of, read


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize(
    ("name", "cell", "reason"),
    [
        ("time", "31/11/2026 10:00", "time is not"),
        ("time", "2026-11-31T10:00:00+05:30", "time is not"),
        ("time", "2026-10-05 13:00 AM", "time is not"),
        ("time", "2026-10-05 10:00:00 CST", "time is in CST"),
        ("time", "1.79244E+12", "time was rounded"),
        ("id", "1.23457E+11", "id was rounded"),
        ("id", "", "id is missing"),
        ("id", "NULL", "id is missing"),
        ("payer", "-", "payer is missing"),
        ("payer", "jos\ufffd@ybl", "payer is not UTF-8"),
        ("amount", "-₹1,000.00", "amount is negative"),
        ("amount", "12,50", "amount must be a number"),
        ("amount", "$5", "currency is USD"),
        ("fraud", "maybe", "fraud must be true or false"),
    ],
)
def test_a_bad_cell_costs_only_its_row(tmp_path, name, cell, reason):
    file = read(tmp_path, as_csv([ROWS[0], changed(name, lambda _: cell)[1], *ROWS[2:]]))
    assert ids_of(file) == ["001", "003", "004"]
    assert file.rejects.commonest()[0].startswith(f"line 3: {reason}")


@pytest.mark.parametrize("amount", ["1,200", "1,23,456.00"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("more_headers", "more_cells"), [("", ""), (",device,note", ",,"), ("", ","), (",note", ",,")]
)
def test_an_unquoted_comma_never_shifts_a_row(tmp_path, amount, line_end, more_headers, more_cells):
    rows = [f"2026-10-02,a,b,{cell}{more_cells}" for cell in ("5", amount, '"2,500"')]
    file = read(tmp_path, line_end.join([f"time,payer,payee,amount{more_headers}", "", *rows]))
    assert file.amount_paise.tolist() == [500, 250_000]
    [shown] = file.rejects.commonest()
    assert "line 4: the row has more cells" in shown


def test_rows_that_all_end_in_a_separator_are_read_among_empty_rows_and_tall_ones(tmp_path):
    rows = ['2026-10-02,a,b,1,"x,\ny",', ",,,,", "2026-10-02,a,b,2,,", "2026-10-02,a,b,3,500,,"]
    file = read(tmp_path, "\n".join(["time,payer,payee,amount,note", *rows]))
    assert file.amount_paise.tolist() == [100, 200]
    [shown] = file.rejects.commonest()
    assert "line 6: the row has more cells" in shown


@pytest.mark.parametrize(
    ("header", "signal", "columns"),
    [("fraud", "fraud", {}), ("Fraud", "Fraud", {}), ("is_bad", "is_bad", {"fraud": "is_bad"})],
)
def test_the_answer_is_never_a_signal(tmp_path, header, signal, columns):
    text = as_csv(header=[*HEADER[:-1], header])
    with pytest.raises(PehraError, match="answer"):
        read(tmp_path, text, signals={"categorical": [signal]}, input={"columns": columns})


@pytest.mark.parametrize("between", [0, 1, 40])
@pytest.mark.parametrize("gap", ["\n", "\r\n\r\n"])
def test_two_stray_quotes_never_swallow_rows_in_silence(tmp_path, between, gap):
    notes = ["ok", '"hi', *["ok"] * between, 'tv 32"', '"12, MG Road,\nPune"']
    rows = (f"2026-10-02,a,b,{n},{note}" for n, note in enumerate(notes))
    file = read(tmp_path, "time,payer,payee,amount,note\n" + gap.join(rows))
    assert file.amount_paise.tolist() == [0, 100 * (len(notes) - 1)]
    [shown] = file.rejects.commonest()
    assert "a cell that holds what look like further rows" in shown


@pytest.mark.parametrize("chunk_cells", [8, 10_000])
def test_rejects_are_written_with_their_line_and_original_cells(tmp_path, monkeypatch, chunk_cells):
    monkeypatch.setattr(table, "_CHUNK_CELLS", chunk_cells)
    bad = ["=1+1", "2026-10-05", "a", "b", "lots ", "", "", "x"]
    rows = [[*ROWS[0], "two\nlines"], [], bad, [*ROWS[1], ""], bad]
    file = read(tmp_path, "Title\n" + as_csv(rows, [*HEADER, "reason"]))
    file.rejects.write(tmp_path / "rejects.csv")
    header, first, second = rows_of(tmp_path / "rejects.csv")
    assert header == ["line", "cause", "reason", *HEADER, "reason (column 8)", "surplus"]
    assert first == ["6", "wrong_type", "amount must be a number", "'=1+1", *bad[1:], ""]
    assert second[0] == "8"
    assert file.rejects.commonest() == ["2 rows, from line 6: amount must be a number"]


def test_written_text_is_never_a_formula(tmp_path):
    risky, ordinary = ["=A1", "+1", "-1", "@x", " =A1", "\tx"], ["007", "a-b=c", "a@ok", 'a,"b"']
    write_csv(pl.DataFrame({"=id": risky + ordinary, "n": -0.1 - 0.2}), tmp_path / "out.csv")
    header, *rows = rows_of(tmp_path / "out.csv")
    assert header == ["'=id", "n"]
    assert [row[0] for row in rows] == ["'" + text for text in risky] + ordinary
    assert float(rows[0][1]) == -0.1 - 0.2


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(PehraError, match="Cannot write"):
        write_csv(pl.DataFrame({"id": ["a"]}), tmp_path / "no" / "out.csv")


def test_a_wide_row_is_found_though_a_narrow_one_makes_the_count_of_separators_right(tmp_path):
    rows = ["2026-10-02,a,b,5,x", "2026-10-02,a,b,1,200,x", "2026-10-02,a,b,7"]
    file = read(tmp_path, "\n".join(["time,payer,payee,amount,note", *rows]))
    assert file.amount_paise.tolist() == [500, 700]
    assert "line 3: the row has more cells" in file.rejects.commonest()[0]


def test_lines_and_a_column_that_starts_blank_carry_over_from_block_to_block(tmp_path, monkeypatch):
    rows = [f"x^{n},2026-10-{20 - n},a,b,{n},{'d' * (n > 5)}" for n in range(9)]
    rows[3], rows[7] = '"x^3",2026-10-17,a,b,3,', "x^7,2026-10-13,a,b,lots,d"
    content = "\n".join(["id,time,payer,payee,amount,device", *rows])
    monkeypatch.setattr(text, "_BLOCK", 30)
    file = read(tmp_path, content)
    assert ids_of(file) == [f"x^{n}" for n in (8, 6, 5, 4, 3, 2, 1, 0)]
    assert file.amount_paise.tolist() == [800, 600, 500, 400, 300, 200, 100, 0]
    assert (file.columns["device"] != 0).tolist() == [True] * 2 + [False] * 6
    assert file.rejects.commonest() == ["line 9: amount must be a number"]
