"""The time of the stream as a later stage sees it, from the clocks that ROUTE stamped on its rows."""

import numpy as np
from msgspec import Struct

from pehra.compiled import Array, Record, kernel
from pehra.messages.events import UNKNOWN
from pehra.units import DAY_MS


class StreamTime(Struct):
    now_ms: int = 0
    """The latest clock of any input partition. It goes back only when ROUTE takes a leap back."""
    settled_ms: int = 0
    """The latest clock that was not in doubt. Whatever deletes state goes by this."""

    def follow(self, rows: Array) -> Array:
        """Take in stamped rows. Returns `now_ms` as it stood after each."""
        return self._take(rows["clock_ms"].copy(), rows["clock_in_doubt"].copy())

    def follow_examples(self, examples: Array) -> Array:
        """The same for EXAMPLE rows. Only those of maturing payments come in order, so they tell the time."""
        return self._take(*_clocks_of_maturing(examples))

    def _take(self, clocks_ms: Array, in_doubt: Array) -> Array:
        readings_ms, self.now_ms, self.settled_ms = _follow(clocks_ms, in_doubt, self.now_ms, self.settled_ms)
        return readings_ms


@kernel
def not_ahead(stored_ms: int, payment: Record) -> int:
    """A time kept in some state, or this payment's if the time dates from a leap that ROUTE took back."""
    return int(payment.time_ms if stored_ms > max(payment.clock_ms, payment.time_ms) + DAY_MS else stored_ms)


@kernel
def _clocks_of_maturing(examples: Array) -> tuple[Array, Array]:
    clocks_ms, in_doubt = np.zeros(len(examples), np.int64), np.zeros(len(examples), np.bool_)
    for i, example in enumerate(examples):
        by_label = example.updates_reputation and example.label_ms != 0
        if example.updates_weights and example.was == UNKNOWN and not by_label:
            clocks_ms[i], in_doubt[i] = example.payment.clock_ms, example.payment.clock_in_doubt
    return clocks_ms, in_doubt


@kernel
def _follow(clocks_ms: Array, in_doubt: Array, now_ms: int, settled_ms: int) -> tuple[Array, int, int]:
    readings_ms = np.empty(len(clocks_ms), np.int64)
    for i, clock_ms in enumerate(clocks_ms):
        if clock_ms > now_ms or (in_doubt[i] and clock_ms < now_ms - DAY_MS):
            now_ms = clock_ms
        settled_ms = min(now_ms, settled_ms if in_doubt[i] else max(settled_ms, clock_ms))
        readings_ms[i] = now_ms
    return readings_ms, now_ms, settled_ms
