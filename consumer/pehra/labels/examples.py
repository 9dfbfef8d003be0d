"""How labels and silence become examples for the trainer."""

import numpy as np

from pehra.compiled import Array, Record, kernel
from pehra.labels.rule import OUTCOMES, apply_label, reportable, verdict
from pehra.messages.events import FRAUD, UNKNOWN
from pehra.messages.internal import EXAMPLE
from pehra.model.sgd import sigmoid
from pehra.units import DAY_MS

_OUTCOME_COUNT = len(OUTCOMES)


@kernel
def of_labels(
    payments: Array,
    known: Array,
    turns: Array,
    labels: Array,
    places: Array,
    share: float,
    examples: Array,
) -> tuple[Array, Array]:
    """Apply each label to the payment at its place, and write an example for each change of verdict.

    Reputations hear of a change at once. The weights do only if the payment's turn has passed,
    and the patient member's if both of its `turns` have.
    Returns the place of each example's payment, and how many labels had each outcome.
    """
    changed, count, outcomes = np.empty_like(places), 0, np.zeros(_OUTCOME_COUNT, np.int64)
    for i, at in enumerate(places):
        was = verdict(payments[at], known[at], turns[at] > 0)
        outcomes[apply_label(known[at], labels[i], was)] += 1
        now = verdict(payments[at], known[at], turns[at] > 0)
        if now != was:
            example = examples[count]
            example.payment, example.label_ms = payments[at], known[at].label_ms
            example.was, example.now = was, now
            example.updates_reputation = True
            example.updates_weights, example.updates_patient = turns[at] > 0, turns[at] > 1
            example.sampled = _sampled(example, share)
            changed[count] = at
            count += 1
    return changed[:count], outcomes


@kernel
def count_due(payments: Array, known: Array, silent_before_ms: int, now_ms: int) -> int:
    """How many payments come before the first that must still wait for its turn."""
    for i, payment in enumerate(payments):
        # A payment cannot have come after its clock. One whose clock was later set back would wait for ever.
        waits = silent_before_ms <= min(payment.time_ms, payment.clock_ms) <= now_ms + DAY_MS
        if known[i].label == UNKNOWN and waits and reportable(payment, known[i]):
            return i
    return len(payments)


def of_turns(payments: Array, known: Array, patient_too: int, share: float) -> Array:
    """An example for each payment. So many of the first ones serve the patient member too."""
    examples = np.zeros(len(payments), EXAMPLE)
    _write_turns(payments, known, True, patient_too, share, examples)
    return examples


def of_second_turns(payments: Array, known: Array, share: float) -> Array:
    examples = np.zeros(len(payments), EXAMPLE)
    _write_turns(payments, known, False, len(payments), share, examples)
    return examples


@kernel
def _write_turns(
    payments: Array, known: Array, first: bool, patient: int, share: float, examples: Array
) -> None:
    for i, payment in enumerate(payments):
        example = examples[i]
        example.payment, example.label_ms = payment, known[i].label_ms
        example.now = verdict(payment, known[i], True)
        example.updates_reputation = first and known[i].label == UNKNOWN
        example.updates_weights, example.updates_patient = first, i < patient
        example.sampled = _sampled(example, share)


@kernel
def _sampled(example: Record, share: float) -> float:
    """How many payments the example stands for in learning, or 0 if its features are left behind.

    Every fraud and correction is kept, and of good payments `share` plus ten times their score. The draw is
    the id's hash, so a rerun keeps the same ones. A report that comes before its payment's turn keeps its
    features too, because after a drift alarm the trainer learns reports at once.
    """
    if example.now == FRAUD:
        return 1.0
    if not (example.updates_weights or example.updates_patient):
        return 0.0
    chance = 1.0 if example.was == FRAUD else min(share + 10 * sigmoid(float(example.payment.margin)), 1.0)
    return 1 / chance if np.uint32(example.payment.id[1]) < chance * 2.0**32 else 0.0
