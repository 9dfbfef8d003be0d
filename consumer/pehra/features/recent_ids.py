"""The ids of a partition's latest payments, so that a payment that is sent again is recognised."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct

from pehra.compiled import Array, inlined
from pehra.index import ABSENT, Index

PAGE_IDS = 4096
GENERATION_IDS = 128 * PAGE_IDS
"""Two generations are kept, and the older is dropped whole. That is half a million to a million ids."""

_RING_IDS = 3 * GENERATION_IDS  # one more is saved, since a redo may start in the generation before this one


@inlined
def fingerprint(id_hash: Any, payer: Any, payee: Any) -> Any:
    """What a repeat shares with its original. Banks reuse ids, and another payment still needs its score."""
    return id_hash ^ payer ^ (payee << np.uint64(1))


class IdPage(Struct, frozen=True, tag="ids"):
    start: int
    """How many ids came before these."""
    ids: Array

    @property
    def key(self) -> str:
        """Keys are reused in a ring, so that compaction drops the pages of forgotten ids."""
        return f"ids/{self.start % _RING_IDS // PAGE_IDS}"


class RecentIds:
    def __init__(self) -> None:
        self.count = 0
        """How many ids it has ever taken in."""
        self._older, self._newer = Index(), Index()
        self._ring, self._saved = np.zeros(_RING_IDS, np.uint64), 0
        self._loaded: list[IdPage] = []

    def flag_repeats(self, payments: Array) -> None:
        """Set `repeat` on each of these PAYMENT rows that has come before: the same id, payer and payee."""
        while len(payments):  # a generation ends at the same id however the rows are batched
            room = GENERATION_IDS - self.count % GENERATION_IDS
            rows, payments = payments[:room], payments[room:]
            ids = fingerprint(rows["id"][:, 0], rows["payer"], rows["payee"])
            unknown = (~rows["repeat"] & (self._older.find(ids) == ABSENT)).nonzero()[0]
            new = unknown[self._newer.put(ids[unknown], unknown) == ABSENT]
            rows["repeat"] = True
            rows["repeat"][new] = False
            self._ring[self.count % _RING_IDS :][: len(new)] = ids[new]
            self.count += len(new)
            if len(new) == room:
                self._older, self._newer = self._newer, Index()

    def pages(self) -> Iterator[IdPage]:
        """The pages that have changed since the last call. The last may be partly filled."""
        first, self._saved = max(self._saved, self.count - 2 * GENERATION_IDS), self.count
        for start in range(first - first % PAGE_IDS, self.count, PAGE_IDS):
            yield IdPage(start, self._ring[start % _RING_IDS :][: min(PAGE_IDS, self.count - start)].copy())

    def load(self, page: IdPage) -> None:
        self._loaded.append(page)

    def rewind(self, count: int) -> None:
        """Go back to the state after `count` ids, from the loaded pages, so a redo finds the same repeats."""
        self.count = self._saved = count
        indexes = {count // GENERATION_IDS: self._newer, count // GENERATION_IDS - 1: self._older}
        while self._loaded:
            page = self._loaded.pop()
            if (index := indexes.get(page.start // GENERATION_IDS)) is not None and page.start < count:
                ids = page.ids[: count - page.start]
                self._ring[page.start % _RING_IDS :][: len(ids)] = ids
                index.put(ids, np.zeros(len(ids), np.int64))
