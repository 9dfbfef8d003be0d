"""Labels that came before their payments.

What they say is packed into a negative entry of the id index, so a payment finds it by the lookup that
it makes anyway.
"""

import numpy as np

from pehra.compiled import Array
from pehra.index import ABSENT
from pehra.labels.rule import KNOWN, apply_labels
from pehra.messages.events import FAILED, LABEL, UNKNOWN
from pehra.storage.expiring_queue import ExpiringQueue
from pehra.storage.store import Store
from pehra.units import DAY_MS, HOUR_MS

_FURTHEST_MS = 366 * DAY_MS
_UNTIL_THE_CLOCK_STARTS = 0


class EarlyLabels:
    def __init__(self, store: Store, parcels: dict[int, int], hold_ms: int) -> None:
        self._store, self._hold_ms = store, hold_ms
        self._shelf = ExpiringQueue(store, "early", LABEL, parcels)

    def hold(self, labels: Array, entries: Array, clock_ms: int) -> None:
        """Keep labels whose index entries show no payment, for `hold_ms` from now or from their own time."""
        _, firsts, places = np.unique(labels["id"][:, 0], return_index=True, return_inverse=True)
        known = _unpack(entries[firsts])
        apply_labels(known, places, labels, np.zeros(len(labels), np.bool_), clock_ms)
        self._store.point(labels["id"][firsts], _pack(known))
        self._shelve(labels, clock_ms) if clock_ms else self._shelf.put(labels, _UNTIL_THE_CLOCK_STARTS)

    def _shelve(self, labels: Array, clock_ms: int) -> None:
        hours = (labels["time_ms"].clip(clock_ms, clock_ms + _FURTHEST_MS) + self._hold_ms) // HOUR_MS + 1
        for hour in np.unique(hours).tolist():
            self._shelf.put(labels[hours == hour], hour * HOUR_MS)

    def expire(self, clock_ms: int, grace_ms: int) -> int:
        """Drop the labels whose payments never came. Returns how many."""
        if not clock_ms:
            return 0
        for labels in self._shelf.take(_UNTIL_THE_CLOCK_STARTS):
            self._shelve(labels, clock_ms)
        unmatched = 0
        for labels in self._shelf.take(clock_ms - grace_ms):
            ids = labels["id"][self._store.find(labels["id"]) < ABSENT]
            self._store.forget(ids)
            unmatched += len(ids)
        return unmatched


def waiting_labels(ids: Array, entries: Array) -> Array:
    """The labels that these index entries held for payments that have now come."""
    known = _unpack(entries)
    labels = np.zeros((2, len(ids)), LABEL)
    labels["id"], labels["time_ms"] = ids, known["label_ms"]
    labels["verdict"] = known["label"], known["unheard"] * FAILED
    held: Array = labels[labels["verdict"] != UNKNOWN]
    return held


def _pack(known: Array) -> Array:
    entries: Array = ABSENT - (known["label_ms"] << 3 | known["unheard"] << 2 | known["label"])
    return entries


def _unpack(entries: Array) -> Array:
    bits, known = ABSENT - entries, np.zeros(len(entries), KNOWN)
    known["label_ms"], known["unheard"], known["label"] = bits >> 3, bits & 4, bits & 3
    return known
