"""Ids, addresses and devices become numbers here, so that nothing later can leak them."""

from collections.abc import Callable, Iterable
from functools import cached_property
from hashlib import blake2b

import numpy as np
from pydantic import SecretStr
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from pehra.compiled import Array
from pehra.messages.blake2b import digests, keyed_state


def hash_ids(ids: Iterable[str]) -> Array:
    """The 128-bit hash of each payment id, as an (n, 2) array of uint64."""
    joined = bytearray().join(map(xxh3_128_digest, map(str.encode, ids)))
    return np.frombuffer(joined, "<u8").reshape(-1, 2)


class Hasher:
    """64-bit hashes: xxh3, or keyed BLAKE2b when there is a secret.

    >>> Hasher(None).address(" Asha@OkBank") == Hasher(None).address("asha@okbank")
    True
    """

    def __init__(self, secret: SecretStr | str | None) -> None:
        text = secret.get_secret_value() if isinstance(secret, SecretStr) else secret
        # Hashed, because a key has at most 64 bytes.
        self._key = blake2b(text.encode(errors="surrogateescape")).digest() if text else b""
        self.digest: Callable[[bytes], int] = _keyed(self._key) if text else xxh3_64_intdigest
        # Upper case, so that no address can hash to it.
        self.fingerprint = f"{self.digest(b'FINGERPRINT') >> 32:08x}" if text else "unkeyed"

    def address(self, text: str) -> int:
        """Hash an address or a device, whatever its letter case and the spaces around it. Never 0."""
        return self.digest(text.strip().lower().encode()) or 1

    def lines(self, data: bytes, ends: Array) -> Array:
        """The same for many at once. They are short, plain and in lower case, one on each line."""
        if self._key:
            hashes = digests(self._keyed_state, np.frombuffer(data, np.uint8), ends)
        else:
            hashes = np.fromiter(map(xxh3_64_intdigest, data.split(b"\n")), np.uint64, len(ends))
        return np.maximum(hashes, 1, out=hashes)

    @cached_property
    def _keyed_state(self) -> Array:
        return keyed_state(self._key)


def _keyed(key: bytes) -> Callable[[bytes], int]:
    start = blake2b(key=key, digest_size=8).copy

    def digest(data: bytes) -> int:
        state = start()
        state.update(data)
        return int.from_bytes(state.digest(), "little")

    return digest
