"""From payments in memory to a report, in one call."""

from pathlib import Path

import polars as pl

from pehra.replay.feed import choose_feed
from pehra.replay.files import labels_from_frame, payments_from_frame
from pehra.replay.grading.findings import Findings
from pehra.replay.grading.grade import grade
from pehra.replay.ground_truth import find_ground_truth
from pehra.replay.pipeline import Pipeline
from pehra.replay.report.page import write_report
from pehra.replay.run import OnProgress, no_progress, run_backtest
from pehra.settings import Settings


def report_on_frames(
    payments: pl.DataFrame,
    labels: pl.DataFrame,
    settings: Settings,
    path: Path,
    name: str = "simulated traffic",
    progress: OnProgress = no_progress,
) -> Findings:
    """Backtest frames that have the simulator's columns, and write the page to `path`."""
    feed = choose_feed(payments_from_frame(payments, settings), labels_from_frame(labels, settings))
    run = run_backtest(Pipeline(settings), feed, settings, keep_features=True, progress=progress)
    findings = grade(run, find_ground_truth(feed, run.repeats), name, progress=progress)
    write_report(findings, path)
    return findings
