"""The time of day where payers live."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from pehra.compiled import Array, inlined
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS

_STEP_MS = 15 * MINUTE_MS  # zones change their offset on a quarter of an hour
_STEADY_STEPS = 7 * DAY_MS // _STEP_MS  # no zone changes its offset twice within a week
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def local_ms(times_ms: Array, zone: ZoneInfo) -> Array:
    """Epoch times, shifted so that whole days fall on the zone's midnights."""
    if not len(times_ms):
        return times_ms.copy()
    # `argmin` costs a fifth of what `min` does on a small batch.
    first, last = times_ms.item(times_ms.argmin()) // _STEP_MS, times_ms.item(times_ms.argmax()) // _STEP_MS
    offsets_ms: int | Array = _offset_ms(first, zone)
    weekly = range(last, first, -_STEADY_STEPS)
    if len(weekly) > len(times_ms) or any(_offset_ms(step, zone) != offsets_ms for step in weekly):
        steps, places = np.unique(times_ms // _STEP_MS, return_inverse=True)
        offsets_ms = np.array([_offset_ms(step, zone) for step in steps.tolist()])[places]
    shifted: Array = times_ms + offsets_ms
    return shifted


def local_hours(times_ms: Array, zone: ZoneInfo) -> Array:
    hours: Array = hour_of_day(local_ms(times_ms, zone))
    return hours


@inlined
def hour_of_day(local_time_ms: Any) -> Any:
    """From 0 to 24, for one local time or an array of them."""
    return local_time_ms % DAY_MS / HOUR_MS


@lru_cache(maxsize=4096)
def _offset_ms(step: int, zone: ZoneInfo) -> int:
    moment = (_EPOCH + timedelta(milliseconds=step * _STEP_MS)).astimezone(zone)
    return (moment.utcoffset() or timedelta()) // timedelta(milliseconds=1)
