"""Each payer's habits, in constant space."""

import math
from zoneinfo import ZoneInfo

import numpy as np

from pehra.compiled import Array, Record, inlined, kernel
from pehra.features.local_time import hour_of_day, local_ms
from pehra.features.recent_ids import fingerprint
from pehra.features.tracker import TRACKED, Tracker
from pehra.messages.events import Payments
from pehra.messages.stream_time import not_ahead
from pehra.prefetch import prefetch
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS

IDLE_MS = 180 * DAY_MS
"""A profile that is idle for this long is dropped."""

SPANS_MS = (10 * MINUTE_MS, HOUR_MS, DAY_MS, 7 * DAY_MS, 30 * DAY_MS)
"""The time constants of the decayed counts."""

LONG_KNOWN_MINUTES = 10_000
"""The longest that a payer counts as having known a payee. All but the newest payee count as this."""

_MEMORY = 50  # habits are averages over about this many payments
_CAP_SPREADS = 2.5  # an amount moves the habits as if it were at most this many standard deviations out
_OUTLIER_RATIO = 3  # an amount of over this many times the usual is an outlier
MIN_SPREAD = 0.15  # the least standard deviation of the log amount, so that ₹100 after many ₹99 is normal

PROFILE = np.dtype(
    [
        *TRACKED,
        ("first_ms", "<i8"),  # 0 in a profile that format 1 stored
        ("device_since_ms", "<i8"),  # when the payer last turned to a device that was new
        ("payee_since_ms", "<i8"),  # when the payer first paid newest_payee
        ("ids", "<u8", 16),  # the latest payments' fingerprints, newest first like payees and devices
        ("payees", "<u4", 16),
        ("devices", "<u4", 3),
        ("newest_payee", "<u4"),
        ("payments", "<u4"),
        ("counts", "<f4", len(SPANS_MS)),  # this and the next two are decayed to last_ms
        ("day_rupees", "<f4"),
        ("week_outliers", "<f4"),
        ("usual_rupees", "<f4"),
        ("log_mean", "<f4"),  # of log(1 + rupees)
        ("log_variance", "<f4"),
        ("hour_x", "<f4"),  # the mean hour of day, as a point in the unit circle
        ("hour_y", "<f4"),
    ]
)


class PayerProfiles(Tracker):
    def __init__(self, timezone: ZoneInfo) -> None:
        super().__init__("payer", "payer", PROFILE, IDLE_MS)
        self._timezone = timezone

    def observe(self, payments: Payments) -> Array:
        rows = payments.rows
        slots, before = self.table.slots(rows["payer"]), np.empty(len(rows), PROFILE)
        _observe(self.table.rows, slots, rows, local_ms(rows["time_ms"], self._timezone), before)
        return before

    def forget_mentions(self, address: int, slots: Array) -> None:
        rows, short_hash = self.table.rows, address % 2**32
        slots = slots[(rows["payees"][slots] == short_hash).any(axis=1)]
        for name in ("payees", "newest_payee"):
            rows[name][slots] *= rows[name][slots] != short_hash


@kernel
def minutes_known(profiles: Array, payments: Array) -> Array:
    """For how long each payer has known the payee. Only the newest payee's time is kept."""
    minutes = np.zeros(len(payments))
    for i in range(len(payments)):
        profile, payee = profiles[i], np.uint32(payments[i].payee)
        if contains(profile.payees, payee):
            since = min(max(payments[i].time_ms - profile.payee_since_ms, 0) / MINUTE_MS, LONG_KNOWN_MINUTES)
            minutes[i] = since if payee == profile.newest_payee else LONG_KNOWN_MINUTES
    return minutes


