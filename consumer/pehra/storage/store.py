"""Where JOIN keeps what does not fit a checkpoint: on disk when live, in memory for a replay."""

from typing import Protocol

from pehra.compiled import Array
from pehra.index import Index


class Store(Protocol):
    """An index of payment ids, and named blobs. Reads see writes at once; disk sees them at `flush`."""

    def find(self, ids: Array) -> Array:
        """The integer kept for each id, or ABSENT."""

    def point(self, ids: Array, values: Array) -> None: ...

    def forget(self, ids: Array) -> None: ...

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, blob: bytes | None) -> None:
        """None deletes."""

    def flush(self) -> None: ...

    def close(self) -> None: ...


class MemoryStore:
    """Tells ids apart by 64 of their bits, which is ample for as many as fit in memory."""

    def __init__(self) -> None:
        self._index = Index()
        self._blobs: dict[str, bytes] = {}

    def find(self, ids: Array) -> Array:
        return self._index.find(ids[:, 0])

    def point(self, ids: Array, values: Array) -> None:
        self._index.put(ids[:, 0], values)

    def forget(self, ids: Array) -> None:
        self._index.remove(ids[:, 0])

    def get(self, name: str) -> bytes | None:
        return self._blobs.get(name)

    def put(self, name: str, blob: bytes | None) -> None:
        if blob is None:
            self._blobs.pop(name, None)
        else:
            self._blobs[name] = blob

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass
