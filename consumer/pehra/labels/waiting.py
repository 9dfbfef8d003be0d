"""Every label that has been read but not applied, with the reason why it waits."""

from collections.abc import Sequence

import numpy as np

from pehra.compiled import Array, kernel
from pehra.index import ABSENT, Index
from pehra.messages import values
from pehra.messages.events import FRAUD

NOT_WAITING, EARLY, SCHEDULED, PARKED, HELD = range(5)
"""EARLY has no payment yet. SCHEDULED has one, and waits for its time. The guard decides on the rest."""

MAX_LABELS = 2_000_000

PENDING = np.dtype(
    [
        ("id", "<u8", 2),
        ("time_ms", "<i8"),
        ("verdict", "u1"),
        ("rank", "u1"),
        ("why", "u1"),
        ("surprise", "<u8", 2),  # its `unexpected_parties`, kept so that a parked label is looked up once
        ("due_ms", "<i8"),  # when a SCHEDULED label is applied, and when any other is dropped
    ]
)

_NONE = np.zeros(0, PENDING)
_NEVER = np.iinfo(np.int64).max


def pending(labels: Array, sources: Sequence[str], latest_ms: int) -> tuple[Array, int]:
    """LABEL rows, ranked by their source. One with no time is dated just after the latest so far.

    Returns the latest time too. Dating them on arrival keeps their order, however long any of them waits.
    `due_ms` is the latest time that each one's payment can have.
    """
    rows = np.zeros(len(labels), PENDING)
    if np.count_nonzero(named := labels["source"] != b""):
        rows["rank"] = named
        for rank, source in enumerate(reversed(sources), 2):
            rows["rank"][labels["source"] == values.source(None, source)] = rank
    return rows, _copy_dated(labels, rows, latest_ms)


@kernel
def _copy_dated(labels: Array, rows: Array, latest_ms: int) -> int:
    for i, label in enumerate(labels):
        row = rows[i]
        row.id[0], row.id[1], row.verdict = label.id[0], label.id[1], label.verdict
        row.time_ms = label.time_ms or latest_ms + 1
        row.due_ms = label.time_ms or max(row.time_ms, label.arrived_ms)
        latest_ms = max(latest_ms, row.time_ms)
    return latest_ms


class WaitingLabels:
    """In order of arrival. A label that leaves is marked NOT_WAITING, and compacted away later."""

    def __init__(self, rows: Array | None = None) -> None:
        self._refill(np.zeros(0, PENDING) if rows is None else rows)

    def count(self, why: int) -> int:
        return int(self._counts[why])

    def rows(self) -> Array:
        return self._rows[: self._used].compress(self._rows["why"][: self._used] != NOT_WAITING)

    def put(self, labels: Array, why: int, due_ms: Array | int = _NEVER) -> int:
        labels["why"], labels["due_ms"] = why, due_ms
        return self.add(labels)

    def add(self, labels: Array) -> int:
        """Returns how many were dropped to stay within MAX_LABELS. Reports are the last to go."""
        if not len(labels):
            return 0
        if self._used + len(labels) <= len(self._rows):
            self._append(labels)
            return 0
        rows = np.concatenate([self.rows(), labels])
        dropped = len(rows) - MAX_LABELS * 9 // 10 if len(rows) > MAX_LABELS else 0
        rows["why"][(rows["verdict"] == FRAUD).argsort(kind="stable")[:dropped]] = NOT_WAITING
        self._refill(rows.compress(rows["why"] != NOT_WAITING))
        return dropped

    def match(self, ids: Array) -> None:
        """These payments have come, so the labels that were early for them are due at their own times."""
        if not self._counts[EARLY] or not len(found := ids[self._newest.find(ids[:, 0]) != ABSENT, 0]):
            return
        count, due_ms = _schedule(self._rows, self._earlier, self._newest.find(found))
        self._newest.remove(found)
        self._counts[[EARLY, SCHEDULED]] += -count, count
        self._due_ms[SCHEDULED] = min(self._due_ms[SCHEDULED], due_ms)

    def take(self, why: int, now_ms: int = _NEVER) -> Array:
        """Remove the labels that wait for this reason and are due by now."""
        if not self._counts[why] or now_ms < self._due_ms[why]:
            return _NONE
        slots = (self._rows["why"][: self._used] == why).nonzero()[0]
        due_ms = self._rows["due_ms"][slots]
        taken: Array = self._rows.take(slots := slots[due_ms <= now_ms])
        self._rows["why"][slots] = NOT_WAITING
        self._counts[why] -= len(taken)
        self._due_ms[why] = due_ms.min(where=due_ms > now_ms, initial=_NEVER)
        if 4 * self._counts.sum() < self._used - 1024:
            self._refill(self.rows())
        return taken

    def _refill(self, rows: Array) -> None:
        self._rows, self._used = np.zeros(min(2 * len(rows) + 1024, MAX_LABELS), PENDING), 0
        self._newest, self._earlier = Index(), np.empty(len(self._rows), np.int64)
        """The slot of each id's newest EARLY label, and for each slot that of the one before it."""
        self._counts, self._due_ms = np.zeros(HELD + 1, np.int64), np.full(HELD + 1, _NEVER)
        self._append(rows)

    def _append(self, rows: Array) -> None:
        start, self._used = self._used, self._used + len(rows)
        self._rows[start : self._used] = rows
        self._counts += np.bincount(rows["why"], minlength=HELD + 1)
        np.minimum.at(self._due_ms, rows["why"], rows["due_ms"])
        early = start + (rows["why"] == EARLY).nonzero()[0]
        self._earlier[early] = self._newest.put(self._rows["id"][early, 0], early)


@kernel
def _schedule(rows: Array, earlier: Array, newest: Array) -> tuple[int, int]:
    """Schedule each chain of EARLY labels. Returns how many they were, and when the first is due."""
    count, due_ms = 0, _NEVER
    for slot in newest:
        while slot != ABSENT:
            if rows[slot].why == EARLY:
                rows[slot].why, rows[slot].due_ms = SCHEDULED, rows[slot].time_ms
                count, due_ms = count + 1, min(due_ms, rows[slot].time_ms)
            slot = earlier[slot]
    return count, due_ms
