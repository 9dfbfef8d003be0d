"""The demo in a terminal: live plots, or plain lines when piped, and then a summary."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from time import monotonic

import plotext
from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from pehra.cli.demo.story import Story

_PEHRA, _OTHER, _MOVE = "cyan", "yellow", "red"
_REDRAW_S = 0.3
_SETTLING_DAYS = 3

Curves = dict[str, Sequence[float | None]]


class Screen:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=not self._console.is_terminal)

    def busy(self, doing: str) -> AbstractContextManager[object]:
        return self._console.status(doing) if self._console.is_terminal else nullcontext()

    def introduce(self, api_url: str, metrics_url: str, prefix: str | None) -> None:
        self.say("All traffic is synthetic. Pehra blocks a fraud ring, and the ring changes its ways.")
        self.say(f"Serving at {api_url} while it plays. Ask for a score at {api_url}/docs")
        self.say(f"Metrics are at {metrics_url}" + (f", and topics start with {prefix}" if prefix else ""))

    def follow(self, story: Story, ticks: Iterable[None]) -> None:
        if not self._console.is_terminal:
            for line in _lines(story, ticks):
                self.say(line)
            return
        with Live(console=self._console, auto_refresh=False) as live:
            drawn_s = 0.0
            for _ in ticks:
                if monotonic() - drawn_s > _REDRAW_S:
                    live.update(self._frame(story), refresh=True)
                    drawn_s = monotonic()
            live.update(self._frame(story))

    def summarise(self, story: Story) -> None:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        table.add_column("Share of fraud flagged")
        for title in ("Frauds", "Pehra", "Frozen model"):
            table.add_column(title, justify="right")
        for title, from_day, to_day in _stretches(story):
            grade = story.grade(from_day, to_day)
            if grade.frauds:
                table.add_row(
                    title, f"{grade.frauds:,}", _percent(grade.recall), _percent(grade.frozen_recall)
                )
        whole = story.grade(0, story.day)
        self._console.print("", table, "")
        self.say(
            f"Of {whole.payments:,} payments in {story.day:.0f} days, Pehra blocked {whole.blocked:,}; "
            f"{whole.goods_blocked:,} of those were good."
        )
        if not story.simulation.done:
            self.say("Time ran out before the story's end. Give more --seconds.")

    def _frame(self, story: Story) -> Group:
        grades, days = [point.last_day for point in story.plot_points], story.simulation.scenario.days
        errors = [(grade.error, grade.never_flag_error) for grade in grades]
        panels: dict[str, Curves] = {
            "Recall over the last day, %": {
                "Pehra": [_as_percent(grade.recall) for grade in grades],
                "frozen model": [_as_percent(grade.frozen_recall) for grade in grades],
            },
            "Error over the last day, %": {
                "Pehra": [_as_percent(served) for served, _ in errors],
                "never flag": [_as_percent(never) for _, never in errors],
            },
            "Regret, in log loss": {"Pehra": [point.regret for point in story.plot_points]},
        }
        size = min(self._console.width, 120), min(max((self._console.height - 9) // 3, 5), 10)
        return Group(
            Text(f"Day {story.day:.1f} of {days:g}, {story.payments:,} payments", "bold"),
            *(part for title, curves in panels.items() for part in _panel(story, title, curves, size)),
            *(Text(_move_line(*move), _MOVE) for move in story.moves[-2:]),
        )


def _panel(story: Story, title: str, curves: Curves, size: tuple[int, int]) -> tuple[Text, Text]:
    figure, days = plotext.figure, int(story.simulation.scenario.days)
    figure.clear()
    figure.theme("simple")
    figure.plot_size(*size)
    figure.axes(False)
    heading, coloured = Text(title), list(zip(curves.items(), (_PEHRA, _OTHER), strict=False))
    for (name, _), colour in coloured:
        heading.append(f"  ━ {name}", colour)
    known = [0.0, *(y for curve in curves.values() for y in curve if y is not None)]
    low, high = min(known), max(known) or 1
    for day, _ in story.moves:
        figure.draw(figure.signal([day, day], [low, high], marker=plotext.marker("│", _MOVE)).lines())
    for (_, curve), colour in reversed(coloured):
        if points := [(m.day, y) for m, y in zip(story.plot_points, curve, strict=True) if y is not None]:
            marker = plotext.marker("braille", colour)
            figure.draw(figure.signal(*map(list, zip(*points, strict=True)), marker=marker).lines())
    figure.ruler("x").lim(0, days).ticks(
        list(range(0, days + 1, 3)), [f"day {d}" for d in range(0, days + 1, 3)]
    )
    figure.ruler("y").lim(low, high).ticks([low, high], [f"{y:5.{int(high < 10)}f} " for y in (low, high)])
    plot = Text.from_ansi(figure.build().string().rstrip("\n"), no_wrap=True)
    return heading, plot


def _lines(story: Story, ticks: Iterable[None]) -> Iterator[str]:
    """One for each day, and one for each move."""
    day = moves = 0
    for _ in ticks:
        yield from (_move_line(*move) for move in story.moves[moves:])
        moves = len(story.moves)
        if int(story.day) > day:
            day, regret = int(story.day), story.plot_points[-1].regret
            grade = story.grade(day - 1, day)
            yield (
                f"day {day:2}  recall {_percent(grade.recall):>4} "
                f"(frozen {_percent(grade.frozen_recall):>4})  "
                f"error {_percent(grade.error, 2)} (never flag {_percent(grade.never_flag_error, 2)})  "
                f"regret {'-' if regret is None else round(regret)}"
            )


def _stretches(story: Story) -> Iterator[tuple[str, float, float]]:
    days = [day for day, _ in story.moves] + [story.day]
    yield "Before the ring moves", min(_SETTLING_DAYS, days[0] / 2), days[0]
    for number, (moved, until) in enumerate(pairwise(days), 1):
        yield f"Move {number}: the first day", moved, min(moved + 1, until)
        yield f"Move {number}: from the fourth day", min(moved + _SETTLING_DAYS, until), until


def _move_line(day: float, description: str) -> str:
    return f"Day {day:.1f}: {description}."


def _as_percent(share: float | None) -> float | None:
    return share and 100 * share


def _percent(share: float | None, digits: int = 0) -> str:
    return "-" if share is None else f"{share:.{digits}%}"
