import json
import re
import subprocess
import sys
from datetime import datetime
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

from pehra.errors import PehraError
from pehra.model.file import read_model
from pehra.replay import inputs, job, run, scores_file
from pehra.replay.report import report_on_frames
from pehra.settings import Settings
from tests.support.backtests import backtest, history, replay, write
from tests.support.files import HEADER, ROWS, as_csv, changed

MARKUP = "<img src=x onerror=alert(1)>[red]"


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    folder, (payments, labels) = tmp_path_factory.mktemp("full"), history()
    marked = pl.format("={}{}", pl.lit(MARKUP), "id").alias("id")
    payments, labels = payments.with_columns(marked), labels.with_columns(marked)
    result = replay(
        write(payments.with_columns(RISK="amount_paise", Currency=pl.lit("USD")), folder / "<b>payments.csv"),
        *("--labels", write(labels.rename({"id": "RRN"}), folder / "labels.csv")),
        *("--column", "score=RISK", "--label-column", "id=RRN", "--json"),
        *("--scores", folder / "scores.csv", "--report", folder / "report.html"),
        PEHRA_DECISIONS__BUDGET="0.03",
    )
    return SimpleNamespace(
        frames=(payments, labels),
        found=json.loads(result.stdout),
        stderr=result.stderr,
        scores=pl.read_csv(folder / "scores.csv"),
        page=(folder / "report.html").read_text(encoding="utf-8"),
    )


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(rows=ROWS, header=HEADER):
        (tmp_path / "payments.csv").write_text(as_csv(rows, header))
        return "payments.csv"

    return written


def test_the_scores_file_has_each_payment_at_full_precision(full):
    np.testing.assert_array_equal(full.scores["score"], backtest(*full.frames).scores)
    assert full.scores.columns[:3] == ["id", "score", "action"]
    assert full.scores.filter(action="review")["reasons"].null_count() == 0


def test_the_figures_agree_with_scikit_learn_on_the_scores_file(full):
    compared = full.found["comparison"]
    rows = full.scores.filter(
        pl.col("time_ms") >= round(datetime.fromisoformat(compared["first"]).timestamp() * 1000)
    )
    fraud, score, flagged = rows["fraud"], rows["score"], (rows["action"] != "allow").cast(int)
    pehra, yours, *_ = compared["contenders"]
    assert (compared["payments"], compared["alerts"]) == (len(rows), flagged.sum())
    assert pehra["average_precision"] == pytest.approx(metrics.average_precision_score(fraud, score))
    assert yours["average_precision"] == pytest.approx(metrics.average_precision_score(fraud, rows["amount"]))
    assert pehra["precision"] == pytest.approx(metrics.precision_score(fraud, flagged))
    assert pehra["recall"] == pytest.approx(metrics.recall_score(fraud, flagged))
    assert pehra["rupee_recall"] == pytest.approx(
        metrics.recall_score(fraud, flagged, sample_weight=rows["amount"])
    )
    assert full.found["detail"]["calibration"]["log_loss"] == pytest.approx(metrics.log_loss(fraud, score))


def test_a_frozen_model_misses_the_move_and_those_that_learn_follow_it(full):
    last_day = {one["key"]: one["recall_by_period"][-1] for one in full.found["comparison"]["contenders"]}
    assert last_day["frozen"] + 0.2 < min(last_day["pehra"], last_day["retrained"])


def test_the_page_leads_with_the_answer_and_loads_nothing(full):
    assert f"<h1>{full.found['verdict']['headline']}</h1>" in full.page
    for one in full.found["comparison"]["contenders"]:
        assert f"<b>{one['caught']:,}</b>" in full.page
    assert full.page.count("<svg") == 8
    assert re.findall(r"<script|url\(|@import|https?:|(?:href|src)=\"(?!data:)", full.page) == []


def test_text_stays_text_in_the_page_and_the_scores_file(full):
    assert "=&lt;img src=x" in full.page and "&lt;b&gt;payments.csv" in full.page
    assert "<img" not in full.page
    assert full.scores["id"].str.starts_with(f"'={MARKUP}").all()


def test_the_page_and_the_reasons_are_in_the_files_currency(full):
    reasons = " ".join(full.scores["reasons"].drop_nulls())
    assert re.search(r" \$\d", reasons) and "Dollars caught, of $" in full.page
    assert re.findall("(?i)₹|rupee|lakh", full.page + reasons + full.found["verdict"]["text"]) == []


def test_a_pipe_gets_no_progress_bar(full):
    assert full.stderr == ""


