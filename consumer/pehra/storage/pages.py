"""The stored form of a page of cached payments: what labels say of them, then the payments, compressed.

The first part has a fixed size, so a label rewrites it in place. The second is written once.
"""

from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import zstandard
from msgspec import Struct

from pehra.arrays import joined
from pehra.compiled import Array, kernel
from pehra.errors import DamagedCache
from pehra.labels.rule import KNOWN
from pehra.messages.internal import Scored

PAGE_ROWS = 256
KNOWN_BYTES = PAGE_ROWS * KNOWN.itemsize + 4


class Cached(NamedTuple):
    """Payments as they were scored, their features' codes, and what is known of each."""

    payments: Array
    codes: Array
    known: Array

    @classmethod
    def join(cls, parts: "list[Cached]") -> "Cached":
        if len(parts) == 1:
            return parts[0]
        payments, codes, known = zip(*parts, strict=True)
        return cls(joined(payments), np.concatenate(codes), joined(known))

    def part(self, start: int, stop: int | None = None) -> "Cached":
        return Cached(self.payments[start:stop], self.codes[start:stop], self.known[start:stop])

    def write(self, start: int, new: "Cached") -> None:
        self.codes[start : start + len(new.codes)] = new.codes
        _copy(new.payments, new.known, self.payments, self.known, start)

    def take(self, places: Array) -> "Cached":
        return Cached(self.payments.take(places), self.codes.take(places, axis=0), self.known.take(places))


@kernel
def _copy(payments: Array, known: Array, to_payments: Array, to_known: Array, start: int) -> None:
    """numpy would copy these rows a field at a time."""
    for i in range(len(payments)):
        to_payments[start + i], to_known[start + i] = payments[i], known[i]


class Layout(Struct, frozen=True):
    """The fields and features with which a segment was written. A later release may have others."""

    no_rows: Array
    features: tuple[str, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.no_rows.dtype


def pack_known(known: Array) -> bytes:
    data = known.tobytes()
    return data + crc32(data).to_bytes(4)


def unpack_known(data: bytes) -> Array:
    if len(data) != KNOWN_BYTES or crc32(data[:-4]).to_bytes(4) != data[-4:]:
        raise DamagedCache("has a page whose labels are damaged")
    return np.frombuffer(bytearray(data[:-4]), KNOWN)


class Codec:
    """Stores each byte of a row beside the same byte of the other rows, where most of them are alike."""

    def __init__(self) -> None:
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self._decompressor = zstandard.ZstdDecompressor()

    def pack(self, page: Cached) -> bytes:
        planes = (part.view(np.uint8).reshape(PAGE_ROWS, -1).T.tobytes() for part in page[:2])
        return pack_known(page.known) + self._compressor.compress(b"".join(planes))

    def unpack(self, data: bytes, layout: Layout) -> Scored:
        size = layout.dtype.itemsize
        try:
            if zstandard.frame_content_size(data) != PAGE_ROWS * (size + 2 * len(layout.features)):
                raise zstandard.ZstdError("it has the wrong size")
            planes = np.frombuffer(self._decompressor.decompress(data), np.uint8).reshape(-1, PAGE_ROWS)
        except zstandard.ZstdError as error:
            raise DamagedCache(f"has a damaged page ({error})") from None
        rows, codes = planes[:size].T.copy(), planes[size:].T.copy()
        return Scored(rows.view(layout.dtype).ravel(), layout.features, codes.view("<u2"))
