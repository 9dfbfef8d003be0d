import tomllib

import numpy as np
import polars as pl
import pytest

from pehra.errors import PehraError
from pehra.messages.events import FAILED, FRAUD, GOOD, WENT_THROUGH
from pehra.messages.hashing import hash_ids
from pehra.replay.files import labels_from_frame, read_labels
from pehra.settings import Settings


def read(folder, text, all_fraud=False, **settings):
    (folder / "labels.csv").write_text(text)
    return read_labels(folder / "labels.csv", Settings(**settings), all_fraud)


def test_labels_are_sorted_and_those_with_no_time_come_first(tmp_path):
    rows = ["c;yes;21/10/2026 09:00;", "a;0;;", "b;;20/10/2026 09:00;declined", "d;;;success", "e;;;"]
    file = read(tmp_path, "\n".join(["ID;Fraud;Time;Outcome", *rows]))
    assert (file.rows["id"] == hash_ids("dabc")).all()
    assert file.rows["verdict"].tolist() == [WENT_THROUGH, GOOD, FAILED, FRAUD]
    assert file.rows["time_ms"].tolist() == [0, 0, 1_792_467_000_000, 1_792_553_400_000]
    assert [line[:24] for line in file.rejects.commonest()] == ["line 6: fraud is missing"]


def test_a_label_needs_only_an_id_and_an_answer(tmp_path):
    file = read(tmp_path, "RRN,fraud\n007,1\n", input={"label_columns": {"id": "rrn"}})
    assert file.rows["time_ms"].tolist() == [0]
    assert (file.rows["id"] == hash_ids(["007"])).all()


def test_a_reversal_with_no_time_stays_after_its_report(tmp_path):
    file = read(tmp_path, "id,fraud,time\nb,1,2026-10-20\na,1,\na,0,\n")
    assert file.rows["verdict"].tolist() == [FRAUD, GOOD, FRAUD]


def test_a_file_may_have_no_labels_yet(tmp_path):
    assert len(read(tmp_path, "id,fraud\n")) == 0


def test_a_missing_column_names_the_setting(tmp_path):
    with pytest.raises(PehraError, match=r"no column for fraud.*--label-column fraud=HEADER.*--all-fraud"):
        read(tmp_path, "id,time\na,2026-10-20\n")


def test_a_cell_that_says_fraud_does_not_make_its_row_the_header(tmp_path):
    text = "RRN,Reported On,Reason\nT2401,20-10-2026,Fraud\n"
    with pytest.raises(PehraError, match="Its headers are: 'RRN', 'Reported On', 'Reason'"):
        read(tmp_path, text)
    [note] = read(tmp_path, text, all_fraud=True, input={"label_columns": {"id": "RRN"}}).notes
    assert "'Reported On', 'Reason'. If one holds time, map it with --label-column time=HEADER" in note


def test_a_bare_list_of_ids_is_told_to_add_a_header(tmp_path):
    with pytest.raises(PehraError, match=r"no header row.*including id"):
        read(tmp_path, "T2401\nT2402\n", all_fraud=True)


def test_a_plain_list_of_reports_needs_the_users_word(tmp_path):
    assert read(tmp_path, "id\na\nb\n", all_fraud=True).rows["verdict"].tolist() == [FRAUD, FRAUD]
    with pytest.raises(PehraError, match="has a fraud column"):
        read(tmp_path, "id,fraud\na,0\n", all_fraud=True)


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        (["2026-10-20", "2026-10-20 00:00:00", "2026-10-20 09:00", ""], [9, 24, 24]),
        (["2026-10-20 00:00", "2026-10-20 08:00", "2026-10-20 09:00", ""], [0, 8, 9]),
    ],
)
def test_a_label_with_only_a_date_comes_at_the_end_of_its_day(tmp_path, times, hours):
    rows = read(tmp_path, "id,fraud,time\n" + "".join(f"a,1,{time}\n" for time in times)).rows
    assert rows["time_ms"][0] == 0
    assert (rows["time_ms"][1:] - 1_792_434_600_000) / 3_600_000 == pytest.approx(hours)


def test_a_frame_gives_the_same_labels_as_its_file(tmp_path):
    frame = pl.DataFrame({"id": ["a", "b"], "fraud": [True, False], "time_ms": [1_792_467_000_000, 0]})
    file = read(tmp_path, "id,fraud,time\na,true,2026-10-20 09:00\nb,false,\n")
    assert (labels_from_frame(frame, Settings()).rows == file.rows).all()


@pytest.mark.parametrize(
    ("payments", "labels", "meant"),
    [
        (["007", "008", "9", "1234"], ["'007", '="008"', "9.0", "1,234"], ["007", "008", "9", "1234"]),
        (['="007"', "9.0"], ["007", "'9"], ['="007"', "9.0"]),
        (["007", "'007", "9", "9.0"], ["'007", "9.0", '="9"'], ["'007", "9.0", "9"]),
        (["007", "'8", "8.0"], ["7", "7.0", "8"], ["7", "7.0", "8"]),
    ],
    ids=["in the labels", "in the payments", "an exact match wins", "no guess"],
)
def test_ids_match_without_what_a_spreadsheet_adds(payments, labels, meant):
    frame = pl.DataFrame({"id": labels, "fraud": True, "time_ms": 0})
    file = labels_from_frame(frame, Settings())
    file = file.matched_to([pl.Series([id]) for id in payments], ~np.isin(labels, payments))
    assert (file.ids.to_list(), file.rows["id"].tolist()) == (meant, hash_ids(meant).tolist())


def test_unknown_words_are_listed_in_a_table_that_works_once_filled_in(tmp_path):
    text = 'id,fraud,source\na,Confirmed scam,Bank\nb,"ok ""\x1b",\nc,open,\nd,Confirmed scam,\n'
    with pytest.raises(PehraError) as error:
        read(tmp_path, text)
    table = str(error.value)[str(error.value).rindex("[input.values.fraud]") :]
    for meaning in ("fraud", "good", "skip"):
        table = table.replace("?", meaning, 1)
    file = read(tmp_path, text, **tomllib.loads(table))
    assert file.rows[["verdict", "source"]].tolist() == [(FRAUD, b"bank"), (GOOD, b""), (FRAUD, b"")]
    assert file.notes == ['Labels: Skipped 1 row with a word that is mapped to "skip".']
