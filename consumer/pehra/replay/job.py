"""All that `pehra replay` does, from paths to findings."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pehra.errors import PehraError
from pehra.replay.backtest import deliver_rest
from pehra.replay.feed import Feed, choose_feed
from pehra.replay.files import read_labels, read_payments, remove_old_rejects
from pehra.replay.grading.findings import Findings, Rejected
from pehra.replay.grading.grade import grade
from pehra.replay.ground_truth import find_ground_truth
from pehra.replay.inputs import InputsFile
from pehra.replay.outputs import check_outputs, removed_if_unfinished
from pehra.replay.pipeline import Pipeline
from pehra.replay.run import OnProgress, Run, run_backtest
from pehra.replay.scores_file import write_scores
from pehra.settings import Settings


@dataclass(frozen=True, kw_only=True)
class ReplayJob:
    settings: Settings
    config: Path | None
    payments: Path
    labels: Path | None
    all_fraud: bool
    delay_ms: int | None
    with_rivals: bool
    """Whether to train the rivals and solve for regret, which takes several times as long as scoring."""
    segments: tuple[str, ...] = ()
    """The columns by which to break the results down."""
    scores: Path | None
    inputs: Path | None
    report: Path | None
    model: Path | None
    rejects: Path | None

    def run(self, progress: OnProgress, model_saved: Callable[[], None]) -> Findings:
        """`model_saved` is called before the grading, which is slow and may be interrupted."""
        self._check(self.rejects)
        progress("Reading", 0)
        feed, rejected = self._read()
        run = self._replay(feed, progress)
        if self.model:
            model_saved()
        truth = find_ground_truth(feed, run.repeats)
        if self.scores:
            with removed_if_unfinished(self.scores):
                write_scores(run, truth, self.scores)
        findings = grade(run, truth, self.payments.name, rejected, progress)
        if self.report:
            from pehra.replay.report import write_report

            write_report(findings, self.report)
        return findings

    def _check(self, rejects: Path | None) -> None:
        outputs = {
            "--scores": self.scores,
            "--inputs": self.inputs,
            "--report": self.report,
            "--save-model": self.model,
            "--rejects": rejects,
        }
        decisions = self.settings.decisions
        check_outputs(outputs, [self.payments, self.labels, self.config, decisions.lists, decisions.rules])

    def _read(self) -> tuple[Feed, list[Rejected]]:
        payments = read_payments(self.payments, self.settings, self.segments)
        labels = read_labels(self.labels, self.settings, self.all_fraud) if self.labels else None
        feed = choose_feed(payments, labels, self.delay_ms)
        folder = next((path.parent for path in (self.scores, self.report) if path), Path())
        target = self.rejects or folder / f"{Path(self.payments.name.removesuffix('.gz')).stem}.rejects.csv"
        files = [(self.payments, payments.rejects, target)]
        if self.labels and labels is not None:
            files.append((self.labels, labels.rejects, target.with_name(f"{target.stem}.labels.csv")))
        rejected = []
        for source, rejects, path in files:
            if rejects:
                self._check(path)
                rejects.write(path)
                rejected.append(Rejected(source.name, len(rejects), rejects.commonest(), str(path)))
            else:
                with suppress(PehraError):  # the mended rows of a rejects file may be this run's input
                    self._check(path)
                    remove_old_rejects(path)
        return feed, rejected

    def _replay(self, feed: Feed, progress: OnProgress) -> Run:
        """The pipeline ends here, so that its cache is not in memory during grading."""
        settings = self.settings.with_input(currency=feed.payments.currency)
        pipeline = Pipeline(settings)
        inputs = InputsFile(self.inputs, pipeline.basis.names) if self.inputs else None
        with removed_if_unfinished(self.inputs):
            run = run_backtest(pipeline, feed, settings, self.with_rivals, progress, inputs)
        if self.model:
            deliver_rest(pipeline, feed)
            pipeline.save(self.model)
        return run
