"""The label rule: what is known of a payment, and what a label or its silence changes."""

import numpy as np

from pehra.compiled import Array, Record, kernel
from pehra.messages.events import FAILED, FRAUD, GOOD, UNKNOWN
from pehra.messages.internal import EXAMPLE

KNOWN = np.dtype(
    [
        ("label", "u1"),  # UNKNOWN, GOOD or FRAUD
        ("unheard", "?"),  # it was blocked or it failed, so nobody could report it
        ("label_ms", "<i8"),
    ]
)

OUTCOMES = ("joined", "corrected", "repeated", "reversed", "outdated", "failed")
JOINED, CORRECTED, REPEATED, REVERSED, OUTDATED, MARKED_FAILED = range(len(OUTCOMES))


@kernel
def verdict(known: Record, learnt: bool) -> int:
    """A label stands. Without one, silence is good once the wait is over, if a report was possible."""
    if known.label != UNKNOWN:
        return int(known.label)
    return GOOD if learnt and not known.unheard else UNKNOWN


@kernel
def apply_label(known: Record, label: Record, learnt: bool, clock_ms: int) -> int:
    """The label with the latest time stands; one with no time is the latest."""
    if label.verdict == FAILED:
        known.unheard = True
        return MARKED_FAILED
    time_ms = label.time_ms or max(clock_ms, known.label_ms)
    if time_ms < known.label_ms:
        return REPEATED if label.verdict == known.label else OUTDATED
    if known.label != UNKNOWN:
        outcome = REPEATED if label.verdict == known.label else REVERSED
    else:
        outcome = CORRECTED if label.verdict == FRAUD and verdict(known, learnt) == GOOD else JOINED
    known.label, known.label_ms = label.verdict, time_ms
    return outcome


@kernel
def apply_labels(
    known: Array, places: Array, labels: Array, learnt: Array, clock_ms: int
) -> tuple[Array, Array, Array]:
    """Apply each label to `known[place]`. Returns the verdicts before and after each, and its outcome."""
    was, now, outcomes = np.empty((3, len(labels)), np.uint8)
    for i in range(len(labels)):
        was[i] = verdict(known[places[i]], learnt[i])
        outcomes[i] = apply_label(known[places[i]], labels[i], learnt[i], clock_ms)
        now[i] = verdict(known[places[i]], learnt[i])
    return was, now, outcomes


def examples_of_labels(cached: Array, was: Array, now: Array, learnt: Array) -> Array:
    """Reputations hear of a label at once. The weights do only if its payment's turn has passed."""
    examples = _examples(cached)
    examples["was"], examples["now"], examples["updates_reputation"], examples["updates_weights"] = (
        was,
        now,
        True,
        learnt,
    )
    return examples


def examples_of_turns(cached: Array) -> Array:
    """Payments whose turn to be learnt has come. For reputations, only silence is news."""
    known, examples = cached["known"], _examples(cached)
    examples["updates_reputation"], examples["updates_weights"] = known["label"] == UNKNOWN, True
    examples["now"] = np.where(examples["updates_reputation"] & ~known["unheard"], GOOD, known["label"])
    return examples


def sample(examples: Array, share: float) -> None:
    """Keep every fraud and correction, and of good payments `share` plus ten times their score.

    The draw is the id's hash, so a rerun keeps the same ones. A report that comes before its payment's
    turn keeps its features too, for a trainer that is in a hurry.
    """
    payment = examples["payment"]
    certain = (examples["now"] == FRAUD) | (examples["was"] == FRAUD)
    chance = np.where(certain, 1, np.minimum(share + 10 / (1 + np.exp(-payment["margin"])), 1))
    drawn = payment["id"][:, 1].astype(np.uint32) < chance * 2.0**32
    report = (examples["was"] == UNKNOWN) & (examples["now"] == FRAUD)
    examples["sampled"] = (drawn & (examples["updates_weights"] | report)) / chance


def _examples(cached: Array) -> Array:
    examples = np.zeros(len(cached), EXAMPLE)
    examples["payment"], examples["label_ms"] = cached["payment"], cached["known"]["label_ms"]
    return examples
