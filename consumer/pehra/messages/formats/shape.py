"""The paths that Pehra wants from a message, as a type. A decoder then builds nothing else."""

from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from operator import iadd
from typing import Any

import msgspec
from msgspec.structs import astuple

from pehra.messages.batch import Keys
from pehra.messages.columns import Column

UNDECODABLE = (ValueError, RecursionError, OverflowError)


class Shape:
    def __init__(self, paths: Iterable[Keys]) -> None:
        self._paths = list(paths)
        below: dict[str, list[Keys]] = {}
        for path in self._paths:
            below.setdefault(path[0], []).extend([path[1:]] if path[1:] else [])
        self.keys: dict[str, Shape | None] = {
            key: Shape(rest) if rest else None for key, rest in below.items()
        }
        """What is wanted under each key. None stands for the value itself."""
        self.columns = {key: slice(place, None, len(self.keys)) for place, key in enumerate(self.keys)}
        names = {f"key{place}": key for place, key in enumerate(self.keys)}
        fields = [(name, _type_of(self.keys[key]), None) for name, key in names.items()]
        self.type = msgspec.defstruct("Wanted", fields, rename=names, gc=False)
        self.empty = self.type()
        self.from_json = msgspec.json.Decoder(self.type).decode

    def under_any_key(self) -> "Shape | None":
        deeper = [path[1:] for path in self._paths if path[1:]]
        return Shape(deeper) if deeper else None

    def as_object(self, value: Any) -> Any:
        """The object that a value is, or that it holds as JSON text. An empty one for anything else."""
        if type(value) is str:
            with suppress(*UNDECODABLE):
                return self.from_json(value)
        return value if type(value) is self.type else self.empty


def _type_of(inner: Shape | None) -> Any:
    return inner.type | str | list[msgspec.Raw] | int | float | bool | None if inner else Any


class Objects:
    """Decoded objects of one shape, turned into a column for each key."""

    def __init__(self, shape: Shape, objects: Column) -> None:
        self._shape = shape
        # Slices of one flat list. zip(*rows) would keep a tuple for each row, and trigger the collector.
        self._flat: list[Any] = reduce(iadd, map(astuple, objects), [])
        self._inside: dict[str, Objects] = {}

    @classmethod
    def within(cls, shape: Shape, values: Column) -> "Objects":
        return cls(
            shape, values if set(map(type, values)) <= {shape.type} else list(map(shape.as_object, values))
        )

    def at(self, path: Keys) -> Column:
        if len(path) == 1:
            return self._flat[self._shape.columns[path[0]]]
        if path[0] not in self._inside:
            self._inside[path[0]] = self.under(path[0])
        return self._inside[path[0]].at(path[1:])

    def under(self, key: str, rows: Iterable[object] | None = None) -> "Objects":
        """The objects under a key. Where `rows` is given, those that it does not mark count as empty."""
        values, shape = self.at((key,)), self._shape.keys[key]
        assert shape is not None
        if rows is not None:
            values = [value if wanted else None for value, wanted in zip(values, rows, strict=True)]
        return Objects.within(shape, values)
