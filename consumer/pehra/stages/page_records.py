"""Pages as records of a compacted topic: their keys, their parts, and the tombstones of what is gone.

`kafka/large_values.py` would leave a shrunken page's old parts behind, and an erased address in them.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec import structs

from pehra.arrays import joined
from pehra.features.tracker import Page
from pehra.stages.fold import Send, Stream

_PART_ENTRIES = 50_000  # 800 kB, which leaves room for the rows under Kafka's limit of 1 MB


class PageRecords:
    """Knows which records one partition of the topic holds."""

    def __init__(self, stream: Stream, partition: int) -> None:
        self._stream, self._partition = stream, partition
        self._parts: dict[str, dict[int, int]] = defaultdict(dict)
        """By table and page number."""
        self._unfinished: dict[tuple[str, int], list[Page]] = defaultdict(list)

    def write(self, page: Page) -> Iterator[Send]:
        parts, before = _split(page), self._parts[page.table].get(page.number, 0)
        self._parts[page.table][page.number] = len(parts)
        for index in range(max(len(parts), before)):
            yield self._send(page.table, page.number, index, parts[index] if index < len(parts) else None)

    def read(self, part: Page) -> Page | None:
        """Take in a record, in any order. Returns its page once that is whole."""
        self._parts[part.table][part.number] = part.parts
        if part.parts == 1:
            return part
        self._unfinished[part.table, part.number].append(part)
        if len(self._unfinished[part.table, part.number]) < part.parts:
            return None
        parts = sorted(self._unfinished.pop((part.table, part.number)), key=lambda each: each.part)
        entries = joined([each.entries for each in parts if each.entries is not None])
        return structs.replace(parts[0], entries=entries, parts=1)

    def delete(self, table: str) -> Iterator[Send]:
        for number, parts in self._parts.pop(table, {}).items():
            yield from (self._send(table, number, index, None) for index in range(parts))

    def _send(self, table: str, number: int, index: int, part: Page | None) -> Send:
        key = f"page/{number}" if table == "payer" else f"{table}/{number}/{index}"  # the first is format 1's
        return Send(self._stream, part, self._partition, key)


def _split(page: Page) -> list[Page]:
    if page.entries is None:
        return [page]
    pieces = np.split(page.entries, range(_PART_ENTRIES, len(page.entries), _PART_ENTRIES))
    return [
        Page(page.number, page.rows[:0] if index else page.rows, page.table, piece, index, len(pieces))
        for index, piece in enumerate(pieces)
    ]
