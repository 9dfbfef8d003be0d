"""A payment's way from ROUTE to SCORE: one hop for each field by which something is remembered."""

import numpy as np

from pehra.arrays import shards
from pehra.messages.events import Payments
from pehra.settings import Settings
from pehra.stages.fold import Send, Stream

READ_FROM = {"payee": Stream.BY_PAYEE, "payer": Stream.PAYMENTS}
SAVED_IN = {"payee": Stream.PAYEES, "payer": Stream.PROFILES}

_BLOCK_ROWS = 1024  # a payment also carries its id as text, the user's signals, and what was recalled


def hops(settings: Settings) -> list[str]:
    """The fields, in order. SCORE is the last, since payers spread evenly and payees do not."""
    return ["payee", "payer"]


def forward(payments: Payments, by: str, partitions: int) -> list[Send]:
    """Deal the payments out to the stage that is keyed by this field."""
    keys = payments.rows[by]
    keys = np.where(keys, keys, payments.rows["payer"])  # or all that have no device would meet in one place
    return [
        Send(READ_FROM[by], payments.take(which), partition)
        for partition, which in shards(keys, partitions, _BLOCK_ROWS)
    ]
