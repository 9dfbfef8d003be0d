"""Every built-in feature: its name, scale, wording and formula. To add one, add a function here.

A formula gives the value for one payment, or NaN if it has none. numba compiles it.
"""

# mypy: disable-error-code="no-any-return"
# The fields of a record have no static type.

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pehra.compiled import inlined
from pehra.features.feature import Feature, Formula, Seen
from pehra.features.payer import LONG_KNOWN_MINUTES, MIN_SPREAD, SPANS_MS, contains
from pehra.features.reputation import ROLES
from pehra.features.scales import Scale, category, linear, log
from pehra.features.wording import about, days_ago, lapse, time_of_day
from pehra.messages.events import CHANNELS, KINDS
from pehra.units import DAY_MS, MINUTE_MS

BUILT_IN: list[Feature] = []
REPORTS_ON = {role: f"reports on the {role}" for role in ROLES}
"""The subject of every feature that a report moves. Blocking relies on it, to find what one report did."""

_PAYER, _PAYEE = ROLES.index("payer"), ROLES.index("payee")


def feature(
    scale: Scale, say: str | Callable[[float], str], knots: tuple[int, ...] = (24,), **traits: Any
) -> Callable[[Formula], Formula]:
    """Add the decorated function to BUILT_IN, under its own name. `Feature` explains the arguments."""

    def add(function: Formula) -> Formula:
        words = say.format if isinstance(say, str) else say
        BUILT_IN.append(Feature(function.__name__, scale, words, inlined(function), knots, **traits))
        return function

    return add


def _one_of(name: str, words: tuple[str, ...]) -> Callable[[Formula], Formula]:
    """`feature`, for a field whose value is a word's place in `words`, from 1."""

    def show(code: float) -> str:
        return words[int(code) - 1]

    return feature(category(), lambda code: f"{name} is {show(code)}", (len(words),), show=show)


# The payment


@feature(
    log(1, 1e6), lambda rupees: f"amount is ₹{rupees:,.{2 * (rupees < 1)}f}", (24, 256), subject="amount"
)
def amount(seen: Seen) -> float:
    return seen.rupees


@feature(linear(0, 24), time_of_day, subject="hour")
def hour(seen: Seen) -> float:
    return seen.hour


@_one_of("kind", KINDS)
def kind(seen: Seen) -> float:
    return seen.payment.kind


@_one_of("channel", CHANNELS)
def channel(seen: Seen) -> float:
    return seen.payment.channel


@feature(category(), "merchant code is {:04.0f}", knots=(509,), show="{:04.0f}".format)
def mcc(seen: Seen) -> float:
    return seen.payment.mcc


# The payment against its payer's habits


@inlined
def _after(payments: int, seen: Seen, value: float) -> float:
    """The value, once the payer has made this many payments. Until then the payer has no habits."""
    return value if seen.payer.payments >= payments else math.nan


@feature(
    log(1 / 64, 64),
    lambda ratio: f"amount is {about(ratio)} times this payer's usual",
    (24, 96),
    subject="amount",
)
def amount_over_usual(seen: Seen) -> float:
    return _after(1, seen, (seen.rupees + 1) / (seen.payer.usual_rupees + 1))


@feature(linear(-6, 6), "amount is {:+.1f} standard deviations from this payer's usual", subject="amount")
def amount_z(seen: Seen) -> float:
    spread = math.sqrt(seen.payer.log_variance + MIN_SPREAD**2)
    return _after(3, seen, (math.log(1 + seen.rupees) - seen.payer.log_mean) / spread)


@feature(
    linear(0, 4),
    "amount is {:.1f} standard deviations off this payer's usual",
    (5,),
    tactic_free=True,
    subject="amount",
)
def amount_oddness(seen: Seen) -> float:
    """It has no sign, so what the model learns from tiny test payments also applies to large thefts."""
    return abs(amount_z(seen))


@feature(linear(0, 6), "hour is {:.1f} standard deviations from this payer's usual", (12,), subject="hour")
def hour_z(seen: Seen) -> float:
    x, y = seen.payer.hour_x, seen.payer.hour_y
    one_hour = math.tau / 24
    angle = abs(seen.hour * one_hour - math.atan2(y, x))
    angle = min(angle, abs(math.tau - angle))  # the shorter way round the clock
    spread = math.sqrt(one_hour**2 - math.log(min(x * x + y * y + 1e-9, 1)))
    return _after(3, seen, angle / spread)


