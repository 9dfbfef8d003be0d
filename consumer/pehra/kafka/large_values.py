"""A keyed value that is over Kafka's limit of 1 MB travels compressed, and in pieces if it must.

The last piece has the value's own key, and the others have `key#0`, `key#1` and so on, so compaction keeps
the newest of each. A header on every piece names the whole, because compaction may mix two values' pieces.
"""

import zstandard
from confluent_kafka import Message
from xxhash import xxh3_64_hexdigest

MAX_VALUE_BYTES = 950_000
_HEADER = "pehra.pieces"


def pieces(key: str, value: bytes) -> tuple[list[str], list[bytes], dict[str, str]]:
    """The keys, values and headers of the records to write."""
    packed = zstandard.compress(value, 1)
    values = [packed[start : start + MAX_VALUE_BYTES] for start in range(0, len(packed), MAX_VALUE_BYTES)]
    keys = [*(f"{key}#{number}" for number in range(len(values) - 1)), key]
    return keys, values, {_HEADER: f"{len(values)} {xxh3_64_hexdigest(packed)}"}


class Reassembly:
    def __init__(self) -> None:
        self._pieces: dict[bytes, bytes] = {}

    def completes(self, record: Message) -> bool:
        """Whether the record is a whole value. The last piece of one is given the whole of it."""
        header = dict(record.headers() or ()).get(_HEADER)
        if not isinstance(header, bytes):
            return True
        key, (count, digest) = record.key() or b"", header.decode().split()
        if b"#" in key:
            self._pieces[key] = record.value() or b""
            return False
        earlier = (self._pieces.pop(b"%s#%d" % (key, number), b"") for number in range(int(count) - 1))
        packed = b"".join([*earlier, record.value() or b""])
        if xxh3_64_hexdigest(packed) != digest:  # a newer value has replaced some of it, and will follow
            return False
        record.set_value(zstandard.decompress(packed))
        return True
