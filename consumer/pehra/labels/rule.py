"""The label rule: what is known of a payment, and what a label or its silence changes."""

import numpy as np

from pehra.compiled import Record, kernel
from pehra.messages.events import FAILED, FRAUD, GOOD, LET_THROUGH, UNKNOWN, WENT_THROUGH
from pehra.messages.internal import BLOCK

KNOWN = np.dtype(
    [
        ("label_ms", "<i8"),
        ("label", "u1"),  # UNKNOWN, GOOD or FRAUD
        ("rank", "u1"),  # of that label's source; 0 if it named none
        ("failed", "?"),
        ("let_through", "?"),  # Pehra answered block, but too late for the gateway
    ]
)

OUTCOMES = ("joined", "corrected", "repeated", "reversed", "outdated", "outranked", "failed", "went_through")
JOINED, CORRECTED, REPEATED, REVERSED, OUTDATED, OUTRANKED, MARKED_FAILED, MARKED_THROUGH = range(8)


@kernel
def reportable(payment: Record, known: Record) -> bool:
    """Nobody reports a payment that failed or was blocked, so its silence says nothing."""
    return not known.failed and (payment.action != BLOCK or known.let_through)


@kernel
def verdict(payment: Record, known: Record, had_turn: bool) -> int:
    """A label stands. Without one, a payment counts as good from its turn to be learnt."""
    if known.label != UNKNOWN:
        return int(known.label)
    return GOOD if had_turn and reportable(payment, known) else UNKNOWN


@kernel
def apply_label(known: Record, label: Record, was: int) -> int:
    """The better source stands, and between equals the later time. `was` is the verdict so far."""
    if label.verdict in (FAILED, WENT_THROUGH):
        known.failed = label.verdict == FAILED
        return MARKED_FAILED if known.failed else MARKED_THROUGH
    if label.verdict == LET_THROUGH:
        known.let_through = True
        return MARKED_THROUGH
    agrees, by_rank = label.verdict == known.label, label.rank and known.rank and label.rank != known.rank
    known.rank = max(known.rank, label.rank) if agrees else known.rank
    if label.rank < known.rank if by_rank else label.time_ms < known.label_ms:
        return REPEATED if agrees else OUTRANKED if by_rank else OUTDATED
    first = known.label == UNKNOWN
    known.label, known.label_ms = label.verdict, label.time_ms
    known.rank = known.rank if agrees else label.rank
    if first:
        return CORRECTED if was == GOOD and label.verdict == FRAUD else JOINED
    return REPEATED if agrees else REVERSED
