"""Which of a file's columns holds each field."""

import re
from collections.abc import Mapping, Sequence

from pehra.errors import PehraError
from pehra.messages.batch import Field, Keys
from pehra.messages.currencies import currency_in
from pehra.messages.zones import zone_in
from pehra.replay.files.table import Table, looks_like_data, plain
from pehra.replay.words import listed

_SHOWN_HEADERS, _SHOWN_UNUSED = 60, 12
_LOOK_ALIKES = {
    "currency": r"[^.]*(currency|ccy)(code|cd|iso|name|id|type|\(.*\))?|curr?",
    # A person's own zone is not the one that the time is written in.
    "timezone": r"(?!user|device|paye|customer|client|browser)[^.]*(timezone|tz|utcoffset)[^.]*|zone|offset",
}
"""Headers that count even if unmapped. To ignore a currency or a zone would silently skew the results."""
_DISPENSABLE = ("date", "score")
"""If several columns could be one of these, none is read. For any other field that is an error."""


def find_columns(file: str, table: Table, field: Field, mapped: bool) -> list[Keys]:
    """The path of each of the field's sources that the file has."""
    found = [paths for source in field.sources if (paths := _matches(table, source))]
    if not (found or mapped):
        found = [[path for path in table.headers if _resembles(".".join(path), field.name)]]
        if field.name == "timezone":  # only their cells can show which holds zones
            return found[0]
    for paths in found:
        if len(paths) > 1 and (mapped or field.name not in _DISPENSABLE):
            raise PehraError(
                f"{file} has {len(paths)} columns that could be {field.name}: {_listed(paths)}. "
                "Rename all but one, or map the field to one of them."
            )
    return list(dict.fromkeys(paths[0] for paths in found if len(paths) == 1))


def is_guess(field: Field, path: Keys) -> bool:
    """Whether a column only resembles the field's."""
    return not any(plain(source) == plain(".".join(path)) for source in field.sources)


def lacking(file: str, table: Table, missing: Mapping[str, Keys], how_to_map: str) -> PehraError:
    """`how_to_map` is what to type, with {} for the field."""
    fields = [name for name in missing if " " not in name]  # the others are for --segment or `where`
    lacks = ", ".join(
        repr(sources[0]) if name not in fields else name if name in sources else f"{name} ({sources[0]!r})"
        for name, sources in missing.items()
    )
    data_cells = sum(looks_like_data(header[0]) for header in table.headers)
    if table.has_header_row and 2 * data_cells >= len(table.headers):
        return PehraError(
            f"{file} seems to have no header row: it begins with {_listed(table.headers)}. "
            f"Add a first row that names its columns, including {lacks}."
        )
    remedy = f" Name yours with {' '.join(map(how_to_map.format, fields))}" if fields else ""
    return PehraError(f"{file} has no column for {lacks}. Its headers are: {_listed(table.headers)}.{remedy}")


def unused_note(headers: list[Keys], fields: Sequence[str], how_to_map: str) -> str:
    """A column such as Status changes the results, and nothing else would show that it was passed over."""
    option = how_to_map.format(fields[0] if len(fields) == 1 else "FIELD")
    return (
        f"These columns were not used: {_listed(headers, _SHOWN_UNUSED)}. "
        f"If one holds {listed(fields, 'or')}, map it with {option}."
    )


def _matches(table: Table, source: str) -> list[Keys]:
    """By the very name, or else by a like one, or else as a path into JSON that a column holds as text."""
    alike = [path for path in table.headers if plain(".".join(path)) == plain(source)]
    if alike or not table.has_header_row or "." not in source:
        return [path for path in alike if ".".join(path) == source] or alike
    column, _, key = source.rpartition(".")
    return [(*path, key) for path in _matches(table, column)]


def _resembles(header: str, name: str) -> bool:
    """Such as "Txn Currency", "Time (UTC)" or "amount_usd"."""
    if name in _LOOK_ALIKES:
        return bool(re.fullmatch(_LOOK_ALIKES[name], plain(header)))
    note = re.fullmatch(
        rf"(?i){name}[ _]*(\(.+\)|[ _][a-z]{{3,4}})" if name in ("time", "date", "amount") else "", header
    )
    return bool(note and (currency_in if name == "amount" else zone_in)(header))


def _listed(headers: list[Keys], most: int = _SHOWN_HEADERS) -> str:
    """Quoted, so that a control character in a header cannot reach the terminal."""
    more = f" and {len(headers) - most} more" if len(headers) > most else ""
    return ", ".join(repr(".".join(header)[:80]) for header in headers[:most]) + more
