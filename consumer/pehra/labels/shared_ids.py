"""Payments that have the id of an earlier one.

With the same payer and payee, it is the same payment again. With others it is a second payment, and a label
cannot say which of the two it means. A guess could ruin an innocent payee's reputation, so no label is
applied to either from then on, and their silence is not learnt.
"""

import numpy as np

from pehra.compiled import Array
from pehra.index import ABSENT, Index
from pehra.labels.rule import SHARED_ID
from pehra.messages.events import UNKNOWN


def find_repeats(payments: Array) -> Array:
    """Which of these SCORED rows have the same parties as the last one before them with their id."""
    previous = Index().put(payments["id"][:, 0], np.arange(len(payments)))
    payer, payee = payments["payer"], payments["payee"]
    repeats: Array = (previous != ABSENT) & (payer == payer[previous]) & (payee == payee[previous])
    return repeats


def mark_shared_ids(payments: Array, known: Array) -> None:
    """Mark the payments whose id occurs twice here. One that has a label keeps it, since that came first."""
    _, which, counts = np.unique(payments["id"][:, 0], return_inverse=True, return_counts=True)
    known["label"][(counts[which] > 1) & (known["label"] == UNKNOWN)] = SHARED_ID
