"""Bytes become rows here. Plain JSON needs no more, and a schema registry names the format of the rest.

Each format is a module here, named as the registry names it, with a function `decoder` like that of `avro`.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from importlib import import_module
from itertools import repeat
from pkgutil import iter_modules
from typing import Any, cast

from pehra.messages.batch import MESSAGE, Fault, Keys
from pehra.messages.formats.debezium import Unwrapped, with_envelopes
from pehra.messages.formats.json import decode_json
from pehra.messages.formats.schema import Decode, Decoded, FindSchema, Schema
from pehra.messages.formats.shape import UNDECODABLE, Objects, Shape
from pehra.messages.vocabulary import MAX_MESSAGE_BYTES, Cause, Unreadable

_PREFIX_BYTES = 5  # a zero, then the schema's id
_SCHEMAS_KEPT = 1000


class Messages(Unwrapped):
    def __init__(self, shape: Shape, objects: list[Any], errors: dict[int, Unreadable]) -> None:
        super().__init__(Objects(shape, objects))
        self.size = len(objects)
        self.faults = {index: Fault(MESSAGE, error) for index, error in errors.items()}


class Decoder:
    """A faulty message becomes a fault of its row. Only an outage of the registry raises, as RegistryDown."""

    def __init__(self, paths: Sequence[Keys], find_schema: FindSchema | None = None) -> None:
        self._shape, self._find_schema = Shape(with_envelopes(paths)), find_schema
        self._by_prefix = lru_cache(_SCHEMAS_KEPT)(self._load)

    def decode(self, values: Sequence[Any]) -> Messages:
        """A batch is nearly always valid and of one schema, so it is first tried as a whole."""
        if values and all(values) and max(map(len, values)) <= MAX_MESSAGE_BYTES:
            if not (prefix := _prefix(values[0])):
                try:
                    return Messages(self._shape, list(map(self._shape.from_json, values)), {})
                except UNDECODABLE:
                    pass
            elif all(map(bytes.startswith, values, repeat(prefix))):
                return Messages(self._shape, *self._registered(prefix, values))
        return self._decode_by_schema(values)

    def _decode_by_schema(self, values: Sequence[Any]) -> Messages:
        """Decode the messages of each schema together, and find the faulty ones."""
        groups: dict[bytes, list[int]] = defaultdict(list)
        for index, value in enumerate(values):
            groups[_prefix(value)].append(index)
        objects: list[Any] = [None] * len(values)
        errors: dict[int, Unreadable] = {}
        for prefix, indexes in groups.items():
            group = [values[index] for index in indexes]
            decoded, failed = self._registered(prefix, group) if prefix else decode_json(self._shape, group)
            errors |= {indexes[place]: error for place, error in failed.items()}
            for index, one in zip(indexes, decoded, strict=True):
                objects[index] = one
        return Messages(self._shape, objects, errors)

    def _registered(self, prefix: bytes, values: Sequence[bytes]) -> Decoded:
        try:
            decode = self._by_prefix(prefix)
        except Unreadable as error:
            return [self._shape.empty] * len(values), dict.fromkeys(range(len(values)), error)
        return decode([value[_PREFIX_BYTES:] for value in values])

    def _load(self, prefix: bytes) -> Decode:
        if not self._find_schema:
            raise Unreadable(
                Cause.SCHEMA_REGISTRY, "starts with a schema-registry prefix; set schema_registry.url"
            )
        schema_id = int.from_bytes(prefix[1:])
        if not (schema := self._find_schema(schema_id)):
            raise Unreadable(
                Cause.SCHEMA_REGISTRY, f"has schema {schema_id}, which the registry does not know"
            )
        make_decoder = _decoder_of(schema)
        try:
            return make_decoder(schema, self._shape)
        except Exception as error:  # each format's library has its own, and a schema is anybody's to register
            complaint = f"has schema {schema_id}, which is not valid ({type(error).__name__})"
            raise Unreadable(Cause.SCHEMA_REGISTRY, complaint) from None


def _prefix(value: bytes | None) -> bytes:
    is_registered = value and value[0] == 0 and _PREFIX_BYTES <= len(value) <= MAX_MESSAGE_BYTES
    return value[:_PREFIX_BYTES] if value and is_registered else b""


def _decoder_of(schema: Schema) -> Callable[[Schema, Shape], Decode]:
    """A format's library is slow to import, so its module is loaded only when a message needs it."""
    name = schema.format.lower()
    is_module = any(found.name == name for found in iter_modules(__path__))
    if is_module and hasattr(module := import_module(f"{__name__}.{name}"), "decoder"):
        return cast("Callable[[Schema, Shape], Decode]", module.decoder)
    raise Unreadable(Cause.SCHEMA_REGISTRY, "has a schema in a format that Pehra does not read")
