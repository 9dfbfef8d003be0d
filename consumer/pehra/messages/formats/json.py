"""JSON, plain or from a schema registry. Its schema is not needed, since the message names its own keys."""

import json
from codecs import BOM_UTF8
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from pehra.messages.batch import attempt
from pehra.messages.formats.schema import Decode, Decoded, Schema
from pehra.messages.formats.shape import UNDECODABLE, Shape
from pehra.messages.vocabulary import MAX_MESSAGE_BYTES, Cause, Unreadable


def decoder(_: Schema, shape: Shape) -> Decode:
    return partial(decode_json, shape)


def decode_json(shape: Shape, values: Sequence[bytes | None]) -> Decoded:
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