@kernel
def _observe(profiles: Array, slots: Array, payments: Array, local_times_ms: Array, before: Array) -> None:
    """Copy each profile to `before` as its payment found it, and mark repeats of the payer's last 16."""
    for slot in slots:
        prefetch(profiles, slot)
    for i in range(len(payments)):
        profile, payment = profiles[slots[i]], payments[i]
        payment.repeat |= _is_repeat(profile, payment)
        if not payment.repeat:
            last_ms = profile.last_ms = not_ahead(profile.last_ms, payment)
            profile.first_ms = profile.first_ms if profile.payments else payment.time_ms
            _decay(profile, payment.time_ms)
            before[i] = profile
            before[i].last_ms = last_ms  # `_decay` moved it, and the features need the last payment's time
            _add(profile, payment, hour_of_day(local_times_ms[i]))


@inlined
def _is_repeat(profile: Record, payment: Record) -> bool:
    """Whether it is one of the payer's last 16. It is then remembered as the latest."""
    id_alone = contains(profile.ids, payment.id[0])  # as format 1 stored it
    return _remember(profile.ids, fingerprint(payment.id[0], payment.payer, payment.payee)) or id_alone


@inlined
def _decay(profile: Record, time_ms: int) -> None:
    """Decay the counts up to this time. A payment that is out of order leaves them as they are."""
    elapsed_ms = max(time_ms - profile.last_ms, 0)
    profile.last_ms += elapsed_ms
    for k in range(len(SPANS_MS)):
        profile.counts[k] *= math.exp(-min(elapsed_ms / SPANS_MS[k], 50.0))
    profile.day_rupees *= math.exp(-min(elapsed_ms / DAY_MS, 50.0))
    profile.week_outliers *= math.exp(-min(elapsed_ms / (7 * DAY_MS), 50.0))


@inlined
def _add(profile: Record, payment: Record, hour: float) -> None:
    rupees = payment.amount_paise / 100
    _count(profile, rupees, profile.last_ms - payment.time_ms)
    if not _remember(profile.payees, np.uint32(payment.payee)):
        profile.newest_payee, profile.payee_since_ms = np.uint32(payment.payee), payment.time_ms
    if payment.device and not _remember(profile.devices, np.uint32(payment.device)) and profile.devices[1]:
        profile.device_since_ms = payment.time_ms
    profile.payments += 1
    _update_habits(profile, math.log(1 + rupees), hour * (math.tau / 24))


@inlined
def _count(profile: Record, rupees: float, age_ms: int) -> None:
    """A payment that is out of order adds to the counts and the rupees only what would be left of it now."""
    for k in range(len(SPANS_MS)):
        profile.counts[k] += math.exp(-age_ms / SPANS_MS[k]) if age_ms else 1
    profile.day_rupees += rupees * (math.exp(-age_ms / DAY_MS) if age_ms else 1)
    profile.week_outliers += profile.payments > 3 and rupees > _OUTLIER_RATIO * profile.usual_rupees


@inlined
def _update_habits(profile: Record, log_amount: float, hour_angle: float) -> None:
    share = 1 / min(profile.payments, _MEMORY)
    if profile.payments > 3:  # without a cap, one large fraud would become the payer's habit
        reach = _CAP_SPREADS * math.sqrt(profile.log_variance + MIN_SPREAD**2 + 1 / profile.payments)
        log_amount = min(max(log_amount, profile.log_mean - reach), profile.log_mean + reach)
    gap = log_amount - profile.log_mean
    profile.log_mean += share * gap
    profile.log_variance = (1 - share) * (profile.log_variance + share * gap * gap)
    profile.usual_rupees += share * (math.exp(log_amount) - 1 - profile.usual_rupees)
    profile.hour_x += share * (math.cos(hour_angle) - profile.hour_x)
    profile.hour_y += share * (math.sin(hour_angle) - profile.hour_y)


@inlined
def _remember(recent: Array, item: np.integer) -> bool:
    """Move the item to the front of a most-recent-first list. Returns whether it was there."""
    displaced = item
    for k in range(len(recent)):
        displaced, recent[k] = recent[k], displaced
        if displaced == item:
            return True
    return False


@inlined
def contains(recent: Array, item: np.integer) -> bool:
    found = False
    for k in range(len(recent)):  # with no early exit, this compiles to a few vector instructions
        found |= recent[k] == item
    return found
