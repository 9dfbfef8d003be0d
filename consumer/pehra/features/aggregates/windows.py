"""Sliding windows over each key's entries.

A key has a block in a shared pool, with its entries in time order. Two cursors mark the window that was
asked for last, so the next answer costs only the entries that come and go. The block's free room lies at
the right cursor, which makes a payment that is out of order as cheap to insert as any other.

    0           first        stop           room - later     room
    | too old   | the window | free         | later entries  | cells, for a large distinct count |
"""

import numpy as np

from pehra.compiled import Array, Record, inlined, kernel
from pehra.features.aggregates.entries import CELL, NOTHING, cell_of, item_of, weight_of
from pehra.features.aggregates.thinning import thin
from pehra.features.tracker import TRACKED
from pehra.index import ABSENT
from pehra.prefetch import prefetch
from pehra.settings.operations import DISTINCT, MAX, SUM
from pehra.units import DAY_MS

GRACE_MS = DAY_MS
"""Entries outlive their window by this long, for the sake of payments that are out of order."""

WINDOW = np.dtype(
    [
        *TRACKED,
        ("start", "<i8"),  # where its block is in the pool
        ("total", "<i8"),  # the aggregate of the entries between the cursors
        ("room", "<i4"),
        ("first", "<i4"),
        ("stop", "<i4"),
        ("later", "<i4"),
    ]
)

_FEW = 64  # up to this much room, comparing entries with each other is cheaper than keeping cells


@kernel
def slide(
    kind: int,
    window_ms: int,
    windows: Array,
    pool: Array,
    used: int,
    slots: Array,
    times_ms: Array,
    values: Array,
    totals: Array,
) -> tuple[int, int]:
    """Add each value to the window in its slot, and write that window's total at its time.

    Returns how many values it took, which is not all if the pool filled up, and the new `used` of the pool.
    """
    cells = pool.view(CELL)
    _prefetch_windows(windows, pool, slots)
    for i in range(len(slots)):
        slot, time_ms, value = slots[i], times_ms[i], values[i]
        if value == NOTHING and (slot == ABSENT or not windows[slot].room):
            totals[i] = _empty_total(kind)
            continue
        window = windows[slot]
        if value != NOTHING and window.stop + window.later == window.room:
            if used + _block_size(kind, _room_for(window.room)) > len(pool):
                return i, used
            used = _make_room(kind, window, pool, used, time_ms - window_ms - GRACE_MS)
        _advance(kind, window_ms, window, pool, cells, time_ms, value)
        totals[i] = window.total
    return len(slots), used


@inlined
def _prefetch_windows(windows: Array, pool: Array, slots: Array) -> None:
    for slot in slots:
        prefetch(pool, windows[slot].start + windows[slot].first)
        prefetch(pool, windows[slot].start + windows[slot].stop)


@inlined
def _advance(
    kind: int, window_ms: int, window: Record, pool: Array, cells: Array, time_ms: int, value: int
) -> None:
    entries = pool[window.start : window.start + window.room]
    own_cells = cells[window.start + window.room : window.start + _block_size(kind, window.room)]
    _move(kind, window, entries, own_cells, time_ms - window_ms, time_ms)
    if value != NOTHING:
        entries[window.stop].time_ms, entries[window.stop].value = time_ms, value
        window.stop, window.last_ms = window.stop + 1, max(window.last_ms, time_ms)
        _enter(kind, window, entries, own_cells, window.stop - 1)


@inlined
def _move(kind: int, window: Record, entries: Array, cells: Array, after_ms: int, until_ms: int) -> None:
    """Put the cursors around (after_ms, until_ms]. The window grows first, or they could cross."""
    while window.later and entries[window.room - window.later].time_ms <= until_ms:
        entries[window.stop] = entries[window.room - window.later]
        window.stop, window.later = window.stop + 1, window.later - 1
        _enter(kind, window, entries, cells, window.stop - 1)
    while window.first and entries[window.first - 1].time_ms > after_ms:
        window.first -= 1
        _enter(kind, window, entries, cells, window.first)
    while window.first < window.stop and entries[window.stop - 1].time_ms > until_ms:
        window.stop, window.later = window.stop - 1, window.later + 1
        entries[window.room - window.later] = entries[window.stop]
        _leave(kind, window, entries, cells, window.stop)
    while window.first < window.stop and entries[window.first].time_ms <= after_ms:
        window.first += 1
        _leave(kind, window, entries, cells, window.first - 1)