@feature(
    log(0.1, 1e5),
    lambda minutes: f"{lapse(minutes)} since this payer's last payment",
    (12,),
    tactic_free=True,
)
def minutes_since_last(seen: Seen) -> float:
    return _after(1, seen, abs(seen.payment.time_ms - seen.payer.last_ms) / MINUTE_MS)


@feature(log(0.25, 256), lambda n: f"{about(n)} usual payments' worth spent in the last day", knots=(12,))
def day_spend(seen: Seen) -> float:
    return _after(1, seen, seen.payer.day_rupees / (seen.payer.usual_rupees + 1))


@feature(log(0.1, 10), lambda n: f"about {about(n)} unusually large payments in the last week", knots=(8,))
def week_outliers(seen: Seen) -> float:
    return _after(4, seen, seen.payer.week_outliers)


def _acquaintance(minutes: float) -> str:
    if minutes >= LONG_KNOWN_MINUTES:
        return "payee is known to this payer"
    return (
        f"payee was new to this payer {lapse(minutes)} ago" if minutes > 1 else "payee is new to this payer"
    )


@feature(
    log(1, LONG_KNOWN_MINUTES),
    _acquaintance,
    knots=(8,),
    tactic_free=True,
    show=lambda minutes: minutes if minutes > 1 else 0.0,  # A first payment's 0 is coded as 1.
)
def new_payee(seen: Seen) -> float:
    """Minutes since the payee was new, because a victim's second payment is no safer than the first."""
    return seen.minutes_known


@feature(linear(0, 1), lambda new: "device is new to this payer" if new else "device is known", knots=(2,))
def new_device(seen: Seen) -> float:
    device, devices = seen.payment.device, seen.payer.devices
    return not contains(devices, np.uint32(device)) if device and devices[0] else math.nan


@feature(log(0.01, 30), days_ago("this payer changed device"), knots=(8,))
def days_since_new_device(seen: Seen) -> float:
    since_ms = seen.payer.device_since_ms
    return max(seen.payment.time_ms - since_ms, 0) / DAY_MS if since_ms else math.nan


def _velocity(span: int, name: str, words: str) -> Feature:
    """The payer's decayed count of payments over SPANS_MS[span], with this one."""
    most = 16 * (SPANS_MS[span] / SPANS_MS[0]) ** 0.5
    return Feature(
        f"payments_{name}",
        log(1, most),
        lambda n: f"about {about(n)} payments by this payer in the last {words}",
        inlined(lambda seen: seen.payer.counts[span] + 1),
        knots=(10,),
        tactic_free=True,
        subject="payments by the payer",
    )


_SPAN_NAMES = {"10m": "10 minutes", "1h": "hour", "1d": "day", "7d": "week", "30d": "month"}
BUILT_IN += [_velocity(span, *names) for span, names in enumerate(_SPAN_NAMES.items())]


@feature(log(0.001, 365), days_ago("payer first seen"), knots=(6,), tactic_free=True)
def payer_age_days(seen: Seen) -> float:
    first_ms = seen.payer.first_ms
    return max(seen.payment.time_ms - first_ms, 0) / DAY_MS if first_ms else math.nan


# Who else has been paying the payee


@feature(
    log(1, 1e4),
    "payment number {:,.0f} to this payee",
    (8,),
    tactic_free=True,
    subject="payments to the payee",
)
def payee_payments(seen: Seen) -> float:
    return seen.payee.earlier_payments + 1


@feature(log(0.001, 365), days_ago("payee first seen"), knots=(16,), tactic_free=True)
def payee_age_days(seen: Seen) -> float:
    return seen.payee.age_days


@feature(
    log(0.1, 1e5),
    lambda minutes: f"{lapse(minutes)} since this payee was last paid",
    (12,),
    tactic_free=True,
)
def payee_minutes_since_last(seen: Seen) -> float:
    return seen.payee.minutes_since_last


@feature(log(1, 1e6), "this payee is usually paid ₹{:,.0f}", knots=(12,))
def payee_usual_amount(seen: Seen) -> float:
    return seen.payee.usual_rupees


@feature(
    log(1 / 64, 64),
    lambda ratio: f"amount is {about(ratio)} times this payee's usual",
    (6, 24),
    subject="amount",
)
def amount_over_payee_usual(seen: Seen) -> float:
    return (seen.rupees + 1) / (seen.payee.usual_rupees + 1)


@feature(
    linear(-6, 6), "amount is {:+.1f} standard deviations from this payee's usual", (6, 16), subject="amount"
)
def amount_payee_z(seen: Seen) -> float:
    z = math.log(amount_over_payee_usual(seen)) / seen.payee.log_spread
    return z if seen.payee.earlier_payments >= 3 else math.nan


