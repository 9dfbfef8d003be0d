"""Bytes become rows here. Plain JSON needs no more, and a schema registry names the format of the rest.

To add a format, write a function like `avro.decoder` and name it in `_decoder_of`.
"""

import json
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import msgspec

from pehra.messages.batch import MESSAGE, Fault, Keys, attempt
from pehra.messages.formats.debezium import Unwrapped, with_envelopes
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
    """No bytes can make it raise, but `find_schema` may, while the registry cannot be reached."""

    def __init__(self, paths: Sequence[Keys], find_schema: FindSchema | None = None) -> None:
        self._shape, self._find_schema = Shape(with_envelopes(paths)), find_schema
        self._by_prefix = lru_cache(_SCHEMAS_KEPT)(self._load)

    def decode(self, values: Sequence[Any]) -> Messages:
        """A batch is nearly always sound and of one schema, and then needs no sorting out."""
        if values and all(values) and max(map(len, values)) <= MAX_MESSAGE_BYTES:
            if not (prefix := _prefix(values[0])):
                try:
                    return Messages(self._shape, list(map(self._shape.from_json, values)), {})
                except UNDECODABLE:
                    pass
            elif all(map(bytes.startswith, values, repeat(prefix))):
                return Messages(self._shape, *self._registered(prefix, values))
        return self._sorted_out(values)

    def _sorted_out(self, values: Sequence[Any]) -> Messages:
        """Decode the messages of each schema together, and find the faulty ones."""
        groups: dict[bytes, list[int]] = defaultdict(list)
        for index, value in enumerate(values):
            groups[_prefix(value)].append(index)
        objects: list[Any] = [None] * len(values)
        errors: dict[int, Unreadable] = {}
        for prefix, indexes in groups.items():
            group = [values[index] for index in indexes]
            decoded, failed = self._registered(prefix, group) if prefix else _json(self._shape, group)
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
    """A format's library is slow to import, so it waits until a message needs it."""
    match schema.format:
        case "JSON":
            return lambda _, shape: partial(_json, shape)
        case "AVRO":
            from pehra.messages.formats import avro

            return avro.decoder
        case "PROTOBUF":
            from pehra.messages.formats import protobuf

            return protobuf.decoder
    raise Unreadable(Cause.SCHEMA_REGISTRY, "has a schema that is not Avro, JSON Schema or Protobuf")


def _json(shape: Shape, values: Sequence[bytes | None]) -> Decoded:
    def decode(value: bytes | None) -> Any:
        if value is None:
            raise Unreadable(Cause.TOMBSTONE, "is a tombstone: it has no value")
        if len(value) > MAX_MESSAGE_BYTES:
            raise Unreadable(Cause.TOO_LARGE, f"is larger than {MAX_MESSAGE_BYTES:,} bytes")
        try:
            return _leniently(shape, value.removeprefix(BOM_UTF8))
        except RecursionError:
            raise Unreadable(Cause.TOO_DEEP, "is nested past the limit of about 1,000 levels") from None
        except UNDECODABLE as error:
            if isinstance(error, msgspec.ValidationError) and value.lstrip()[:1] != b"{":
                raise Unreadable(Cause.WRONG_TYPE, "must be one JSON object") from None
            raise Unreadable(Cause.NOT_JSON, "is not JSON in UTF-8") from None

    return attempt(decode, values, shape.empty)


def _leniently(shape: Shape, value: bytes) -> Any:
    """Python writes a missing number as NaN, which is not JSON. As null it costs only its field."""
    try:
        return shape.from_json(value)
    except msgspec.DecodeError:
        return shape.from_json(msgspec.json.encode(json.loads(value.decode())))
