"""Messages or a file's rows, read a field at a time because that is faster, and what became of each."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from pehra.messages.columns import UNUSUAL, Column
from pehra.messages.vocabulary import MAX_TEXT_LENGTH, Skip, Unreadable, is_missing, word

Keys = tuple[str, ...]
"""A path through nested objects."""

SKIP, ANY_OTHER = "skip", "*"
OR_ELSE = " ?? "
"""Separates the sources of a field that is mapped to several."""
_FEWEST_FOR_A_COLUMN = 8
_REMEMBERED = 10_000


class _Memo(dict[Any, Any]):
    """What each value was read as. A plain look-up costs a third of a call through `lru_cache`."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __missing__(self, value: Any) -> Any:
        result = self._read(value)
        if len(self) >= _REMEMBERED:
            self.clear()
        # To a dict True, 1 and 1.0 are one key, so it may be kept only if all are read alike.
        same_key = [bool(value), int(value)] if value in (0, 1) else []
        read_alike = attempt(self._read, same_key, None)[0] == [result] * len(same_key)
        if read_alike and len(str(value)) <= MAX_TEXT_LENGTH:
            self[value] = result
        return result


@dataclass(frozen=True)
class Field:
    name: str
    sources: tuple[str, ...]
    """The user's column or dotted path. Where there are several, the first that holds a value counts."""
    read: Callable[[Any], Any]
    """Turns one value, or None, into what Pehra keeps. Raises `Unreadable`."""
    read_usual: Callable[[Column], Any] | None = None
    """Reads a whole column at once; see `columns`. None for a field of few values, which are cached."""
    strict: bool = False
    """Whether a fault costs the whole row. Otherwise the value counts as missing."""
    words: Mapping[str, str] = field(default_factory=dict)
    """The user's words, and Pehra's for them."""

    @cached_property
    def paths(self) -> list[Keys]:
        return [tuple(source.split(".")) for source in self.sources]

    @cached_property
    def missing(self) -> Any:
        """What a missing value is read as, or None if it is refused."""
        return attempt(self.read, [None], None)[0][0]

    @cached_property
    def remembered(self) -> Callable[[Any], Any]:
        return _Memo(self.read).__getitem__

    def reason(self, fault: Unreadable) -> str:
        mapped = len(self.sources) == 1 and self.sources[0] != self.name
        return f"{self.name}{f' ({self.sources[0]})' if mapped else ''} {fault.complaint}"


MESSAGE = Field("the message", (), str)


class Fault(NamedTuple):
    field: Field
    error: Unreadable
    value: Any = None


class Rows(Protocol):
    """What every format is decoded into."""

    size: int
    faults: dict[int, Fault]
    skips: dict[int, Skip]

    def at(self, path: Keys) -> Column:
        """Each row's value, or None."""


class Batch:
    """Each row is kept, rejected for its first fault, or skipped. A skip outranks a fault.

    An *index* is a row's position in the whole batch. A *place* is its position in a column, which lacks the
    rows that `drop` has taken out.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows, self.faults, self.skips = rows, dict(rows.faults), dict(rows.skips)
        self.optional_faults: list[tuple[int, Fault]] = []
        """The faults in optional fields, each with its row's index."""
        self.indexes: range | list[int] = range(rows.size)
        self.drop()

    def drop(self) -> None:
        """Read no more of the rows that have been rejected or skipped so far."""
        if self.faults or self.skips:
            self.indexes = self.kept_indexes()

    def column(self, field: Field) -> Column:
        """The field's values as they were sent."""
        return self.undropped(first_present(map(self.rows.at, field.paths)))

    def undropped(self, column: Column) -> Column:
        return column if len(self.indexes) == len(column) else [column[index] for index in self.indexes]

    def read(self, field: Field, values: Column | None = None) -> Any:
        """The field's values as Pehra keeps them, or just one if no row has the field."""
        values = self.column(field) if values is None else values
        if is_empty(values) and field.missing is not None:
            return field.missing
        if field.words:
            values = self._translated(field, values)
        read, errors = _read_all(field, values)
        for place, error in errors.items():
            self.add_fault(place, Fault(field, error, values[place]))
        return read

    def add_fault(self, place: int, fault: Fault) -> None:
        if fault.field.strict:
            self.faults.setdefault(self.indexes[place], fault)
        else:
            self.optional_faults.append((self.indexes[place], fault))

    def skip(self, places: Iterable[int], why: Skip) -> None:
        for place in places:
            self.skips.setdefault(self.indexes[place], why)

    def kept_indexes(self) -> list[int]:
        return [index for index in self.indexes if index not in self.faults and index not in self.skips]

    def kept_places(self) -> list[int] | None:
        """Where in a column the rows are that are neither rejected nor skipped. None if all are."""
        if len(self.faults.keys() | self.skips.keys()) == self.rows.size - len(self.indexes):
            return None
        places: list[int] = np.searchsorted(self.indexes, self.kept_indexes()).tolist()
        return places

    def rejected(self) -> list[tuple[int, Fault]]:
        return [(index, self.faults[index]) for index in sorted(self.faults.keys() - self.skips.keys())]

    def kept_optional_faults(self) -> list[tuple[int, Fault]]:
        """The faults in optional fields of the rows that are kept."""
        lost = self.faults.keys() | self.skips.keys()
        return [(index, fault) for index, fault in self.optional_faults if index not in lost]

    def _translated(self, field: Field, values: Column) -> Column:
        words, other = field.words, field.words.get(ANY_OTHER)
        meant = [
            words.get(word(value), value if not other or is_missing(value) else other) for value in values
        ]
        self.skip((place for place, value in enumerate(meant) if value == SKIP), Skip.VALUE)
        return meant


def is_empty(values: Column) -> bool:
    return not values or (values[0] is None and values.count(None) == len(values))


def first_present(columns: Iterable[Column]) -> Column:
    """Each row's first value that is not None."""
    found, *others = columns
    for other in others:
        if not is_empty(other):
            found = [second if first is None else first for first, second in zip(found, other, strict=True)]
    return found


def attempt(
    read: Callable[[Any], Any], values: Column, instead: Any
) -> tuple[list[Any], dict[int, Unreadable]]:
    """Each value as read, with `instead` for those that cannot be, and the errors by place."""
    results: list[Any] = []
    errors = {}
    remaining = map(read, values)
    while len(results) < len(values):
        try:
            results.extend(remaining)  # keeps what it has read when a value raises
        except Unreadable as error:
            errors[len(results)] = error.with_traceback(None)
            results.append(instead)
    return results, errors


def _read_all(field: Field, values: Column) -> tuple[Any, dict[int, Unreadable]]:
    try:
        if not field.read_usual:
            return list(map(field.remembered, values)), {}
        if len(values) >= _FEWEST_FOR_A_COLUMN:
            return field.read_usual(values), {}
    except UNUSUAL:
        pass
    return attempt(field.read, values, field.missing or 0)