def test_rejected_rows_are_the_first_and_the_last_thing_said(tiny, tmp_path):
    header = [MARKUP if name == "amount" else name for name in HEADER]
    file = tiny(changed("amount", ["1", "2", "three", "4"]), header)
    (tmp_path / "labels.csv").write_text("id,fraud\n001,maybe\n002,yes\n")
    result = replay(file, "--column", f"amount={MARKUP}", "--labels", "labels.csv", "--report", "r.html")
    assert result.stdout.startswith("INCOMPLETE: 2 rows could not be read.")
    assert f"line 4: amount ({MARKUP})" in result.stderr
    assert pl.read_csv("payments.rejects.csv")["line"].to_list() == [4]
    assert pl.read_csv("payments.rejects.labels.csv")["line"].to_list() == [2]
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert page.index("could not be read") < page.index("<h1>")
    assert "<img" not in page


@pytest.mark.parametrize(
    ("rows", "header", "why"),
    [
        (ROWS, HEADER, "Only 1 fraud report arrived"),
        (ROWS[:1], HEADER, "No fraud report arrived"),
        (changed("fraud", lambda _: "no"), HEADER, "No fraud report arrived"),
        ([row[:-1] for row in ROWS], HEADER[:-1], "There are no labels"),
    ],
)
def test_thin_evidence_gets_scores_and_a_page_but_no_verdict(tiny, tmp_path, rows, header, why):
    result = replay(tiny(rows, header), "--scores", "s.csv", "--report", "r.html")
    assert result.stdout.startswith(f"The evidence is too thin for a verdict.\n{why}")
    assert why in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert len(pl.read_csv("s.csv")) == len(rows)
    assert not list(tmp_path.glob("*rejects*"))


def test_the_scores_file_is_the_same_when_it_is_written_in_parts(tiny, tmp_path, monkeypatch):
    (tmp_path / "c.toml").write_text('[[rules]]\nname = "big"\nwhen = "amount > 1000"\naction = "review"')
    replay(tiny(ROWS), "--scores", "whole.csv", "--config", "c.toml")
    monkeypatch.setattr(scores_file, "_WRITTEN_AT_ONCE", 3)
    replay(tiny(ROWS), "--scores", "parts.csv", "--config", "c.toml")
    assert pl.read_csv("parts.csv")["rules"].to_list() == ["big", "big", None, "big"]
    assert (tmp_path / "parts.csv").read_text() == (tmp_path / "whole.csv").read_text()


def test_an_id_that_is_repeated_and_then_reused_has_its_score_on_the_right_row(tiny):
    reused = [ROWS[-1][0], ROWS[-1][1], "other@okbank", "tea@ybl", "77.00", "", "false"]
    replay(tiny([*ROWS, ROWS[-1], reused]), "--scores", "s.csv")
    assert pl.read_csv("s.csv")["amount"].to_list()[-2:] == [1200, 77]


def test_labels_of_which_none_matches_are_shown_beside_a_payment(tiny, tmp_path):
    (tmp_path / "labels.csv").write_text("id,fraud\n2,yes\n")
    assert "ids like '2', and the payments like '001'" in replay(tiny(), "--labels", "labels.csv").stdout


def test_a_repeated_payment_has_one_row(tiny):
    result = replay(tiny([*ROWS, ROWS[-1]]), "--scores", "s.csv")
    assert pl.read_csv("s.csv", infer_schema=False)["id"].to_list() == ["001", "002", "003", "004"]
    assert "1 row repeated an earlier payment" in result.stdout


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--scores", "./payments.csv"], "would overwrite the input"),
        (["--save-model", "link.csv"], "would overwrite the input"),
        (["--rejects", "payments.csv"], "would overwrite the input"),
        (["--scores", "out", "--report", "out"], "would overwrite the file of --scores"),
        (["--report", "nowhere/r.html"], "there is no folder nowhere"),
        (["--report", "."], "it is a folder"),
        (["--scores", "s.xlsx"], "would not be a .xlsx file"),
        (["--column", "payer"], "FIELD=HEADER"),
        (["--column", "id=a", "--column", "id=b"], "twice"),
        (["--all-fraud"], "Give it with --labels"),
        (["--label-delay", "7"], "a number and a unit"),
    ],
)
def test_wrong_options_are_refused_before_anything_is_read(tiny, tmp_path, options, complaint):
    (tmp_path / "link.csv").symlink_to(tiny([], ["not a file of payments"]))
    with pytest.raises(PehraError, match=complaint):
        replay("payments.csv", *options)


