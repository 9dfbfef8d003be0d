"""The ids of a partition's latest payments, by which one that is sent again is known."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pehra.compiled import Array
from pehra.index import ABSENT, Index

PAGE_IDS = 4096
GENERATION_IDS = 128 * PAGE_IDS
"""Two generations are kept, and the older is dropped whole. That is half a million to a million ids."""

_RING_IDS = 3 * GENERATION_IDS  # one more is saved, since a redo may start in the generation before this one


class IdPage(Struct, frozen=True, tag="ids"):
    start: int
    """How many ids came before these."""
    ids: Array

    @property
    def key(self) -> str:
        """Pages take each other's place, round and round."""
        return f"ids/{self.start % _RING_IDS // PAGE_IDS}"


class RecentIds:
    def __init__(self) -> None:
        self.count = 0
        """How many ids it has ever taken in."""
        self._older, self._newer = Index(), Index()
        self._ring, self._saved = np.zeros(_RING_IDS, np.uint64), 0
        self._loaded: list[IdPage] = []

    def mark(self, payments: Array) -> None:
        """Set `repeat` on each of these PAYMENT rows that has come before: the same id, payer and payee."""
        while len(payments):  # a generation ends at the same id however the rows are batched
            room = GENERATION_IDS - self.count % GENERATION_IDS
            rows, payments = payments[:room], payments[room:]
            # Banks reuse references, and another payment that has the same id still needs its score.
            ids = rows["id"][:, 0] ^ rows["payer"] ^ (rows["payee"] << np.uint64(1))
            unknown = (~rows["repeat"] & (self._older.find(ids) == ABSENT)).nonzero()[0]
            new = unknown[self._newer.put(ids[unknown], unknown) == ABSENT]
            rows["repeat"] = True
            rows["repeat"][new] = False
            self._ring[self.count % _RING_IDS :][: len(new)] = ids[new]
            self.count += len(new)
            if len(new) == room:
                self._older, self._newer = self._newer, Index()

    def pages(self) -> Iterator[IdPage]:
        """Those that have changed since the last call. The last may be partly filled."""
        first, self._saved = max(self._saved, self.count - 2 * GENERATION_IDS), self.count
        for start in range(first - first % PAGE_IDS, self.count, PAGE_IDS):
            yield IdPage(start, self._ring[start % _RING_IDS :][: min(PAGE_IDS, self.count - start)].copy())

    def load(self, page: IdPage) -> None:
        self._loaded.append(page)

    def rewind(self, count: int) -> None:
        """Once all pages are loaded, be as it was after so many ids. A redo then finds the same repeats."""
        self.count = self._saved = count
        indexes = {count // GENERATION_IDS: self._newer, count // GENERATION_IDS - 1: self._older}
        while self._loaded:
            page = self._loaded.pop()
            if (index := indexes.get(page.start // GENERATION_IDS)) is not None and page.start < count:
                ids = page.ids[: count - page.start]
                self._ring[page.start % _RING_IDS :][: len(ids)] = ids
                index.put(ids, np.zeros(len(ids), np.int64))
