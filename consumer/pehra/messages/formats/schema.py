"""What a schema registry gives, and what a format makes of it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pehra.errors import PehraError
from pehra.messages.batch import attempt
from pehra.messages.formats.shape import UNDECODABLE, Shape
from pehra.messages.vocabulary import Cause, Unreadable

MAX_DEPTH = 100  # Protobuf's own limit, which Avro is held to as well


class Schema(NamedTuple):
    format: str
    """As the registry names it, such as AVRO."""
    text: str
    """For Protobuf, a FileDescriptorProto in base64."""
    references: dict[str, str]
    """The text of each schema that it needs, by name, and each after those that it needs in turn."""


FindSchema = Callable[[int], Schema | None]
Decoded = tuple[list[Any], dict[int, Unreadable]]
"""An object of the wanted shape for each message, and the errors by place."""
Decode = Callable[[Sequence[bytes]], Decoded]
"""Takes messages of one schema, without their prefix."""


class RegistryDown(PehraError):
    """The registry cannot say just now what a schema is. The same messages should be offered again."""


def each_decoded(read: Callable[[bytes], Any], values: Sequence[bytes], shape: Shape) -> Decoded:
    def decode(value: bytes) -> Any:
        try:
            return read(value)
        except UNDECODABLE:
            complaint = f"does not match its schema, or is nested more than {MAX_DEPTH} deep"
            raise Unreadable(Cause.SCHEMA_REGISTRY, complaint) from None

    try:
        return list(map(read, values)), {}
    except UNDECODABLE:
        return attempt(decode, values, shape.empty)
