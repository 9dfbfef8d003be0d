"""One declared aggregate, for the keys of one partition."""

from difflib import get_close_matches

import numpy as np
from msgspec import structs

from pehra.compiled import Array, kernel
from pehra.conditions.program import Conditions
from pehra.errors import PehraError
from pehra.features.aggregates import windows
from pehra.features.aggregates.entries import DISTINCT, ENTRY, MAX, NOTHING, SUM, items
from pehra.features.aggregates.windows import WINDOW
from pehra.features.catalogue import BUILT_IN
from pehra.features.payment_names import payment_names
from pehra.features.tracker import Page, Tracker
from pehra.messages.events import Payments
from pehra.settings import Settings
from pehra.settings.aggregates import Aggregate
from pehra.units import DAY_MS

_OPS = {"count": SUM, "sum": SUM, "max": MAX, "distinct": DISTINCT}
_LEAST_POOL = 4096
_IDLE_MS = 7 * DAY_MS  # idleness goes by the leading input partition, and a backlog can put it days ahead


class Windows(Tracker):
    def __init__(self, aggregate: Aggregate, settings: Settings) -> None:
        super().__init__(aggregate.table, aggregate.by, WINDOW, aggregate.window_ms + _IDLE_MS)
        self._aggregate, self._op, self._names = aggregate, _OPS[aggregate.op], payment_names(settings)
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
        rows, keys = payments.rows, payments.rows[self.by].copy()
        wanted = self._where.hold(payments, len(rows))
        asked, counted_keys = _ask(rows, keys, self._values(payments), wanted)
        slots = self.table.slots(counted_keys)  # only a key that has something to remember gets a row
        asked[:, 0] = slots if len(slots) == len(keys) else self.table.find(keys)
        return _answers(keys, self._slide(asked), 100 if self._aggregate.op in ("sum", "max") else 1)

    def _values(self, payments: Payments) -> Array:
        if self._aggregate.of is None:
            return np.ones(len(payments), np.int64)
        if self._op != DISTINCT:
            return payments.rows["amount_paise"].copy()
        codes = np.empty(len(payments))
        codes[:] = self._names[self._aggregate.of].read(payments)
        return items(codes)

    def _slide(self, asked: Array) -> Array:
        totals, done, window_ms = np.empty(len(asked), np.int64), 0, self._aggregate.window_ms
        while True:
            state = self.table.rows, self._pool, self._used
            more, self._used = windows.slide(self._op, window_ms, *state, asked[done:], totals[done:])
            if (done := done + more) == len(asked):
                return totals
            self._repack()

    def _repack(self, more: int = 0) -> None:
        """Move to a new pool, which leaves behind the blocks that were outgrown or whose keys have gone."""
        rows = self.table.rows[: self.table.used]
        entries, sizes = self._entries(rows), windows.block_sizes(self._op, rows)
        self._pool = np.zeros(2 * (sizes.sum() + sizes.max(initial=0) + more) + _LEAST_POOL, ENTRY)
        self._used = windows.scatter(self._op, rows, entries, self._pool, 0)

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
        if self._used + (size := windows.block_sizes(self._op, rows).sum()) >= len(self._pool):
            self._repack(size)
        self._used = windows.scatter(self._op, rows, page.entries, self._pool, self._used)
        super().load(structs.replace(page, rows=rows))


@kernel
def _ask(payments: Array, keys: Array, values: Array, conditions: Array) -> tuple[Array, Array]:
    """What `slide` needs but for the slots, and the keys of the payments that count."""
    asked = np.empty((len(payments), 3), np.int64)
    for i in range(len(payments)):
        counts = keys[i] != 0 and not payments[i].repeat and (not len(conditions) or conditions[0, i])
        asked[i, 1], asked[i, 2] = payments[i].time_ms, values[i] if counts else NOTHING
    return asked, keys[asked[:, 2] != NOTHING]


@kernel
def _answers(keys: Array, totals: Array, per_unit: int) -> Array:
    return np.where((keys != 0) & (totals != NOTHING), totals / per_unit, np.nan)
