"""Who has been paying each payee, in constant space and time however busy the payee is."""

import math

import numpy as np

from pehra.arrays import row_type
from pehra.compiled import Array, Record, inlined, kernel
from pehra.features.payer import IDLE_MS, MIN_SPREAD, contains
from pehra.features.tracker import TRACKED, Tracker
from pehra.messages.events import Payments
from pehra.messages.stream_time import not_ahead
from pehra.prefetch import prefetch
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS

_MEMORY = 50  # the usual amount is an average over about this many payments

PAYEE_PROFILE = np.dtype(
    [
        *TRACKED,
        ("first_ms", "<i8"),
        ("payments", "<i8"),
        ("newcomers", "<i8"),  # payments from somebody who was not in `payers`
        ("payers", "<u2", 64),  # 16 bits of each of the latest newcomers, in a ring
        # Decayed counts, as of last_ms. In 32 bits, adding 1 to a large merchant's would change nothing.
        ("payments_1h", "<f8"),
        ("payments_1d", "<f8"),
        ("payments_7d", "<f8"),
        ("newcomers_1h", "<f8"),
        ("newcomers_1d", "<f8"),
        ("log_mean", "<f8"),
        ("log_variance", "<f4"),
        ("follow_up_share", "<f4"),  # of payments that followed the same payer's within the hour
        ("last_payer", "<u4"),
    ]
)

PAYEE_VIEW = row_type(
    [
        ("earlier_payments", "<f4"),
        ("age_days", "<f4"),
        ("minutes_since_last", "<f4"),  # NaN for a first payment
        ("usual_rupees", "<f4"),  # NaN for a first payment
        ("log_spread", "<f4"),
        ("follow_up_share", "<f4"),
        ("payments_1h", "<f4"),  # the counts include this payment
        ("payments_1d", "<f4"),
        ("payments_7d", "<f4"),
        ("newcomers_1h", "<f4"),
        ("newcomers_1d", "<f4"),
    ]
)
"""What travels with each payment to its scorer. Every field is a float, since NaN means "not known"."""


class PayeeProfiles(Tracker):
    def __init__(self) -> None:
        super().__init__("payee", "payee", PAYEE_PROFILE, IDLE_MS)

    def observe(self, payments: Payments) -> Array:
        slots, views = self.table.slots(payments.rows["payee"]), np.empty(len(payments), PAYEE_VIEW)
        _observe(self.table.rows, slots, payments.rows, views)
        return views

    def forget_mentions(self, address: int, slots: Array) -> None:
        payers = self.table.rows["payers"]
        payers[slots] *= payers[slots] != _short_hash(np.uint64(address))


@kernel
def _observe(payees: Array, slots: Array, payments: Array, views: Array) -> None:
    for slot in slots:
        prefetch(payees, slot)
    for i in range(len(payments)):
        payee, payment, view = payees[slots[i]], payments[i], views[i]
        if not payee.payments:
            payee.first_ms = payee.last_ms = payment.time_ms
        _view_past(payee, payment, view)
        if not payment.repeat:
            _add(payee, payment)
        _view_counts(payee, view)


@inlined
def _view_past(payee: Record, payment: Record, view: Record) -> None:
    view.earlier_payments = payee.payments
    view.age_days = max(payment.time_ms - payee.first_ms, 0) / DAY_MS
    view.minutes_since_last = abs(payment.time_ms - payee.last_ms) / MINUTE_MS if payee.payments else np.nan
    view.usual_rupees = math.exp(payee.log_mean) - 1 if payee.payments else np.nan
    view.log_spread = math.sqrt(payee.log_variance + MIN_SPREAD**2)


@inlined
def _view_counts(payee: Record, view: Record) -> None:
    view.payments_1h, view.newcomers_1h = payee.payments_1h, payee.newcomers_1h
    view.payments_1d, view.newcomers_1d = payee.payments_1d, payee.newcomers_1d
    view.payments_7d, view.follow_up_share = payee.payments_7d, payee.follow_up_share


@inlined
def _add(payee: Record, payment: Record) -> None:
    last_ms = not_ahead(payee.last_ms, payment)
    elapsed_ms, newcomer = payment.time_ms - last_ms, _note_payer(payee, payment.payer)
    payee.payments_1h = _decayed(payee.payments_1h, 1, elapsed_ms / HOUR_MS)
    payee.payments_1d = _decayed(payee.payments_1d, 1, elapsed_ms / DAY_MS)
    payee.payments_7d = _decayed(payee.payments_7d, 1, elapsed_ms / (7 * DAY_MS))
    payee.newcomers_1h = _decayed(payee.newcomers_1h, newcomer, elapsed_ms / HOUR_MS)
    payee.newcomers_1d = _decayed(payee.newcomers_1d, newcomer, elapsed_ms / DAY_MS)

    payee.first_ms, payee.last_ms = min(payee.first_ms, payment.time_ms), max(last_ms, payment.time_ms)
    payee.payments += 1
    share, gap = 1 / min(payee.payments, _MEMORY), math.log(1 + payment.amount_paise / 100) - payee.log_mean
    payee.log_mean += share * gap
    payee.log_variance = (1 - share) * (payee.log_variance + share * gap * gap)
    follow_up = payee.last_payer == np.uint32(payment.payer) and abs(elapsed_ms) < HOUR_MS
    payee.follow_up_share += share * (follow_up - payee.follow_up_share)
    payee.last_payer = np.uint32(payment.payer)


@inlined
def _decayed(count: float, added: float, spans: float) -> float:
    """The count after so many time constants. For a payment out of order, what is added decays instead."""
    fade = math.exp(-abs(spans))
    return count * fade + added if spans >= 0 else count + added * fade


@inlined
def _short_hash(payer: np.uint64) -> np.uint16:
    """Never 0, which is an empty place in `payers`."""
    return np.uint16(max(payer >> np.uint64(48), np.uint64(1)))


@inlined
def _note_payer(payee: Record, payer: np.uint64) -> bool:
    """Returns whether the payer is a newcomer. One in a thousand is mistaken for one of the last 64."""
    short_hash = _short_hash(payer)
    known = contains(payee.payers, short_hash)
    if not known:
        payee.payers[payee.newcomers % len(payee.payers)] = short_hash
        payee.newcomers += 1
    return not known
