"""How labels and silence become examples for the trainer."""

import numpy as np

from pehra.compiled import Array, Record, kernel
from pehra.labels.rule import OUTCOMES, apply_label, reportable, verdict
from pehra.messages.events import FRAUD, UNKNOWN
from pehra.model.sgd import sigmoid
from pehra.units import DAY_MS

_OUTCOME_COUNT = len(OUTCOMES)


@kernel
def of_labels(
    payments: Array,
    known: Array,
    had_turn: Array,
    labels: Array,
    places: Array,
    share: float,
    examples: Array,
) -> tuple[Array, Array]:
    """Apply each label to the payment at its place, and write an example for each change of verdict.

    Reputations hear of a change at once. The weights do only if the payment's turn has passed.
    Returns the place of each example's payment, and how many labels had each outcome.
    """
    changed, count, outcomes = np.empty_like(places), 0, np.zeros(_OUTCOME_COUNT, np.int64)
    for i, at in enumerate(places):
        was = verdict(payments[at], known[at], had_turn[at])
        outcomes[apply_label(known[at], labels[i], was)] += 1
        now = verdict(payments[at], known[at], had_turn[at])
        if now != was:
            example = examples[count]
            example.payment, example.label_ms = payments[at], known[at].label_ms
            example.was, example.now = was, now
            example.updates_reputation, example.updates_weights = True, had_turn[at]
            example.sampled = _sampled(example, share)
            changed[count] = at
            count += 1
    return changed[:count], outcomes


@kernel
def of_turns(
    payments: Array, known: Array, silent_before_ms: int, now_ms: int, share: float, examples: Array
) -> int:
    """Write an example for each payment, in order, up to the first that must still wait. Returns how many."""
    for i, payment in enumerate(payments):
        silent = known[i].label == UNKNOWN
        # A payment cannot have come after its clock. One whose clock was later set back would wait for ever.
        waits = silent_before_ms <= min(payment.time_ms, payment.clock_ms) <= now_ms + DAY_MS
        if silent and waits and reportable(payment, known[i]):
            return i
        example = examples[i]
        example.payment, example.label_ms = payment, known[i].label_ms
        example.now = verdict(payment, known[i], True)
        example.updates_reputation, example.updates_weights = silent, True
        example.sampled = _sampled(example, share)
    return len(payments)


@kernel
def _sampled(example: Record, share: float) -> float:
    """How many payments the example stands for in learning, or 0 if its features are left behind.

    Every fraud and correction is kept, and of good payments `share` plus ten times their score. The draw is
    the id's hash, so a rerun keeps the same ones. A report that comes before its payment's turn keeps its
    features too, because after a drift alarm the trainer learns reports at once.
    """
    if example.now == FRAUD:
        return 1.0
    if not example.updates_weights:
        return 0.0
    chance = 1.0 if example.was == FRAUD else min(share + 10 * sigmoid(float(example.payment.margin)), 1.0)
    return 1 / chance if np.uint32(example.payment.id[1]) < chance * 2.0**32 else 0.0
