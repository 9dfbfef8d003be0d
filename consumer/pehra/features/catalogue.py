"""Every feature: its name, scale, wording and computation. To add one, add a function here.

A function takes a batch and returns one value for each payment, NaN where it has none.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pehra.compiled import Array
from pehra.features.payer import LONG_KNOWN_MINUTES, MIN_SPREAD, SPANS_MS
from pehra.features.reputation import ROLES, STANDING
from pehra.features.scales import Scale, any_size, category, linear, log
from pehra.messages.events import CHANNELS, KINDS
from pehra.settings.aggregates import Aggregate
from pehra.settings.input import Signals
from pehra.units import DAY_MS, MINUTE_MS


class Seen(NamedTuple):
    """What was known when each payment of a batch arrived."""

    payment: Array
    rupees: Array
    hour: Array
    """The local time of day, from 0 to 24."""
    payer: Array
    """The payer's profile, without this payment."""
    minutes_known: Array
    """For how long the payer has known the payee."""
    payee: Array
    """What the payee's partition knew: a PAYEE_VIEW."""
    crowd: Array
    """A CROWD_VIEW."""
    standings: Array
    signals: dict[str, Array]
    recalled: dict[str, Array]
    """What every table knew, by its name."""


Compute = Callable[[Seen], Array]


class Feature(NamedTuple):
    name: str
    scale: Scale
    say: Callable[[float], str]
    """Puts a value in plain words."""
    compute: Compute
    knots: tuple[int, ...] = (24,)
    """Into how many pieces its effect is cut. Several numbers give a coarse curve and finer corrections."""
    tactic_free: bool = False
    """Whether it would look the same if a gang changed its ways. The blind member sees only these."""
    fixed_weights: tuple[float, ...] = ()
    """One for each knot, if its effect follows from theory and is not learnt."""


BUILT_IN: list[Feature] = []


def feature(
    scale: Scale, say: str | Callable[[float], str], knots: tuple[int, ...] = (24,), tactic_free: bool = False
) -> Callable[[Compute], Compute]:
    def add(compute: Compute) -> Compute:
        words = say.format if isinstance(say, str) else say
        BUILT_IN.append(Feature(compute.__name__, scale, words, compute, knots, tactic_free))
        return compute

    return add


def _after(payments: int, seen: Seen, values: Array) -> Array:
    """Habits mean nothing until the payer has made a few payments."""
    return np.where(seen.payer["payments"] >= payments, values, np.nan)


