"""The stored form of every internal message: one version byte, then MessagePack.

An array is stored with its field names and types, so a later release can match fields by name.
"""

import os
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, BinaryIO

import msgspec
import numpy as np

from pehra.arrays import interned
from pehra.compiled import Array
from pehra.errors import FormatError

VERSION = 2
_PREFIX = bytes([VERSION])
_RENAMED = {"tells": "updates_reputation", "teaches": "updates_weights", "unheard": "failed"}
"""Fields that format 1 stored under another name."""
STREAMED: Any = msgspec.Raw(os.urandom(16))
"""Stands in a message for the list whose items `write` is given."""
_ARRAY_32 = b"\xdd"  # MessagePack's mark for a list, which its length follows in four bytes


def encode(message: msgspec.Struct) -> bytes:
    return _PREFIX + _ENCODER.encode(message)


def write(file: BinaryIO, message: msgspec.Struct, items: Iterable[object]) -> None:
    """As `encode`, for a message with a list that is too large to hold in memory; see STREAMED."""
    body, count = _ENCODER.encode(message), 0
    place = body.index(STREAMED)
    file.writelines([_PREFIX, memoryview(body)[:place], _ARRAY_32])
    count_at = file.tell()
    file.write(bytes(4))
    for item in items:
        file.write(_ENCODER.encode(item))
        count += 1
    file.write(memoryview(body)[place + len(STREAMED) :])
    file.seek(count_at)
    file.write(count.to_bytes(4))


def decode(data: bytes, expected: Any) -> Any:
    """Read a message of the expected struct type, or of one in a union of them."""
    if data[:1] > _PREFIX:
        raise FormatError(
            f"Stored data has format {data[0]}, and this release reads up to {VERSION}. "
            "If a newer Pehra wrote it, upgrade this one."
        )
    if data[:1] < b"\x01":
        raise FormatError("Stored data is damaged, or was not written by Pehra: it has no format number")
    try:
        return _decoder(expected).decode(memoryview(data)[1:])
    except (ValueError, TypeError, RecursionError, SyntaxError) as error:  # numpy parses a type as Python
        raise FormatError(f"Stored data is damaged, or was not written by Pehra: {error}") from None


def _pack(array: Array) -> tuple[bytes, tuple[int, ...], bytes]:
    return _describe(array.dtype), array.shape, array.tobytes()


def _unpack(_: type, packed: Any) -> Array:
    description, shape, data = packed
    if not isinstance(data, bytes):
        raise TypeError("expected an array")
    # A copy, because numba would compile everything again for arrays that are read-only.
    return np.frombuffer(bytearray(data), _dtype(description)).reshape(shape)


@lru_cache(maxsize=256)
def _describe(dtype: np.dtype[Any]) -> bytes:
    return msgspec.msgpack.encode(np.lib.format.dtype_to_descr(dtype))


@lru_cache(maxsize=256)
def _dtype(description: bytes) -> np.dtype[Any]:
    dtype = np.lib.format.descr_to_dtype(msgspec.msgpack.decode(description))
    if dtype.names:
        dtype.names = tuple(_RENAMED.get(name, name) for name in dtype.names)
    return interned(dtype)


@lru_cache(maxsize=64)
def _decoder(expected: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(expected, dec_hook=_unpack)


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_pack)
