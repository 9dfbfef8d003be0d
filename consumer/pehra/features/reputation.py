"""What labels have said about payers, payees and devices. Only those with a fraud report have a row."""

import numpy as np

from pehra.arrays import conformed, distinct
from pehra.compiled import Array, kernel
from pehra.features.report_history import REPUTATION, apply_example, has_report
from pehra.features.standing import STANDING, summarise
from pehra.index import ABSENT, KeyedRows
from pehra.messages.events import FRAUD
from pehra.units import DAY_MS, SECOND_MS

ROLES = ("payer", "payee", "device")
MAX_ROWS = 1_000_000
FORGOTTEN_AFTER_S = 90 * DAY_MS // SECOND_MS

_ROLE_COUNT = len(ROLES)
_ROLE_SALTS = np.array([0, 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
_UNREPORTED = np.full(1, np.nan, STANDING)


class Reputation:
    def __init__(self) -> None:
        self._table = KeyedRows(REPUTATION)

    def __len__(self) -> int:
        return len(self._table)

    def standings(self, payments: Array) -> Array:
        """How each payment's payer, payee and device stand: one row a role, NaN for no reports."""
        standings = np.empty((len(ROLES), len(payments)), STANDING)
        _summarise_all(self._table.rows, self._table.find(_keys(payments).ravel()), payments, standings)
        return standings

    def learn(self, examples: Array) -> tuple[Array, Array]:
        """Apply changes of verdict.

        Returns the rows that changed, and which examples follow from a report that was never learnt, because
        it came during a pause or was rolled back. Undoing such a report would take out what is not there.
        """
        keys = _keys(examples["payment"])
        reported = keys.take((examples["updates_reputation"] & (examples["now"] == FRAUD)).nonzero()[0], 1)
        self._table.slots(reported[reported != 0])
        slots = self._table.find(keys.ravel())
        touched, report_was_skipped = _learn(self._table.rows, slots, examples)
        return self._drop_emptied(distinct(touched)), report_was_skipped

    def prune(self, now_ms: int) -> Array:
        """Drop rows with no recent fraud, and past MAX_ROWS the stalest too. Returns them, emptied."""
        slots = self._table.occupied()
        latest_s = self._table.rows["fraud_s"][slots, 0]
        stale = latest_s < now_ms // SECOND_MS - FORGOTTEN_AFTER_S
        if len(slots) > MAX_ROWS:
            stale[latest_s.argsort()[: len(slots) - MAX_ROWS * 9 // 10]] = True
        self._table.rows["reports"][slots[stale]] = 0
        return self._drop_emptied(slots[stale])

    def forget(self, addresses: Array) -> Array:
        """Drop what these addresses have as payers and as payees. Returns those rows, emptied."""
        slots = self._table.find((addresses ^ _ROLE_SALTS[:2, None]).ravel())
        self._table.rows["reports"][slots[slots != ABSENT]] = 0
        return self._drop_emptied(slots[slots != ABSENT])

    def clear(self) -> Array:
        """Drop every row. Returns them, emptied."""
        rows, self._table = self.rows(), KeyedRows(REPUTATION)
        rows["reports"] = 0
        return rows

    def rows(self) -> Array:
        return self._table.rows.take(self._table.occupied())

    def update(self, rows: Array) -> None:
        """Take over rows that the trainer changed. The last row for a key stands."""
        slots = self._table.slots(rows["key"])
        self._table.rows.put(slots, conformed(rows, REPUTATION))
        if len(emptied := slots[rows["reports"] == 0]):
            self._drop_emptied(distinct(emptied))

    def _drop_emptied(self, slots: Array) -> Array:
        """Drop those of these rows that have no reports left. Returns all of them, as they were."""
        changed = self._table.rows.take(slots)
        if len(gone := slots[changed["reports"] == 0]):
            self._table.remove(gone)
        return changed


@kernel
def _keys(payments: Array) -> Array:
    """One row a role. An address has one reputation as a payer and another as a payee."""
    keys = np.empty((len(ROLES), len(payments)), np.uint64)
    for i, payment in enumerate(payments):
        for role, address in enumerate((payment.payer, payment.payee, payment.device)):
            keys[role, i] = address ^ _ROLE_SALTS[role] if address else address
    return keys


@kernel
def _learn(rows: Array, slots: Array, examples: Array) -> tuple[Array, Array]:
    """`slots` has the payers first, then the payees, then the devices. Returns the slots that changed."""
    touched, count, report_was_skipped = np.empty_like(slots), 0, np.zeros(len(examples), np.bool_)
    for role in range(_ROLE_COUNT):
        for i, example in enumerate(examples):
            slot, time_s = slots[role * len(examples) + i], max(example.payment.time_ms // SECOND_MS, 1)
            builds_on_report = example.was == FRAUD or (
                example.now == FRAUD and not example.updates_reputation
            )
            # The payer's row stands for all three in showing whether the report was learnt.
            if role == 0 and builds_on_report and example.payment.payer:  # an erased payer has no row
                report_was_skipped[i] = slot == ABSENT or not has_report(rows[slot], time_s)
            if slot != ABSENT and (report_was_skipped[i] or apply_example(rows[slot], example, time_s)):
                touched[count], count = slot, count + 1
    return touched[:count], report_was_skipped


@kernel
def _summarise_all(rows: Array, slots: Array, payments: Array, standings: Array) -> None:
    for role in range(len(ROLES)):
        for i in range(len(payments)):
            slot, now_s = slots[role * len(payments) + i], payments[i].time_ms // SECOND_MS
            standings[role, i] = _UNREPORTED[0]
            if slot != ABSENT and now_s - rows[slot].fraud_s[0] < FORGOTTEN_AFTER_S:
                summarise(rows[slot], now_s, standings[role, i])
