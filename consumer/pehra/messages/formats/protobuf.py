"""Protobuf: builds the message's class from the registry's descriptors, and reads Pehra's fields from it."""

from base64 import b64decode
from collections.abc import Callable
from datetime import UTC
from functools import lru_cache, partial
from operator import attrgetter, methodcaller
from typing import Any

from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError

from pehra.messages.formats.schema import MAX_DEPTH, Decode, Schema, each_decoded
from pehra.messages.formats.shape import Shape

Read = Callable[[Any], Any]


def decoder(schema: Schema, shape: Shape) -> Decode:
    pool = descriptor_pool.DescriptorPool()
    for name, text in [*schema.references.items(), ("the schema", schema.text)]:
        described = FileDescriptorProto.FromString(b64decode(text))
        described.name = name
        _add(pool, described)

    @lru_cache(maxsize=64)
    def reader(indexes: tuple[int, ...]) -> tuple[Read, Read]:
        """Each index is a message's place in the file, or in the message before."""
        names, inner = [described.package] * bool(described.package), described.message_type
        for index in indexes or (0,):
            names.append(inner[index].name)
            inner = inner[index].nested_type
        descriptor = pool.FindMessageTypeByName(".".join(names))
        return message_factory.GetMessageClass(descriptor).FromString, _object(descriptor, shape)

    def read(value: bytes) -> Any:
        try:
            indexes, body = _split(value)
            parse, convert = reader(indexes)
            return convert(parse(body))
        except (DecodeError, IndexError, json_format.Error, TypeError) as error:
            raise ValueError from error

    return partial(each_decoded, read, shape=shape)


def _split(value: bytes) -> tuple[tuple[int, ...], bytes]:
    """A count and that many indexes come first, as zigzag numbers. They pick a message in the file."""
    numbers, number, shift = [], 0, 0
    for place, byte in enumerate(value[: 2 * MAX_DEPTH], 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number >> 1)
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]), value[place:]
            number = shift = 0
    raise ValueError


def _add(pool: Any, described: FileDescriptorProto) -> None:
    """A registry leaves out the files that come with Protobuf, such as timestamp.proto."""
    for name in described.dependency:
        try:
            pool.FindFileByName(name)
        except KeyError:
            _add(
                pool,
                FileDescriptorProto.FromString(descriptor_pool.Default().FindFileByName(name).serialized_pb),
            )
    pool.Add(described)


def _object(descriptor: Any, shape: Shape) -> Read:
    fields = {field.json_name: field for field in descriptor.fields} | dict(descriptor.fields_by_name)
    reads = {
        attribute: _field(fields[key], inner)
        for attribute, (key, inner) in zip(shape.type.__struct_fields__, shape.keys.items(), strict=True)
        if key in fields
    }
    return lambda message: shape.type(**{attribute: read(message) for attribute, read in reads.items()})


def _field(field: Any, shape: Shape | None) -> Read:
    get, convert = attrgetter(field.name), _conversion(field, shape)
    if field.has_presence:
        return lambda message: (convert or _same)(get(message)) if message.HasField(field.name) else None
    return (lambda message: convert(get(message))) if convert else get


def _conversion(field: Any, shape: Shape | None) -> Read | None:
    held = field.message_type
    if held and held.GetOptions().map_entry and shape:
        value = held.fields_by_name["value"]
        converts = {key: _conversion(value, inner) or _same for key, inner in shape.keys.items()}
        return lambda found: shape.type(
            *(read(found[key]) if key in found else None for key, read in converts.items())
        )
    if field.is_repeated:
        return lambda _: []  # no field takes a list, so one that reads this is refused
    if field.enum_type:
        return {
            one.number: one.name for one in field.enum_type.values if not one.name.endswith("UNSPECIFIED")
        }.get
    if not held:
        return None
    if shape:
        return _object(held, shape)
    if held.full_name == "google.protobuf.Timestamp":
        return methodcaller("ToDatetime", UTC)
    return partial(
        json_format.MessageToDict, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def _same(value: Any) -> Any:
    return value