@inlined
def _empty_total(kind: int) -> int:
    return NOTHING if kind == MAX else 0


@inlined
def _enter(kind: int, window: Record, entries: Array, cells: Array, at: int) -> None:
    if kind == SUM:
        window.total += entries[at].value
    elif kind == MAX:
        window.total = max(window.total, entries[at].value)
    else:
        _count_item(window, entries, cells, at, 1)


@inlined
def _leave(kind: int, window: Record, entries: Array, cells: Array, at: int) -> None:
    if kind == SUM:
        window.total -= entries[at].value
    elif kind == DISTINCT:
        _count_item(window, entries, cells, at, -1)
    elif entries[at].value == window.total:
        window.total = NOTHING
        for k in range(window.stop - 1, window.first - 1, -1):
            window.total = max(window.total, entries[k].value)
            if window.total == entries[at].value:
                break


@inlined
def _count_item(window: Record, entries: Array, cells: Array, at: int, sign: int) -> None:
    """The entry has entered the window (sign 1) or left it (-1). An item in several entries counts once."""
    value = entries[at].value
    if not len(cells):
        others = 0
        for k in range(window.first, window.stop):
            others += k != at and item_of(entries[k].value) == item_of(value)
        window.total += 0 if others else sign
        return
    cell = cells[cell_of(cells, item_of(value))]
    window.total -= 1 if cell.plain else cell.sampled
    cell.item = item_of(value)
    if weight_of(value) == 1:
        cell.plain += sign
    else:
        cell.sampled += sign * weight_of(value)
    window.total += 1 if cell.plain else cell.sampled


@kernel
def _make_room(kind: int, window: Record, pool: Array, used: int, expired_ms: int) -> int:
    """Expire and thin a full block's entries, and move them to a block of the size that they then need."""
    entries, expired = pool[window.start : window.start + window.room], 0
    while expired < len(entries) and entries[expired].time_ms <= expired_ms:
        expired += 1
    kept = entries[expired + thin(kind, entries[expired:]) :]
    if _room_for(len(kept)) != window.room:
        window.start, window.room = used, _room_for(len(kept))
        used += _block_size(kind, window.room)
    _fill(kind, window, pool, kept)
    return used


@inlined
def _fill(kind: int, window: Record, pool: Array, entries: Array) -> None:
    """Start the window's block afresh with these entries, and with nothing between its cursors."""
    for k in range(len(entries)):
        pool[window.start + k] = entries[k]
    for k in range(window.start + window.room, window.start + _block_size(kind, window.room)):
        pool[k].time_ms = pool[k].value = 0
    window.first = window.stop = len(entries)
    window.later, window.total = 0, _empty_total(kind)


@inlined
def _room_for(entries: int) -> int:
    room = 2
    while room <= entries + entries // 4:
        room *= 2
    return room


@inlined
def _block_size(kind: int, room: int) -> int:
    return 3 * room if kind == DISTINCT and room > _FEW else room


@kernel
def block_sizes(kind: int, windows: Array) -> Array:
    return np.array([_block_size(kind, window.room) for window in windows], np.int64)


@kernel
def gather(windows: Array, pool: Array, entries: Array) -> None:
    """Copy out each window's entries, one window after another."""
    at = 0
    for window in windows:
        for k in range(window.stop + window.later):
            gap = 0 if k < window.stop else window.room - window.stop - window.later
            entries[at + k] = pool[window.start + k + gap]
        at += window.stop + window.later


@kernel
def scatter(kind: int, windows: Array, entries: Array, pool: Array, used: int) -> int:
    """Give each window a new block, with its entries as `gather` left them. Returns how much is used."""
    at = 0
    for window in windows:
        size, window.start = window.stop + window.later, used
        _fill(kind, window, pool, entries[at : at + size])
        at, used = at + size, used + _block_size(kind, window.room)
    return used
