"""Markdown tables of medians and their spread."""

import sys
from statistics import median


def note(text):
    """Progress goes to stderr, apart from the tables."""
    print(text, file=sys.stderr, flush=True)


def spread(values, digits=0):
    """The median, then the least and the most."""
    if not (known := [value for value in values if value is not None]):
        return "–"
    middle, least, most = (f"{pick(known):,.{digits}f}" for pick in (median, min, max))
    return middle if least == most else f"{middle} ({least} to {most})"


def column(runs, name):
    return [run.get(name) for run in runs]


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
