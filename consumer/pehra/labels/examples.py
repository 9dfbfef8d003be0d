"""How labels and silence become examples for the trainer."""

from typing import NamedTuple

import numpy as np

from pehra.compiled import Array, Record, kernel
from pehra.labels.rule import OUTCOMES, apply_label, reportable, verdict
from pehra.messages.events import FRAUD, UNKNOWN
from pehra.messages.internal import EXAMPLE, IMMATURE, MATURE
from pehra.model.sgd import sigmoid
from pehra.units import DAY_MS

_OUTCOME_COUNT = len(OUTCOMES)


class Changes(NamedTuple):
    """Changes of verdict, as EXAMPLE rows, and the features of those that were sampled."""

    rows: Array
    codes: Array


def of_labels(
    payments: Array, codes: Array, known: Array, maturity: Array, labels: Array, places: Array, sample: float
) -> tuple[Changes, dict[str, int]]:
    """Apply the labels, and count their outcomes. Label `i` is for the payment at `places[i]`.

    A change reaches reputations at once. It reaches a member's weights only if the payment has matured for
    that member, since otherwise the member will get the new verdict when it does.
    """
    rows = np.zeros(len(labels), EXAMPLE)
    count, sampled, outcomes = _write_changes(payments, known, maturity, labels, places, sample, rows)
    counts = dict(zip(OUTCOMES.values(), outcomes.tolist(), strict=True))
    return Changes(rows[:count], codes.take(sampled, axis=0)), counts


@kernel
def _write_changes(
    payments: Array,
    known: Array,
    maturity: Array,
    labels: Array,
    places: Array,
    sample: float,
    examples: Array,
) -> tuple[int, Array, Array]:
    count, kept, sampled, outcomes = 0, 0, np.empty_like(places), np.zeros(_OUTCOME_COUNT, np.int64)
    for i, at in enumerate(places):
        was = verdict(payments[at], known[at], maturity[at] != IMMATURE)
        outcomes[apply_label(known[at], labels[i], was)] += 1
        now = verdict(payments[at], known[at], maturity[at] != IMMATURE)
        if now != was:
            example = examples[count]
            example.payment, example.label_ms = payments[at], known[at].label_ms
            example.was, example.now = was, now
            example.updates_reputation = True
            example.updates_weights = maturity[at] != IMMATURE
            example.updates_patient = maturity[at] == MATURE
            example.sampled, sampled[kept] = _sampled(example, sample), at
            count, kept = count + 1, kept + (example.sampled > 0)
    return count, sampled[:kept], outcomes


@kernel
def count_due(payments: Array, known: Array, silent_before_ms: int, now_ms: int) -> int:
    """How many payments come before the first that cannot mature yet."""
    for i, payment in enumerate(payments):
        paid_ms = min(payment.time_ms, payment.clock_ms)  # It cannot have been made after it arrived.
        # A payment far ahead of now came before the clock was set back, and would hold up the rest for ever.
        waits = silent_before_ms <= paid_ms <= now_ms + DAY_MS
        if known[i].label == UNKNOWN and waits and reportable(payment, known[i]):
            return i
    return len(payments)


def of_matured(
    payments: Array, codes: Array, known: Array, sample: float, first: bool, patient: int
) -> Changes:
    """An example for each payment that matures. `first` says whether it is the payment's first example.

    The first `patient` of them serve the patient member.
    """
    rows = np.zeros(len(payments), EXAMPLE)
    return Changes(rows, codes.take(_write_matured(payments, known, first, patient, sample, rows), axis=0))


@kernel
def _write_matured(
    payments: Array, known: Array, first: bool, patient: int, sample: float, examples: Array
) -> Array:
    kept, sampled = 0, np.empty(len(payments), np.int64)
    for i, payment in enumerate(payments):
        example = examples[i]
        example.payment, example.label_ms = payment, known[i].label_ms
        example.now = verdict(payment, known[i], True)
        example.updates_reputation = first and known[i].label == UNKNOWN
        example.updates_weights, example.updates_patient = first, i < patient
        example.sampled, sampled[kept] = _sampled(example, sample), i
        kept += example.sampled > 0
    return sampled[:kept]


@kernel
def _sampled(example: Record, sample: float) -> float:
    """How many payments the example stands for in learning, or 0 if its features are left behind.

    Every fraud and correction is kept, and a good payment with a chance of `sample` plus ten times its
    score. The draw is the id's hash, so a rerun keeps the same ones. A report on an immature payment keeps
    its features too, because after a drift alarm the trainer learns reports at once.
    """
    if example.now == FRAUD:
        return 1.0
    if not (example.updates_weights or example.updates_patient):
        return 0.0
    if example.was == FRAUD:
        return 1.0
    chance = min(sample + 10 * sigmoid(float(example.payment.margin)), 1.0)
    return 1 / chance if np.uint32(example.payment.id[1]) < chance * 2.0**32 else 0.0