@feature(
    linear(0, 1),
    "{:.0%} of this payee's payments follow the same payer's within an hour",
    (8,),
    tactic_free=True,
)
def payee_follow_up_share(seen: Seen) -> float:
    return seen.payee.follow_up_share if seen.payee.earlier_payments > 0 else math.nan


@feature(
    linear(0, 1),
    "{:.0%} of this payee's payments in the last day came from first-time payers",
    (8,),
    tactic_free=True,
    subject="first-time payers of the payee",
)
def payee_newcomer_share(seen: Seen) -> float:
    return seen.payee.newcomers_1d / np.maximum(seen.payee.payments_1d, 1)


def _payee_count(counted: str, span: str, words: str) -> Feature:
    field = f"{counted}_{span}"
    return Feature(
        f"payee_{field}",
        log(0.5, 1000),
        lambda n: f"about {about(n)} {words} this payee in the last {_SPAN_NAMES[span]}",
        inlined(lambda seen: seen.payee[field]),
        knots=(8,),
        tactic_free=True,
        subject=f"{words} the payee",
    )


BUILT_IN += [_payee_count("payments", span, "payments to") for span in ("1h", "1d")]
BUILT_IN += [_payee_count("newcomers", span, "first-time payers of") for span in ("1h", "1d")]


# The payment against everybody else's


@feature(
    log(1e-5, 0.3),
    lambda share: f"1 in {about(1 / share)} payments is of this size and sort",
    (5,),
    tactic_free=True,
)
def rarity(seen: Seen) -> float:
    return seen.crowd.share


@feature(
    log(0.5, 8),
    lambda n: f"payments of this size and sort are at {about(n)} times their usual share",
    (5,),
    tactic_free=True,
)
def surge(seen: Seen) -> float:
    return seen.crowd.surge


@feature(
    log(1, 64),
    lambda n: f"everybody is spending more, and such amounts are {about(n)} times as common as usual",
    knots=(2,),
    fixed_weights=(0, -1.5 * math.log(64)),
)
def festivity(seen: Seen) -> float:
    """A festival makes large honest payments more common, but not large frauds.

    By Bayes' rule their odds of fraud fall by the same factor. The weight is 1.5 times that, since people
    also pay more strangers. It is fixed, because a model could learn it only after the festival.
    """
    return seen.crowd.festivity


# Reputation: each of these for the payer, the payee and the device


def _standing(role: str, field: str, scale: Scale, words: str, knots: int) -> Feature:
    place = ROLES.index(role)
    return Feature(
        f"{role}_{field}",
        scale,
        lambda value: words.format(role=role, about=about(value), lapse=lapse(value * 1440), value=value),
        inlined(lambda seen: seen.standings[place][field]),
        (knots,),
        subject=REPORTS_ON[role],
    )


_STANDINGS = [
    ("frauds", log(0.05, 50), "{role} has about {about} recent fraud reports", 12),
    ("fraud_share", linear(0, 1), "{value:.0%} of the {role}'s payments were fraud", 12),
    ("streak", log(1, 12), "{role} had a run of {value:.0f} reported as fraud", 6),
    ("streak_days", linear(0, 46), "{role}'s run of fraud began {lapse} ago", 24),
    ("quiet_days", log(0.1, 90), "{role}'s last known fraud was {lapse} ago", 24),
    ("goods_since", linear(0, 16), "{role} was reported, with {value:.0f} good payments since", 17),
    ("streak_over_usual", log(1 / 8, 8), "{role}'s frauds were {about} times the usual amount", 12),
]
BUILT_IN += [_standing(role, *each) for role in ROLES for each in _STANDINGS]


@feature(
    log(0.001, 4),
    lambda n: f"payee has {about(n)} recent fraud reports for each payment of a week",
    (4, 12),
    subject=REPORTS_ON["payee"],
)
def payee_fraud_rate(seen: Seen) -> float:
    """Unlike `payee_fraud_share`, it tells a large shop from a mule at the first report."""
    return seen.standings[_PAYEE].frauds / np.maximum(seen.payee.payments_7d, 1)


@feature(
    log(0.0005, 1),
    lambda share: f"{about(100 * share)}% of all this payer's payments were reported",
    (12,),
    subject=REPORTS_ON["payer"],
)
def payer_fraud_rate(seen: Seen) -> float:
    return seen.standings[_PAYER].reports / (seen.payer.payments + 1)
