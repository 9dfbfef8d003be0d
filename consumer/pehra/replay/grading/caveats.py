"""What should make a reader doubt a backtest's figures."""

from collections.abc import Iterator

from pehra.index import ABSENT
from pehra.model.learner import WARM_AFTER
from pehra.plurals import counted
from pehra.replay.grading.findings import Comparison, InputSummary
from pehra.replay.grading.span import comparable
from pehra.replay.run import Run
from pehra.replay.words import duration
from pehra.units import MINUTE_MS


def caveats(run: Run, source: InputSummary, comparison: Comparison | None) -> list[str]:
    of_results = _of_results(comparison) if comparison else _of_no_results(run, source)
    return [*run.payments.notes, *_of_payments(run), *_of_labels(run, source), *of_results]


def _of_payments(run: Run) -> Iterator[str]:
    if repeats := len(run.repeats):
        yield f"{counted(repeats, 'row')} repeated an earlier payment, and got no second score."
    if strays := len(run.scores) - len(run.periods.plausible):
        yield f"{counted(strays, 'payment')} had a date far from all others. The dates shown leave those out."
    if left_out := int((~comparable(run)).sum()):
        yield (
            f"The comparison leaves out {counted(left_out, 'payment')} from stretches with an empty score "
            "column. To grade them, rename that column."
        )


def _of_labels(run: Run, source: InputSummary) -> Iterator[str]:
    window_ms, delay_ms = run.settings.labels.window_ms, source.median_delay_ms
    if unmatched := int((run.feed.positions == ABSENT).sum()):
        yield f"{unmatched:,} of {source.labels:,} labels name no payment of the file."
    if ambiguous := run.counts["labels", "ambiguous"]:
        yield (
            f"{counted(ambiguous, 'label')} named an id that several payments share, and went unlearnt. "
            "If another column tells them apart, use --column id=HEADER."
        )
    if held := run.counts["labels", "suspect"]:
        yield f"{counted(held, 'label')} looked like a broken feed and went unlearnt. See labels.guard."
    if delay_ms is None or not source.reports:
        return
    if premature := int((run.feed.delays_ms < 0).sum()):
        yield f"{counted(premature, 'report')} came before the payment itself, which flatters Pehra."
    if delay_ms < MINUTE_MS:
        yield "Most fraud is labelled as it happens. Real reports come later, so this flatters Pehra."
    elif delay_ms > window_ms:
        yield f"Most reports come after labels.window ({duration(window_ms)}), and are lost. Raise it."


def _of_no_results(run: Run, source: InputSummary) -> Iterator[str]:
    if source.reports and not run.warm.any():
        yield (
            f"The model never finished warming up, which takes {WARM_AFTER} frauds and {WARM_AFTER} good "
            "payments. Its scores mean nothing."
        )
    if run.payments.texts:
        yield "No fraud could be graded, so there is nothing for --segment to break down."


def _of_results(comparison: Comparison) -> Iterator[str]:
    by_chance = comparison.frauds / comparison.payments
    if any(one.key == "yours" and one.average_precision < 0.8 * by_chance for one in comparison.contenders):
        yield "Your score did worse than chance. If a low score means risk, negate the column."