def _about(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 9.95 else f"{value:.2g}"


def _lapse(minutes: float) -> str:
    """
    >>> _lapse(0.4), _lapse(1), _lapse(38.2), _lapse(190), _lapse(5000)
    ('24 seconds', '1 minute', '38 minutes', '3 hours', '3 days')
    """
    units = ((2880, 1440, "day"), (120, 60, "hour"), (1, 1, "minute"))
    _, size, unit = next((unit for unit in units if minutes >= unit[0]), (0, 1 / 60, "second"))
    count = round(minutes / size)
    return f"{count:,} {unit}{'s' * (count != 1)}"


def _days_ago(words: str) -> Callable[[float], str]:
    return lambda days: f"{words} {_lapse(days * 1440)} ago"


# The payment


@feature(log(1, 1e6), lambda rupees: f"amount is ₹{rupees:,.{2 * (rupees < 1)}f}", knots=(24, 256))
def amount(seen: Seen) -> Array:
    return seen.rupees


def _time_of_day(hour: float) -> str:
    minutes = round(hour * 3600) // 60
    return f"paid at {minutes // 60 % 24:02}:{minutes % 60:02}"


@feature(linear(0, 24), _time_of_day)
def hour(seen: Seen) -> Array:
    return seen.hour


@feature(category(), lambda code: f"kind is {KINDS[int(code) - 1]}", knots=(len(KINDS),))
def kind(seen: Seen) -> Array:
    return seen.payment["kind"]


@feature(category(), lambda code: f"channel is {CHANNELS[int(code) - 1]}", knots=(len(CHANNELS),))
def channel(seen: Seen) -> Array:
    return seen.payment["channel"]


@feature(category(), "merchant code is {:04.0f}", knots=(509,))
def mcc(seen: Seen) -> Array:
    return seen.payment["mcc"]


# The payment against its payer's habits


@feature(log(1 / 64, 64), lambda ratio: f"amount is {_about(ratio)} times this payer's usual", (24, 96))
def amount_over_usual(seen: Seen) -> Array:
    return _after(1, seen, (seen.rupees + 1) / (seen.payer["usual_rupees"] + 1))


@feature(linear(-6, 6), "amount is {:+.1f} standard deviations from this payer's usual")
def amount_z(seen: Seen) -> Array:
    spread = np.sqrt(seen.payer["log_variance"] + MIN_SPREAD**2)
    return _after(3, seen, (np.log1p(seen.rupees) - seen.payer["log_mean"]) / spread)


@feature(linear(0, 4), "amount is {:.1f} standard deviations off this payer's usual", (5,), tactic_free=True)
def amount_oddness(seen: Seen) -> Array:
    """A probe is as odd as a large transfer, so this carries over from one to the other."""
    oddness: Array = np.abs(amount_z(seen))
    return oddness


@feature(linear(0, 6), "hour is {:.1f} standard deviations from this payer's usual", knots=(12,))
def hour_z(seen: Seen) -> Array:
    x, y = seen.payer["hour_x"], seen.payer["hour_y"]
    angle = (seen.hour * (math.tau / 24) - np.arctan2(y, x) + math.pi) % math.tau - math.pi
    one_hour = math.tau / 24
    spread = np.sqrt(one_hour**2 - np.log(np.minimum(x * x + y * y + 1e-9, 1)))
    return _after(3, seen, np.abs(angle) / spread)


@feature(
    log(0.1, 1e5),
    lambda minutes: f"{_lapse(minutes)} since this payer's last payment",
    (12,),
    tactic_free=True,
)
def minutes_since_last(seen: Seen) -> Array:
    return _after(1, seen, np.abs(seen.payment["time_ms"] - seen.payer["last_ms"]) / MINUTE_MS)


@feature(log(0.25, 256), lambda n: f"{_about(n)} usual payments' worth spent in the last day", knots=(12,))
def day_spend(seen: Seen) -> Array:
    return _after(1, seen, seen.payer["day_rupees"] / (seen.payer["usual_rupees"] + 1))


@feature(log(0.1, 10), lambda n: f"about {_about(n)} unusually large payments in the last week", knots=(8,))
def week_outliers(seen: Seen) -> Array:
    return _after(4, seen, seen.payer["week_outliers"])


def _acquaintance(minutes: float) -> str:
    if minutes >= LONG_KNOWN_MINUTES:
        return "payee is known to this payer"
    return (
        f"payee was new to this payer {_lapse(minutes)} ago" if minutes > 1 else "payee is new to this payer"
    )


@feature(log(1, LONG_KNOWN_MINUTES), _acquaintance, knots=(8,), tactic_free=True)
def new_payee(seen: Seen) -> Array:
    """Minutes since it was new. A victim's second payment is no safer than the first."""
    return seen.minutes_known


@feature(linear(0, 1), lambda new: "device is new to this payer" if new else "device is known", knots=(2,))
def new_device(seen: Seen) -> Array:
    device, devices = seen.payment["device"], seen.payer["devices"]
    known = devices == device.astype(np.uint32)[:, None]
    return np.where((device != 0) & (devices[:, 0] != 0), ~known.any(axis=1), np.nan)


@feature(log(0.01, 30), _days_ago("this payer changed device"), knots=(8,))
def days_since_new_device(seen: Seen) -> Array:
    since_ms = seen.payer["device_since_ms"]
    return np.where(since_ms, (seen.payment["time_ms"] - since_ms) / DAY_MS, np.nan)


def _velocity(span: int, name: str, words: str) -> Feature:
    most = 16 * (SPANS_MS[span] / SPANS_MS[0]) ** 0.5
    return Feature(
        f"payments_{name}",
        log(1, most),
        lambda n: f"about {_about(n)} payments by this payer in the last {words}",
        lambda seen: seen.payer["counts"][:, span] + 1,
        knots=(10,),
        tactic_free=True,
    )


_SPAN_NAMES = {"10m": "10 minutes", "1h": "hour", "1d": "day", "7d": "week", "30d": "month"}
BUILT_IN += [_velocity(span, *names) for span, names in enumerate(_SPAN_NAMES.items())]


@feature(log(0.001, 365), _days_ago("payer first seen"), knots=(6,), tactic_free=True)
def payer_age_days(seen: Seen) -> Array:
    first_ms = seen.payer["first_ms"]
    return np.where(first_ms, (seen.payment["time_ms"] - first_ms).clip(0) / DAY_MS, np.nan)


# Who else has been paying the payee


@feature(log(1, 1e4), lambda n: f"payment number {_about(n)} to this payee", knots=(8,), tactic_free=True)
def payee_payments(seen: Seen) -> Array:
    number: Array = seen.payee["earlier_payments"] + 1
    return number


@feature(log(0.001, 365), _days_ago("payee first seen"), knots=(16,), tactic_free=True)
def payee_age_days(seen: Seen) -> Array:
    return seen.payee["age_days"]


@feature(
    log(0.1, 1e5),
    lambda minutes: f"{_lapse(minutes)} since this payee was last paid",
    (12,),
    tactic_free=True,
)
def payee_minutes_since_last(seen: Seen) -> Array:
    return seen.payee["minutes_since_last"]


@feature(log(1, 1e6), "this payee is usually paid ₹{:,.0f}", knots=(12,))
def payee_usual_amount(seen: Seen) -> Array:
    return seen.payee["usual_rupees"]


@feature(log(1 / 64, 64), lambda ratio: f"amount is {_about(ratio)} times this payee's usual", (6, 24))
def amount_over_payee_usual(seen: Seen) -> Array:
    ratio: Array = (seen.rupees + 1) / (seen.payee["usual_rupees"] + 1)
    return ratio


@feature(linear(-6, 6), "amount is {:+.1f} standard deviations from this payee's usual", knots=(6, 16))
def amount_payee_z(seen: Seen) -> Array:
    z = np.log(amount_over_payee_usual(seen)) / seen.payee["log_spread"]
    return np.where(seen.payee["earlier_payments"] >= 3, z, np.nan)


@feature(
    linear(0, 1),
    "{:.0%} of this payee's payments follow the same payer's within an hour",
    (8,),
    tactic_free=True,
)
def payee_follow_up_share(seen: Seen) -> Array:
    return np.where(seen.payee["earlier_payments"] > 0, seen.payee["follow_up_share"], np.nan)


@feature(
    linear(0, 1),
    "{:.0%} of this payee's payments in the last day came from first-time payers",
    (8,),
    tactic_free=True,
)
def payee_newcomer_share(seen: Seen) -> Array:
    share: Array = seen.payee["newcomers_1d"] / seen.payee["payments_1d"].clip(1)
    return share


def _fan_in(counted: str, span: str, words: str) -> Feature:
    return Feature(
        f"payee_{counted}_{span}",
        log(0.5, 1000),
        lambda n: f"about {_about(n)} {words} this payee in the last {_SPAN_NAMES[span]}",
        lambda seen: seen.payee[f"{counted}_{span}"],
        knots=(8,),
        tactic_free=True,
    )


BUILT_IN += [_fan_in("payments", span, "payments to") for span in ("1h", "1d")]
BUILT_IN += [_fan_in("newcomers", span, "first-time payers of") for span in ("1h", "1d")]


# The payment against everybody else's


@feature(
    log(1e-5, 0.3),
    lambda share: f"1 in {_about(1 / share)} payments is of this size and sort",
    (5,),
    tactic_free=True,
)
def rarity(seen: Seen) -> Array:
    return seen.crowd["share"]


@feature(
    log(0.5, 8),
    lambda n: f"payments of this size and sort are at {_about(n)} times their usual share",
    (5,),
    tactic_free=True,
)
def surge(seen: Seen) -> Array:
    return seen.crowd["surge"]


# A festival makes large honest payments more common, and fraud no more so. By Bayes' rule the odds of fraud
# fall by the same factor, and by half as much again since people also pay more strangers. A model could
# learn that only after the festival, so it is given.
BUILT_IN.append(
    Feature(
        "festivity",
        log(1, 64),
        lambda n: f"everybody is spending more, and such amounts are {_about(n)} times as common as usual",
        lambda seen: seen.crowd["festivity"],
        knots=(2,),
        fixed_weights=(0, -1.5 * math.log(64)),
    )
)


# Reputation: each of these for the payer, the payee and the device


def _standing(role: str, field: str, scale: Scale, words: str, knots: int) -> Feature:
    place = ROLES.index(role)
    return Feature(
        f"{role}_{field}",
        scale,
        lambda value: words.format(role=role, about=_about(value), lapse=_lapse(value * 1440), value=value),
        lambda seen: seen.standings[place][field],
        (knots,),
    )


for _role in ROLES:
    BUILT_IN += [
        _standing(_role, "frauds", log(0.05, 50), "{role} has about {about} recent fraud reports", 12),
        _standing(_role, "fraud_share", linear(0, 1), "{value:.0%} of the {role}'s payments were fraud", 12),
        _standing(_role, "streak", log(1, 12), "{role} had a run of {value:.0f} reported as fraud", 6),
        _standing(_role, "streak_days", linear(0, 46), "{role}'s run of fraud began {lapse} ago", 24),
        _standing(_role, "quiet_days", log(0.1, 90), "{role}'s last known fraud was {lapse} ago", 24),
        _standing(
            _role,
            "goods_since",
            linear(0, 16),
            "{role} was reported, with {value:.0f} good payments since",
            17,
        ),
        _standing(
            _role,
            "streak_over_usual",
            log(1 / 8, 8),
            "{role}'s frauds were {about} times the usual amount",
            12,
        ),
    ]


@feature(
    log(0.001, 4), lambda n: f"payee has {_about(n)} recent fraud reports for each payment of a week", (4, 12)
)
def payee_fraud_rate(seen: Seen) -> Array:
    """Unlike `payee_fraud_share`, it tells a large shop from a mule at the first report."""
    rate: Array = seen.standings[ROLES.index("payee")]["frauds"] / seen.payee["payments_7d"].clip(1)
    return rate


@feature(
    log(0.0005, 1), lambda share: f"{_about(100 * share)}% of all this payer's payments were reported", (12,)
)
def payer_fraud_rate(seen: Seen) -> Array:
    rate: Array = seen.standings[ROLES.index("payer")]["reports"] / (seen.payer["payments"] + 1)
    return rate


PAYEE_REPUTATION = frozenset(f"payee_{field}" for field in (*(STANDING.names or ()), "fraud_rate"))
"""The features that a report on a payee moves."""

_GRIDS: list[dict[str, int]] = [
    # A tactic is a conjunction: this much, at this hour, to a stranger, in this way. Curves alone would
    # blend two tactics into a third that nobody uses. The grids' edges differ, which smooths their sum.
    {"amount": 8, "new_payee": 8},
    {"amount": 12, "hour": 8, "new_payee": 2},
    {"amount": 8, "new_device": 2, "new_payee": 2},
    {"amount_over_usual": 12, "new_payee": 2},
    {"channel": 4, "kind": 2, "new_payee": 2, "amount": 12},
    {"channel": 4, "kind": 2, "new_payee": 2, "hour": 12},
    {"channel": 4, "kind": 2, "new_payee": 2, "amount": 9, "hour": 5},
    {"channel": 4, "kind": 2, "new_payee": 2, "amount_over_usual": 6, "hour": 7},
    # Who is paying whom?
    {"payee_age_days": 8, "new_payee": 8},
    {"payee_age_days": 6, "payer_age_days": 6},
    {"payee_usual_amount": 12, "amount_over_payee_usual": 12},
    # Is the payer being robbed?
    {"week_outliers": 4, "amount_over_usual": 24},
    {"payer_quiet_days": 8, "amount_over_usual": 24},
    {"payer_streak_over_usual": 6, "amount_over_usual": 12},
    # Is the payee bad, and still so?
    {"payee_fraud_rate": 8, "amount_over_payee_usual": 12},
    {"payee_streak": 4, "payee_streak_over_usual": 6},
    {"payee_streak": 4, "payee_goods_since": 17},
    {"payee_streak_days": 23, "payee_goods_since": 17},
    {"payee_streak_over_usual": 6, "payee_goods_since": 17},
]
"""Features that matter together, each with the number of bands into which it is cut."""


# The user's own signals and aggregates


def grids_for(signals: Signals) -> list[dict[str, int]]:
    """What is a large amount depends on the category, so each of the user's is crossed with it."""
    return _GRIDS + [{f"signal.{name}": 127, "amount": 16} for name in signals.categorical]


def _declared(aggregate: Aggregate) -> Feature:
    name, table, in_rupees = aggregate.name, aggregate.table, aggregate.op in ("sum", "max")
    return Feature(
        name,
        log(1, 1e8) if in_rupees else log(0.5, 1e5),
        lambda value: f"{name} is {'₹' * in_rupees}{value:,.0f}",
        lambda seen: seen.recalled.get(table, np.array(np.nan)),
        knots=(12, 48),
    )


def features_for(signals: Signals, aggregates: Sequence[Aggregate]) -> list[Feature]:
    def own(name: str, scale: Scale, say: Callable[[float], str], knots: tuple[int, ...]) -> Feature:
        def compute(seen: Seen) -> Array:
            return seen.signals.get(name, np.array(np.nan))

        return Feature(f"signal.{name}", scale, say, compute, knots)

    def number(name: str) -> Feature:
        return own(name, any_size(), lambda value: f"{name} is {value:.6g}", (129, 1025, 4097))

    def label(name: str) -> Feature:
        return own(name, category(), lambda _: f"the value of {name}", (1021,))

    return [
        *BUILT_IN,
        *map(number, signals.numeric),
        *map(label, signals.categorical),
        *map(_declared, aggregates),
    ]
