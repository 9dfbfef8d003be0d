"""The label rule: what is known of a payment, and what a label or its silence changes."""

import numpy as np

from pehra.compiled import Record, kernel
from pehra.messages.events import FAILED, FRAUD, GOOD, LET_THROUGH, UNKNOWN, WENT_THROUGH
from pehra.messages.internal import BLOCK

KNOWN = np.dtype(
    [
        ("label_ms", "<i8"),
        ("label", "u1"),  # UNKNOWN, GOOD, FRAUD or SHARED_ID
        ("rank", "u1"),  # of that label's source; 0 if it named none
        ("failed", "?"),
        ("let_through", "?"),  # Pehra answered block, but too late for the gateway
    ]
)
"""What labels have said of a payment. Segments store the bare bytes, so any change is a new format."""

SHARED_ID = 255
"""Stands in place of a label when another payment has the same id; see `shared_ids.py`."""

OUTCOMES = {
    (JOINED := 0): "joined",
    (CORRECTED := 1): "corrected",
    (REPEATED := 2): "repeated",
    (REVERSED := 3): "reversed",
    (OUTDATED := 4): "outdated",
    (OUTRANKED := 5): "outranked",
    (MARKED_FAILED := 6): "failed",
    (MARKED_THROUGH := 7): "went_through",
    (WITHDRAWN := 8): "withdrawn",
    (AMBIGUOUS := 9): "ambiguous",
}
"""What a label can do: its number in compiled code, and its name in the metrics."""


@kernel
def reportable(payment: Record, known: Record) -> bool:
    """Nobody reports a payment that failed or was blocked, so its silence says nothing."""
    return not known.failed and (payment.action != BLOCK or known.let_through)


@kernel
def verdict(payment: Record, known: Record, matured: bool) -> int:
    """A label stands. Without one, a payment counts as good once it has matured."""
    if known.label != UNKNOWN:
        return UNKNOWN if known.label == SHARED_ID else int(known.label)
    return GOOD if matured and reportable(payment, known) else UNKNOWN


@kernel
def apply_label(known: Record, label: Record, was: int) -> int:
    """Of two labels, the one from the more trusted source stands, and between equals the later one.

    `was` is the payment's verdict so far. Returns the label's outcome.
    """
    if known.label == SHARED_ID:
        return AMBIGUOUS
    if label.verdict not in (GOOD, FRAUD):
        return _apply_news(known, label)
    agrees, first = label.verdict == known.label, known.label == UNKNOWN
    by_rank = label.rank and known.rank and label.rank != known.rank
    loses = label.rank < known.rank if by_rank else label.time_ms < known.label_ms
    if agrees:
        known.rank, known.label_ms = max(known.rank, label.rank), known.label_ms if loses else label.time_ms
        return REPEATED
    if loses:
        return OUTRANKED if by_rank else OUTDATED
    known.label, known.label_ms, known.rank = label.verdict, label.time_ms, label.rank
    if not first:
        return REVERSED
    return CORRECTED if was == GOOD and label.verdict == FRAUD else JOINED


@kernel
def _apply_news(known: Record, label: Record) -> int:
    """Note that the payment failed, went through or was let through, or that the guard withdrew a report."""
    if label.verdict in (FAILED, WENT_THROUGH):
        known.failed = label.verdict == FAILED
        return MARKED_FAILED if known.failed else MARKED_THROUGH
    if label.verdict == LET_THROUGH:
        known.let_through = True
        return MARKED_THROUGH
    if known.label == FRAUD and known.label_ms == label.time_ms:  # No later label has confirmed the report.
        known.label = known.label_ms = known.rank = 0
    return WITHDRAWN
