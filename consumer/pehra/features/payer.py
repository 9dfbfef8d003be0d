"""Each payer's habits, in constant space."""

import math
from zoneinfo import ZoneInfo

import numpy as np

from pehra.compiled import Array, Record, kernel
from pehra.features.local_time import local_hours
from pehra.features.tracker import TRACKED, Tracker
from pehra.messages.events import Payments
from pehra.messages.stream_time import not_ahead
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS

IDLE_MS = 180 * DAY_MS
"""A profile that is idle for this long is dropped."""

SPANS_MS = (10 * MINUTE_MS, HOUR_MS, DAY_MS, 7 * DAY_MS, 30 * DAY_MS)
"""The time constants of the decayed counts."""

LONG_KNOWN_MINUTES = 10_000

_MEMORY = 50  # habits are averages over about this many payments
_CAP_SPREADS = 2.5
_OUTLIER_RATIO = 3
MIN_SPREAD = 0.15  # of the log amount: a payer who always pays ₹99 is not alarming at ₹100

PROFILE = np.dtype(
    [
        *TRACKED,
        ("first_ms", "<i8"),  # 0 for a payer from before this was kept
        ("device_since_ms", "<i8"),  # when the payer last turned to a device that was new
        ("payee_since_ms", "<i8"),  # when the payer first paid newest_payee
        ("ids", "<u8", 16),  # newest first, like payees and devices
        ("payees", "<u4", 16),
        ("devices", "<u4", 3),
        ("newest_payee", "<u4"),
        ("payments", "<u4"),
        ("counts", "<f4", len(SPANS_MS)),
        ("day_rupees", "<f4"),
        ("week_outliers", "<f4"),
        ("usual_rupees", "<f4"),
        ("log_mean", "<f4"),
        ("log_variance", "<f4"),
        ("hour_x", "<f4"),  # the mean hour of day, as a point in the unit circle
        ("hour_y", "<f4"),
    ]
)


class Payers(Tracker):
    def __init__(self, timezone: ZoneInfo) -> None:
        super().__init__("payer", "payer", PROFILE, IDLE_MS)
        self._timezone = timezone

    def observe(self, payments: Payments) -> Array:
        rows = payments.rows
        slots = self.table.slots(rows["payer"])
        return _observe(self.table.rows, slots, rows, local_hours(rows["time_ms"], self._timezone))

    def forget_mentions(self, address: int, slots: Array) -> None:
        rows, mark = self.table.rows, address % 2**32
        slots = slots[(rows["payees"][slots] == mark).any(axis=1)]
        for name in ("payees", "newest_payee"):
            rows[name][slots] *= rows[name][slots] != mark


@kernel
def minutes_known(profiles: Array, payments: Array) -> Array:
    """For how long each payer has known the payee. Only the newest payee's time is kept."""
    minutes = np.zeros(len(payments))
    for i in range(len(payments)):
        profile, payee, known = profiles[i], np.uint32(payments[i].payee), False
        for k in range(len(profile.payees)):
            known |= profile.payees[k] == payee
        if known:
            since_ms = payments[i].time_ms - profile.payee_since_ms
            minutes[i] = since_ms / MINUTE_MS if payee == profile.newest_payee else LONG_KNOWN_MINUTES
    return minutes


@kernel
def _observe(profiles: Array, slots: Array, payments: Array, hours: Array) -> Array:
    """Returns each profile as its payment found it. Marks a repeat of one of the payer's last 16."""
    before = np.empty(len(payments), profiles.dtype)
    for i in range(len(payments)):
        profile, payment = profiles[slots[i]], payments[i]
        payment.repeat |= _remember(profile.ids, payment.id[0])
        if not payment.repeat:
            last_ms = profile.last_ms = not_ahead(profile.last_ms, payment)
            profile.first_ms = profile.first_ms if profile.payments else payment.time_ms
            _age(profile, payment.time_ms)
            before[i] = profile
            before[i].last_ms = last_ms
            _add(profile, payment, hours[i])
    return before


@kernel
def _age(profile: Record, time_ms: int) -> None:
    """Decay the counts up to this time. A payment that is out of order leaves them as they are."""
    elapsed_ms = max(time_ms - profile.last_ms, 0)
    profile.last_ms += elapsed_ms
    for k in range(len(SPANS_MS)):
        profile.counts[k] *= math.exp(-min(elapsed_ms / SPANS_MS[k], 50.0))
    profile.day_rupees *= math.exp(-min(elapsed_ms / DAY_MS, 50.0))
    profile.week_outliers *= math.exp(-min(elapsed_ms / (7 * DAY_MS), 50.0))


@kernel
def _add(profile: Record, payment: Record, hour: float) -> None:
    rupees = payment.amount_paise / 100
    age_ms = profile.last_ms - payment.time_ms
    for k in range(len(SPANS_MS)):
        profile.counts[k] += math.exp(-age_ms / SPANS_MS[k]) if age_ms else 1
    profile.day_rupees += rupees * math.exp(-age_ms / DAY_MS)
    profile.week_outliers += profile.payments > 3 and rupees > _OUTLIER_RATIO * profile.usual_rupees
    if not _remember(profile.payees, np.uint32(payment.payee)):
        profile.newest_payee, profile.payee_since_ms = np.uint32(payment.payee), payment.time_ms
    if payment.device and not _remember(profile.devices, np.uint32(payment.device)) and profile.devices[1]:
        profile.device_since_ms = payment.time_ms

    profile.payments += 1
    share = 1 / min(profile.payments, _MEMORY)
    log_amount = math.log1p(rupees)
    if profile.payments > 3:  # cap outliers, or fraud becomes the payer's habit
        reach = _CAP_SPREADS * math.sqrt(profile.log_variance + MIN_SPREAD**2 + 1 / profile.payments)
        log_amount = min(max(log_amount, profile.log_mean - reach), profile.log_mean + reach)
    gap = log_amount - profile.log_mean
    profile.log_mean += share * gap
    profile.log_variance = (1 - share) * (profile.log_variance + share * gap * gap)
    profile.usual_rupees += share * (math.expm1(log_amount) - profile.usual_rupees)

    angle = hour * (math.tau / 24)
    profile.hour_x += share * (math.cos(angle) - profile.hour_x)
    profile.hour_y += share * (math.sin(angle) - profile.hour_y)


@kernel
def _remember(recent: Array, item: np.integer) -> bool:
    """Move the item to the front of a most-recent-first list. Returns whether it was there."""
    at = 0
    while at < len(recent) - 1 and recent[at] != item:
        at += 1
    known: bool = recent[at] == item
    for k in range(at, 0, -1):
        recent[k] = recent[k - 1]
    recent[0] = item
    return known