def test_a_later_row_of_a_payment_brings_its_answer(tiny):
    replay(tiny([*ROWS, [*ROWS[-1][:-1], "true"]]), "--scores", "s.csv")
    assert pl.read_csv("s.csv")["fraud"].to_list() == [0, 1, 0, 1]


def test_no_output_overwrites_a_part_of_a_folder_that_is_read(tiny, tmp_path):
    (tmp_path / "parts").mkdir()
    part = (tmp_path / tiny()).rename("parts/1.csv")
    with pytest.raises(PehraError, match="would overwrite the input parts/1"):
        replay("parts", "--scores", part)
    assert part.read_text() == as_csv()


def test_a_clean_run_removes_the_rejects_of_an_earlier_one(tiny, tmp_path):
    (tmp_path / "labels.csv").write_text("id,fraud\n001,maybe\n002,yes\n")
    replay(tiny(changed("amount", ["1", "2", "three", "4"])), "--labels", "labels.csv")
    assert len(list(tmp_path.glob("*rejects*"))) == 2
    (tmp_path / "labels.csv").write_text("id,fraud\n002,yes\n")
    replay(tiny(), "--labels", "labels.csv")
    assert not list(tmp_path.glob("*rejects*"))


def test_a_clean_run_keeps_an_input_or_another_file_that_is_named_as_rejects_are(tiny, tmp_path):
    (tmp_path / "payments.rejects.csv").write_text("my own notes")
    (tmp_path / "payments.rejects.labels.csv").write_text("line,cause,reason,id,fraud\n2,a,b,002,yes\n")
    replay(tiny(), "--labels", "payments.rejects.labels.csv")
    assert len(list(tmp_path.glob("*rejects*"))) == 2


@pytest.mark.parametrize(("chunk_rows", "kept"), [(1, False), (100, True)])
def test_an_interrupted_run_leaves_no_half_of_a_file(tiny, tmp_path, monkeypatch, chunk_rows, kept):
    (tmp_path / "i.csv").write_text("of an earlier run")
    monkeypatch.setattr(inputs, "_CHUNK_ROWS", chunk_rows)
    monkeypatch.setattr(run, "_keep_model", Mock(side_effect=[None, KeyboardInterrupt]))
    assert replay(tiny(), "--inputs", "i.csv").exit_code
    assert [path.read_text() for path in tmp_path.glob("i.csv")] == ["of an earlier run"] * kept


def test_a_file_with_no_fraud_is_not_told_to_shorten_the_delay(tiny):
    assert "needs 100. Check the labels" in replay(tiny(changed("fraud", lambda _: "no"))).stdout


def test_with_no_labels_a_rule_is_not_said_to_have_caught_nothing(tiny):
    rules = json.dumps([{"name": "big", "when": "amount > 1000", "action": "review"}])
    result = replay(tiny([row[:-1] for row in ROWS], HEADER[:-1]), PEHRA_RULES=rules)
    assert re.search(r"big +3 +– +– +– +0%", result.stdout)


def test_a_model_that_never_warmed_up_says_so(tiny):
    assert "Note: The model never finished warming up" in replay(tiny()).stdout


def test_a_saved_model_has_learnt_the_labels_that_came_after_the_last_payment(tmp_path):
    payments = history()[0].head(5000)  # two days, so no label of a week's delay is due yet
    replay(write(payments, tmp_path / "payments.csv"), "--save-model", tmp_path / "model")
    assert read_model(tmp_path / "model").snapshot.learner.tally.frauds == payments["fraud"].sum()


def test_a_saved_model_has_its_key_even_if_the_grading_is_interrupted(tiny, tmp_path, monkeypatch):
    assert "Wrote whole, whole.key." in replay(tiny(), "--save-model", "whole").stdout
    monkeypatch.setattr(job, "grade", Mock(side_effect=KeyboardInterrupt))
    assert replay(tiny(), "--save-model", "model").exit_code
    assert (tmp_path / "model").exists() and (tmp_path / "model.key").exists()


def test_frames_give_a_page_too(tmp_path):
    payments, labels = history()
    findings = report_on_frames(payments.head(9000), labels, Settings(), tmp_path / "r.html")
    assert findings.source.payments == 9000
    assert findings.verdict.headline in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_scores_alone_import_nothing_that_only_the_report_needs(tiny):
    script = (
        "import sys; from pehra.cli import app; app(sys.argv[1:], standalone_mode=False);"
        "assert not {'sklearn', 'jinja2', 'pehra.model.hindsight'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, "replay", tiny(), "--scores", "s.csv"], check=True)
