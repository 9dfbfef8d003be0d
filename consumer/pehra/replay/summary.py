"""A backtest's findings in the terminal. Text from a file is never read as markup."""

from collections.abc import Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from pehra.messages.currencies import in_currency
from pehra.plurals import counted
from pehra.replay.grading.findings import Breakdown, Comparison, Findings, Rejected, RuleGrade
from pehra.replay.words import day, duration, money, opening, percent


def summary(findings: Findings) -> Iterator[RenderableType]:
    comparison, source, currency = findings.comparison, findings.source, findings.source.currency
    if rejected := sum(file.rows for file in findings.rejected):
        yield Text(f"INCOMPLETE: {counted(rejected, 'row')} could not be read.", "bold red")
    yield Text(findings.verdict.headline, "bold")
    yield Text(findings.verdict.text + "\n")
    if comparison:
        yield _table(comparison, currency)
        span = f"{day(comparison.first)} to {day(comparison.last)}"
        extra = ", and your rules' alerts come on top" if findings.rules else ""
        yield Text(f"\nGraded from {span}. The alert budget is {comparison.budget}{extra}.")
    if comparison and (blocks := comparison.blocks):
        yield Text(
            f"Blocking would have stopped {counted(blocks.frauds, 'fraud')} "
            f"({money(blocks.fraud_rupees, currency)}) "
            f"and {counted(blocks.goods, 'good payment')} ({money(blocks.good_rupees, currency)})."
        )
    if findings.rules:
        yield from (Text(), _rules_table(findings.rules, currency))
        yield Text("Only it: frauds that nothing else flagged. Model too: hits with a high score.", "dim")
    for breakdown in findings.breakdowns:
        yield from (Text(), _segments_table(breakdown, currency))
    if findings.rules or findings.breakdowns:
        yield Text()
    if findings.detail:
        regret, alarms = findings.detail.regret, counted(len(findings.drifts), "drift alarm")
        recent = f"{regret.recent:,.0f} in the last {duration(regret.recent_ms)}"
        yield Text(f"Regret is {regret.total:,.0f} in all, and {recent}. Pehra raised {alarms}.")
    yield Text(f"Scored {counted(source.payments, 'payment')}, {day(source.first)} to {day(source.last)}.")
    yield Text(f"{source.about_labels} {source.about_truth}")
    for warning in findings.warnings:
        yield Text.assemble(("Note: ", "yellow"), warning)


def rejected_rows(rejected: Rejected) -> Text:
    return Text.assemble(
        (f"REJECTED: {counted(rejected.rows, 'row')} of {rejected.file} could not be read.", "bold red"),
        f" No figure includes them. See {rejected.written_to}.",
        *(f"\n  {line}" for line in rejected.first),
    )


def _table(comparison: Comparison, currency: str) -> Table:
    table = _figures(
        f"With {counted(comparison.alerts, 'alert')}",
        "Frauds",
        "Recall",
        in_currency("Rupees", currency),
        "Avg precision",
    )
    for one in comparison.contenders:
        figures = (
            f"{one.caught:,}",
            percent(one.recall),
            money(one.rupees_caught, currency),
            f"{one.average_precision:.3f}",
        )
        table.add_row(opening(one.name), *figures, style="bold" if one.key == "pehra" else None)
    return table


def _rules_table(rules: list[RuleGrade], currency: str) -> Table:
    table = _figures(
        "Rule, on the whole file",
        "Hits",
        "Precision",
        "Only it",
        in_currency("Their rupees", currency),
        "Model too",
    )
    for rule in rules:
        remarks = [rule.action] * (rule.action != "review") + ["shadow"] * rule.shadow
        only = (
            ("–", "–")
            if rule.only_rupees is None
            else (f"{rule.only_frauds:,}", money(rule.only_rupees, currency))
        )
        figures = (f"{rule.hits:,}", percent(rule.precision), *only, percent(rule.model_overlap))
        table.add_row(Text.assemble(rule.name, *((f" ({remark})", "dim") for remark in remarks)), *figures)
    return table


def _segments_table(breakdown: Breakdown, currency: str) -> Table:
    table = _figures(
        f"By {breakdown.field}",
        "Payments",
        "Frauds",
        "Recall",
        "Alerts",
        "Precision",
        in_currency("Rupees caught", currency),
    )
    for name, one in breakdown.named():
        counts = (f"{one.payments:,}", f"{one.frauds:,}", percent(one.recall), f"{one.alerts:,}")
        table.add_row(Text(name), *counts, percent(one.precision), money(one.rupees_caught, currency))
    return table


def _figures(subject: str, *titles: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    table.add_column(Text(subject), overflow="fold")
    for title in titles:
        table.add_column(title, justify="right", no_wrap=True)
    return table
