"""A sealed segment's ids: sorted, memory-mapped, and behind a Bloom filter since most lookups miss."""

import mmap
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_digest

from pehra.compiled import Array, kernel
from pehra.errors import DamagedCache
from pehra.index import ABSENT

_KEYS_A_WORD = 4
"""Sixteen bits of filter for each key let through one miss in 200."""


class IdFile:
    def __init__(self, path: Path, count: int) -> None:
        words = _words(count)
        with path.open("rb") as file:
            if path.stat().st_size != 8 + 8 * words + 12 * count:
                raise DamagedCache(f"has a file of the wrong size, {path.name}")
            data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        if xxh3_64_digest(data[8:]) != data[:8]:
            raise DamagedCache(f"has a damaged file, {path.name}")
        self._filter = np.frombuffer(data, "<u8", words, 8)
        self._keys = np.frombuffer(data, "<u8", count, 8 + 8 * words)
        self._places = np.frombuffer(data, "<u4", count, 8 + 8 * (words + count))

    @staticmethod
    def encode(keys: Array, places: Array) -> bytes:
        """`keys` are in order, and each has its place in the segment."""
        body = b"".join([_filter_of(keys, _words(len(keys))).data, keys.data, places.astype("<u4").data])
        return xxh3_64_digest(body) + body

    def find(self, keys: Array, first_serial: int, serials: Array) -> int:
        """Fill in those of `serials` that are ABSENT and whose keys are here. Returns how many remain."""
        return _find(self._filter, self._keys, self._places, keys, first_serial, serials)


def _words(count: int) -> int:
    return count // _KEYS_A_WORD + 1


@kernel
def _word_and_bits(key: np.uint64, words: int) -> tuple[int, np.uint64]:
    """The lowest bits chose the key's partition, so they are alike here and are not used."""
    bits = np.uint64(0)
    for shift in range(8, 32, 6):
        bits |= np.uint64(1) << (key >> np.uint64(shift) & np.uint64(63))
    return int(np.int64(key >> np.uint64(32))) * words >> 32, bits


@kernel
def _filter_of(keys: Array, words: int) -> Array:
    bloom = np.zeros(words, np.uint64)
    for key in keys:
        word, bits = _word_and_bits(key, words)
        bloom[word] |= bits
    return bloom


@kernel
def _find(
    bloom: Array, sorted_keys: Array, places: Array, keys: Array, first_serial: int, serials: Array
) -> int:
    absent = 0
    for i, key in enumerate(keys):
        word, bits = _word_and_bits(key, len(bloom))
        if serials[i] == ABSENT and bloom[word] & bits == bits:
            at = min(np.searchsorted(sorted_keys, key), len(sorted_keys) - 1)
            if sorted_keys[at] == key:
                serials[i] = first_serial + places[at]
        absent += serials[i] == ABSENT
    return absent
