"""What labels have said about payers, payees and devices. Only those with a fraud report have a row.

A row keeps the times of its latest frauds and good payments, not a running streak. So labels may come
in any order, and a reversal takes out exactly what its report put in.
"""

import math

import numpy as np

from pehra.arrays import conformed, distinct
from pehra.compiled import Array, Record, inlined, kernel
from pehra.index import ABSENT, KeyedRows
from pehra.messages.events import FRAUD, GOOD
from pehra.units import DAY_MS, SECOND_MS

ROLES = ("payer", "payee", "device")
MAX_ROWS = 1_000_000
FORGOTTEN_AFTER_S = 90 * DAY_MS // SECOND_MS

_ROLE_COUNT = len(ROLES)
_DAY_S = DAY_MS // SECOND_MS
_SLACK_S = 3600
_MEMORY_S = 14 * _DAY_S
_ROLE_SALTS = np.array([0, 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)

REPUTATION = np.dtype(
    [
        ("key", "<u8"),
        ("reports", "<u4"),
        ("as_of_s", "<u4"),  # the time to which the next two are decayed
        ("frauds", "<f4"),
        ("goods", "<f4"),
        ("goods_from_s", "<u4"),  # no earlier good payment was counted at its first turn
        ("delay_s", "<u4"),  # how long the latest report took to come
        ("spilt_s", "<u4"),  # where the last run began, among the frauds that no longer fit in fraud_s
        ("fraud_s", "<u4", 12),  # payment times, latest first, then zeros
        ("fraud_surprise", "i1", 12),
        ("good_s", "<u4", 16),
    ]
)

STANDING = np.dtype(
    [
        (name, "<f8")
        for name in (
            "reports",
            "frauds",
            "fraud_share",
            "streak",  # the latest frauds with no good payment between them
            "streak_days",
            "quiet_days",
            "goods_since",
            "streak_over_usual",
        )
    ]
)
_UNREPORTED = np.full(1, np.nan, STANDING)


class Reputation:
    def __init__(self) -> None:
        self._table = KeyedRows(REPUTATION)

    def __len__(self) -> int:
        return len(self._table)

    def standings(self, payments: Array) -> Array:
        """How each payment's payer, payee and device stand: one row a role, NaN for no reports."""
        standings = np.empty((len(ROLES), len(payments)), STANDING)
        _stand(self._table.rows, self._table.find(_keys(payments).ravel()), payments, standings)
        return standings

    def tell(self, examples: Array) -> tuple[Array, Array]:
        """Apply changes of verdict.

        Returns the rows that changed, and marks each example that builds on a report which is not here,
        because it came during a pause or was rolled back.
        """
        keys = _keys(examples["payment"])
        reported = keys.take((examples["updates_reputation"] & (examples["now"] == FRAUD)).nonzero()[0], 1)
        self._table.slots(reported[reported != 0])
        slots = self._table.find(keys.ravel())
        touched, report_was_skipped = _tell(self._table.rows, slots, examples)
        return self._settle(distinct(touched)), report_was_skipped

    def prune(self, now_ms: int) -> Array:
        """Drop rows with no recent fraud, and past MAX_ROWS the stalest too. Returns them, emptied."""
        slots = self._table.occupied()
        latest_s = self._table.rows["fraud_s"][slots, 0]
        stale = latest_s < now_ms // SECOND_MS - FORGOTTEN_AFTER_S
        if len(slots) > MAX_ROWS:
            stale[latest_s.argsort()[: len(slots) - MAX_ROWS * 9 // 10]] = True
        self._table.rows["reports"][slots[stale]] = 0
        return self._settle(slots[stale])

    def forget(self, addresses: Array) -> Array:
        """Drop what these addresses have as payers and as payees. Returns those rows, emptied."""
        slots = self._table.find((addresses ^ _ROLE_SALTS[:2, None]).ravel())
        self._table.rows["reports"][slots[slots != ABSENT]] = 0
        return self._settle(slots[slots != ABSENT])

    def clear(self) -> Array:
        """Drop every row. Returns them, emptied."""
        rows, self._table = self.rows(), KeyedRows(REPUTATION)
        rows["reports"] = 0
        return rows

    def rows(self) -> Array:
        return self._table.rows.take(self._table.occupied())

    def update(self, rows: Array) -> None:
        """Take over rows that changed elsewhere. The last row for a key stands."""
        slots = self._table.slots(rows["key"])
        self._table.rows.put(slots, conformed(rows, REPUTATION))
        if len(emptied := slots[rows["reports"] == 0]):
            self._settle(distinct(emptied))

    def _settle(self, slots: Array) -> Array:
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
def _tell(rows: Array, slots: Array, examples: Array) -> tuple[Array, Array]:
    """`slots` has the payers first, then the payees, then the devices. Returns those that it touched."""
    touched, count, report_was_skipped = np.empty_like(slots), 0, np.zeros(len(examples), np.bool_)
    for role in range(_ROLE_COUNT):
        for i, example in enumerate(examples):
            slot, time_s = slots[role * len(examples) + i], max(example.payment.time_ms // SECOND_MS, 1)
            builds_on_report = example.was == FRAUD or (
                example.now == FRAUD and not example.updates_reputation
            )
            if role == 0 and builds_on_report and example.payment.payer:  # an erased payer has no row
                report_was_skipped[i] = slot == ABSENT or not _has_heard(rows[slot], time_s)
            if slot != ABSENT and (report_was_skipped[i] or _apply(rows[slot], example, time_s)):
                touched[count], count = slot, count + 1
    return touched[:count], report_was_skipped


@kernel
def _apply(row: Record, example: Record, time_s: int) -> bool:
    """Returns False if the example is no news to the row."""
    if not example.updates_reputation:
        # A slow report finds that the payments since its fraud have had their first turn. Their second
        # turn counts them.
        second_turn = example.now == GOOD and not example.updates_weights
        missed: bool = second_turn and row.reports > 0 and time_s < row.goods_from_s
        if missed:
            _add_good(row, time_s)
        return missed
    if example.now == FRAUD:
        _add_fraud(row, time_s, example.payment.surprise)
        row.delay_s = max(example.label_ms // SECOND_MS - time_s, 0)
    if row.reports and example.was == GOOD:
        _remove_good(row, time_s)
    if row.reports and example.now == GOOD:
        _add_good(row, time_s)
        row.goods_from_s = min(row.goods_from_s, time_s)
    if row.reports and example.was == FRAUD:
        _remove_fraud(row, time_s)
    return True


@kernel
def _has_heard(row: Record, time_s: int) -> bool:
    """Of a fraud at this time. One that is older than all in a list that has overflowed is taken on trust."""
    listed = np.count_nonzero(row.fraud_s)
    overflowed = row.reports > listed and (not listed or time_s < row.fraud_s[listed - 1])
    return bool(row.reports and (overflowed or (row.fraud_s == time_s).any()))


@kernel
def _add_fraud(row: Record, time_s: int, surprise: int) -> None:
    if not row.reports:
        row.as_of_s = row.frauds = row.goods = row.fraud_s[:] = row.fraud_surprise[:] = row.good_s[:] = 0
        row.goods_from_s, row.spilt_s = 2**32 - 1, 0
    row.reports += 1
    worth = _worth(row, time_s)
    row.frauds += worth
    oldest_s = min(row.fraud_s[-1], time_s)
    if not row.spilt_s or _goods_after(row, row.spilt_s) > _goods_after(row, oldest_s):
        row.spilt_s = oldest_s
    at = _put_in(row.fraud_s, time_s)
    for k in range(len(row.fraud_s) - 1, at - 1, -1):
        row.fraud_surprise[k] = row.fraud_surprise[k - 1] if k > at else surprise


@kernel
def _remove_fraud(row: Record, time_s: int) -> None:
    row.reports -= 1
    worth = _worth(row, time_s)
    row.frauds = max(row.frauds - worth, 0)
    row.spilt_s *= row.spilt_s != time_s
    for k in range(_take_out(row.fraud_s, time_s), len(row.fraud_s) - 1):
        row.fraud_surprise[k] = row.fraud_surprise[k + 1]


@kernel
def _add_good(row: Record, time_s: int) -> None:
    worth = _worth(row, time_s)
    row.goods += worth
    _put_in(row.good_s, time_s)


@kernel
def _remove_good(row: Record, time_s: int) -> None:
    if _take_out(row.good_s, time_s) < len(row.good_s) or time_s >= row.goods_from_s:
        worth = _worth(row, time_s)
        row.goods = max(row.goods - worth, 0)


@kernel
def _worth(row: Record, time_s: int) -> float:
    """Decay the row's sums up to this time if it is later. Returns what an event of this time adds."""
    if time_s > row.as_of_s:
        keep = math.exp((row.as_of_s - time_s) / _MEMORY_S)
        row.frauds *= keep
        row.goods *= keep
        row.as_of_s = time_s
    return math.exp((time_s - row.as_of_s) / _MEMORY_S)


@kernel
def _put_in(times: Array, time_s: int) -> int:
    """Insert into a latest-first list, pushing out the oldest. Returns the place; the length if too old."""
    at = len(times)
    while at and times[at - 1] < time_s:
        at -= 1
        if at + 1 < len(times):
            times[at + 1] = times[at]
        times[at] = time_s
    return at


@kernel
def _take_out(times: Array, time_s: int) -> int:
    """Remove from a latest-first list. Returns the place, or the length if it was not there."""
    for at in range(len(times)):
        if times[at] == time_s:
            for k in range(at, len(times)):
                times[k] = times[k + 1] if k + 1 < len(times) else 0
            return at
    return len(times)


@kernel
def _stand(rows: Array, slots: Array, payments: Array, standings: Array) -> None:
    for role in range(len(ROLES)):
        for i in range(len(payments)):
            slot, now_s = slots[role * len(payments) + i], payments[i].time_ms // SECOND_MS
            standings[role, i] = _UNREPORTED[0]
            if slot != ABSENT and now_s - rows[slot].fraud_s[0] < FORGOTTEN_AFTER_S:
                _summarise(rows[slot], now_s, standings[role, i])


@inlined
def _goods_after(row: Record, time_s: int) -> int:
    count = 0
    while count < len(row.good_s) and row.good_s[count] > time_s:
        count += 1
    return count


@inlined
def _summarise(row: Record, now_s: int, standing: Record) -> None:
    goods_since = _goods_after(row, row.fraud_s[0])
    broken_s = row.good_s[goods_since] if goods_since < len(row.good_s) else 0
    streak, surprise = 1, int(row.fraud_surprise[0])
    while streak < len(row.fraud_s) and row.fraud_s[streak] > broken_s:
        surprise += row.fraud_surprise[streak]
        streak += 1
    began_s = (
        row.spilt_s if streak == len(row.fraud_s) and row.spilt_s > broken_s else row.fraud_s[streak - 1]
    )
    if goods_since < len(row.good_s):  # silence proves nothing until a report would have had time to come
        goods_since -= min(_goods_after(row, now_s - row.delay_s - _SLACK_S), goods_since)

    standing.reports = row.reports
    standing.frauds = row.frauds * math.exp(min(row.as_of_s - now_s, 0) / _MEMORY_S)
    standing.fraud_share = row.frauds / (row.frauds + row.goods + 1e-9)
    standing.streak = streak
    standing.streak_days = max(now_s - began_s, 0) / _DAY_S
    standing.quiet_days = max(now_s - row.fraud_s[0], 0) / _DAY_S
    standing.goods_since = goods_since
    standing.streak_over_usual = 2 ** (surprise / streak / 8)
