"""Fills in the page. It has no script and loads nothing, and all text in it is escaped."""

from datetime import datetime
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from pehra.errors import PehraError
from pehra.messages.currencies import in_currency
from pehra.plurals import counted
from pehra.replay import words
from pehra.replay.grading.findings import Findings
from pehra.replay.report.charts import SHADES, draw


def write_report(findings: Findings, path: Path) -> None:
    comparison, detail = findings.comparison, findings.detail
    page = (
        _templates(findings.source.currency)
        .get_template("report.html")
        .render(
            found=findings,
            charts=draw(findings, comparison, detail) if comparison and detail else {},
            shades=SHADES,
            period=words.duration(findings.period_ms).removeprefix("1 "),
        )
    )
    try:
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise PehraError(f"Cannot write {path}: {error.strerror}.") from None


def _templates(currency: str) -> Environment:
    templates = Environment(
        loader=PackageLoader("pehra.replay.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "money": partial(words.money, currency=currency),
        "in_currency": partial(in_currency, code=currency),
        "percent": words.percent,
        "duration": words.duration,
        "counted": counted,
        "day": words.day,
        "minute": _minute,
        "number": lambda value: f"{round(value):,}".replace("-", "−"),
        "opening": words.opening,
    }
    return templates


def _minute(time: datetime) -> str:
    return f"{time.day} {time:%b, %H:%M}"
