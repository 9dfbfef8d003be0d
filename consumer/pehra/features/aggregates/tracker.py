"""One declared aggregate, for the keys of one partition."""

from difflib import get_close_matches

import numpy as np
from msgspec import structs

from pehra.compiled import Array, kernel
from pehra.conditions.program import Conditions
from pehra.errors import PehraError
from pehra.features.aggregates import windows
from pehra.features.aggregates.entries import ENTRY, NOTHING, items
from pehra.features.aggregates.windows import WINDOW
from pehra.features.catalogue import BUILT_IN
from pehra.features.payment_names import payment_names
from pehra.features.tracker import Page, Tracker
from pehra.messages.events import Payments
from pehra.settings import Settings
from pehra.settings.aggregates import Aggregate
from pehra.units import DAY_MS

_LEAST_POOL = 4096
_IDLE_MS = 7 * DAY_MS
"""A key outlives its window by this long, since in a backlog one input partition can be days behind."""


class Windows(Tracker):
    def __init__(self, aggregate: Aggregate, settings: Settings) -> None:
        super().__init__(aggregate.table, aggregate.by, WINDOW, aggregate.window_ms + _IDLE_MS)
        self._aggregate, self._operation = aggregate, aggregate.operation
        self._names = payment_names(settings)
        self._check_names()
        where = {} if aggregate.where is None else {f"Aggregate {aggregate.name}": aggregate.where}
        self._where = Conditions(where, self._names)
        self._pool, self._used = np.zeros(_LEAST_POOL, ENTRY), 0

    def _check_names(self) -> None:
        name, of = self._aggregate.name, self._aggregate.of
        if name in {*self._names, *(feature.name for feature in BUILT_IN), "id", "score"}:
            raise PehraError(f"Aggregate {name}: a field, signal or feature has that name. Choose another.")
        if of is not None and of not in self._names:
            [nearest] = get_close_matches(of, self._names, 1, 0)
            raise PehraError(f"Aggregate {name}: {of!r} is not a field or a signal. Did you mean {nearest}?")

    def observe(self, payments: Payments) -> Array:
        """The aggregate at each payment, with amounts in rupees. It is NaN for one that has no key."""
        rows, keys, values = payments.rows, payments.rows[self.by].copy(), self._values(payments)
        counted_keys = _leave_out(rows, keys, self._where.hold(payments, len(rows)), values)
        slots = self.table.slots(counted_keys)  # only a key that has something to remember gets a row
        if len(slots) < len(keys):
            slots = self.table.find(keys)
        totals = self._slide(slots, rows["time_ms"].copy(), values)
        aggregates: Array = self._operation.result(_as_floats(keys, totals))
        return aggregates

    def _values(self, payments: Payments) -> Array:
        """The integer that each payment puts in its window."""
        values = np.empty(len(payments), np.int64)
        if self._operation.of != "any field":
            values[:] = self._operation.value(payments.rows["amount_paise"])
            return values
        assert self._aggregate.of
        codes = np.empty(len(payments))
        codes[:] = self._names[self._aggregate.of].read(payments)
        values[:] = self._operation.value(items(codes))
        values[np.isnan(codes)] = NOTHING
        return values

    def _slide(self, slots: Array, times_ms: Array, values: Array) -> Array:
        totals, done = np.empty(len(slots), np.int64), 0
        while True:
            state = self._operation.kind, self._aggregate.window_ms, self.table.rows, self._pool, self._used
            more, self._used = windows.slide(
                *state, slots[done:], times_ms[done:], values[done:], totals[done:]
            )
            if (done := done + more) == len(slots):
                return totals
            self._repack()

    def _repack(self, more: int = 0) -> None:
        """Move to a new pool, which leaves behind the blocks that were outgrown or whose keys have gone."""
        rows = self.table.rows[: self.table.used]
        entries, sizes = self._entries(rows), windows.block_sizes(self._operation.kind, rows)
        self._pool = np.zeros(2 * (sizes.sum() + sizes.max(initial=0) + more) + _LEAST_POOL, ENTRY)
        self._used = windows.scatter(self._operation.kind, rows, entries, self._pool, 0)

    def _entries(self, rows: Array) -> Array:
        entries = np.empty((rows["stop"] + rows["later"]).sum(), ENTRY)
        windows.gather(rows, self._pool, entries)
        return entries

    def page(self, number: int, slots: Array) -> Page:
        page = super().page(number, slots)
        return structs.replace(page, entries=self._entries(page.rows))

    def load(self, page: Page) -> None:
        assert page.entries is not None
        rows = page.rows.copy()
        if self._used + (size := windows.block_sizes(self._operation.kind, rows).sum()) >= len(self._pool):
            self._repack(size)
        self._used = windows.scatter(self._operation.kind, rows, page.entries, self._pool, self._used)
        super().load(structs.replace(page, rows=rows))


@kernel
def _leave_out(payments: Array, keys: Array, conditions: Array, values: Array) -> Array:
    """Set the value of each payment that does not count to NOTHING. Returns the keys of the others."""
    counted_keys, count = np.empty_like(keys), 0
    for i in range(len(payments)):
        if not keys[i] or payments[i].repeat or (len(conditions) and not conditions[0, i]):
            values[i] = NOTHING
        counted_keys[count] = keys[i]
        count += values[i] != NOTHING
    return counted_keys[:count]


@kernel
def _as_floats(keys: Array, totals: Array) -> Array:
    floats = np.empty(len(keys))
    for i in range(len(keys)):
        floats[i] = totals[i] if keys[i] and totals[i] != NOTHING else np.nan
    return floats
