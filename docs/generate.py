"""Writes the manual's tables of what the code lists. `make generated` runs it."""

import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from pehra.features.catalogue import BUILT_IN
from pehra.features.payment_names import payment_names
from pehra.monitor import catalogue
from pehra.replay.files.formats import KINDS
from pehra.settings import Settings
from pehra.settings.operations import OPERATIONS

HERE = Path(__file__).parent
GENERATED = re.compile(r"(^<!-- `make generated` writes .*? -->\n).*?(?=^<!-- end -->|\Z)", re.M | re.S)


def table(heading, columns, rows):
    lines = [[cell.replace("|", "\\|") for cell in line] for line in (columns, ["---"] * len(columns), *rows)]
    return "\n" + f"## {heading}\n" * bool(heading) + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def code(text):
    return f"`{text}`" if text else ""


def setting(name, field):
    default = "" if field.default is None else json.dumps(field.default)
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    one_of = f" One of {', '.join(map(code, choices))}." if choices else ""
    return code(field.alias or name), code(default), field.description + one_of


def settings():
    sections = {"Top level": {}}
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, BaseModel):
            sections[f"`[{name}]`"] = field.annotation.model_fields
        else:
            sections["Top level"][name] = field
    for heading, fields in sections.items():
        yield table(heading, ["Setting", "Default", "Meaning"], [setting(*each) for each in fields.items()])


def metrics():
    groups = {
        "Counters": {f"{name}_total": entry for name, entry in catalogue.COUNTERS.items()},
        "Histograms": {name: ("le", about) for name, (about, _) in catalogue.HISTOGRAMS.items()},
        "Gauges of a process": catalogue.PROCESS_GAUGES,
        "Gauges of a partition": {
            name: ("stage, partition", about) for name, about in catalogue.PARTITION_GAUGES.items()
        },
        "Gauges of the trainer": catalogue.TRAINER_GAUGES,
    }
    for heading, group in groups.items():
        rows = [(code(f"pehra_{name}"), code(label), about) for name, (label, about) in group.items()]
        yield table(heading, ["Metric", "Labels", "Meaning"], rows)


def features():
    def row(feature):
        value = float(f"{feature.scale.value_at(0.6 if feature.knots != (2,) else 1):.1g}")
        return code(feature.name), f"{value:g}", feature.say(value)

    fields = payment_names(Settings())
    rows = [row(feature) for feature in BUILT_IN if feature.name not in fields]
    yield table("Built in", ["Feature", "A value", "What that says"], rows)


def aggregates():
    of = {"nothing": "", "amount": "`amount`", "any field": "A field or a signal"}
    rows = [(code(name), of[operation.of], operation.about) for name, operation in OPERATIONS.items()]
    yield table("", ["`op`", "`of`", "Gives"], rows) + "\n"


def files():
    rows = [(", ".join(map(code, kind.endings)), kind.about) for kind in KINDS]
    yield table("", ["Name ends in", "Read as"], rows) + "\n"


PAGES = {
    HERE / f"{tables.__name__}.md": tables for tables in (settings, metrics, features, aggregates, files)
}


def render(page):
    tables = "".join(PAGES[page]())
    text, places = GENERATED.subn(lambda found: found[1] + tables, page.read_text(encoding="utf-8"))
    assert places == 1, f"{page} has lost the comment that says where its tables go"
    return text


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(render(page), encoding="utf-8")
