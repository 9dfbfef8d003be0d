"""The compiled loop that takes each example to each member. `update_member` is the update rule."""

from typing import NamedTuple

from pehra.compiled import Array, Record, inlined, kernel
from pehra.messages.events import FRAUD, UNKNOWN
from pehra.model.basis import expand, scratch
from pehra.model.committee import FAST, PATIENT
from pehra.model.sgd import UpdateRule, Weights, descend, forget, margin_of, sigmoid
from pehra.model.votes import charge_losses
from pehra.units import HOUR_MS

DRIFT_RESPONSE_HOURS = 48
"""For this long after a drift alarm, a report is also learnt at once, before its payment matures."""


class Member(NamedTuple):
    weights: Weights
    rule: UpdateRule
    rule_after_drift: UpdateRule
    hourly_keep_weights: float
    hourly_keep_squares: float


class Sums(NamedTuple):
    """What the loop adds to, besides the weights."""

    exposure: Array
    """The decayed sum of the inputs to each weight."""
    excess_losses: Array
    frauds_by_member: Array


@kernel
def payments_and_frauds(example: Record) -> tuple[float, float]:
    """How many payments, and how many frauds, a change of verdict adds. Either can be negative."""
    payments = int(example.now != UNKNOWN) - int(example.was != UNKNOWN)
    frauds = int(example.now == FRAUD) - int(example.was == FRAUD)
    return float(payments * example.payment.weight), float(frauds * example.payment.weight)


@inlined
def update_member(
    weights: Weights, rule: UpdateRule, step: int, index: Array, value: Array, payments: float, frauds: float
) -> None:
    """`w -= rate * residual * x`, where `x` has the inputs `value` at the places `index`.

    A new example adds one payment and `y` frauds, so its residual is `p - y`. A correction adds no payment,
    so its residual is `old label - new label`.
    """
    residual = payments * sigmoid(margin_of(weights.value, index, value)) - frauds
    descend(weights, rule, step, index, value, residual)


@kernel
def update_committee(
    members: tuple[Member, ...],
    sums: Sums,
    terms: Array,
    examples: Array,
    codes: Array,
    times_ms: Array,
    so_far: tuple[int, int, float, float],
    response_until_hour: int,
) -> tuple[int, tuple[int, int, float, float]]:
    """Learn the sampled examples in order. Returns how many they were, and the new `so_far`.

    The fast and the blind member learn an example that is `due`, and the patient one if `updates_patient`.
    """
    steps, hour, all_frauds, all_goods = so_far
    (index, value), used = scratch(terms), 0
    for i, example in enumerate(examples):
        if not example.sampled:
            continue
        # A gap in traffic, or in the dates, counts as a day at most: nothing new was seen in it.
        hour, elapsed = times_ms[i] // HOUR_MS, min(times_ms[i] // HOUR_MS - hour, 24)
        if elapsed > 0:
            _fade(members, sums.exposure, elapsed)
        after_drift = 0 < response_until_hour - hour <= DRIFT_RESPONSE_HOURS
        due = example.updates_weights or (after_drift and example.updates_reputation and example.now == FRAUD)
        payments, frauds = payments_and_frauds(example)
        payments *= example.sampled  # it stands for the good payments left out; no fraud ever is
        count, used, steps = expand(terms, codes[used], index, value), used + 1, steps + due
        for m, member in enumerate(members):
            if example.updates_patient if m == PATIENT else due:
                rule = member.rule_after_drift if after_drift else member.rule
                update_member(member.weights, rule, max(steps, 1), index[:count], value, payments, frauds)
                sums.frauds_by_member[m] += frauds
        # Votes wait for the patient verdict. Before that, frauds that are not yet reported count as good,
        # which would favour whichever member scores lowest.
        if example.updates_patient:
            charge_losses(sums.excess_losses, example.payment.opinions, payments, frauds)
        if example.updates_weights:
            for k in range(count):
                sums.exposure[index[k]] += payments * value[k]
            all_frauds, all_goods = all_frauds + frauds, all_goods + payments - frauds
    return used, (steps, hour, all_frauds, all_goods)


@kernel
def _fade(members: tuple[Member, ...], exposure: Array, hours: int) -> None:
    for member in members:
        forget(member.weights, member.hourly_keep_weights**hours, member.hourly_keep_squares**hours)
    exposure *= members[FAST].hourly_keep_squares ** hours
