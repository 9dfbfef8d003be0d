"""A payment's way from ROUTE to SCORE: one hop for each field by which something is remembered."""

import numpy as np

from pehra.arrays import shards
from pehra.messages.events import Payments
from pehra.settings import Settings
from pehra.stages.fold import Send, Stream

READ_FROM = {"payee": Stream.BY_PAYEE, "device": Stream.BY_DEVICE, "payer": Stream.PAYMENTS}
SAVED_IN = {"payee": Stream.PAYEES, "device": Stream.DEVICES, "payer": Stream.PROFILES}

_BLOCK_ROWS = 768  # under 1 MB, with the longest ids and the most signals and aggregates


def hops(settings: Settings) -> list[str]:
    """The fields, in order. SCORE is the last, since payers spread evenly and payees do not."""
    by_device = any(aggregate.by == "device" for aggregate in settings.aggregates)
    return ["payee", "device", "payer"] if by_device else ["payee", "payer"]


def forward(payments: Payments, by: str, partitions: int) -> list[Send]:
    """Deal the payments out to the stage that is keyed by this field."""
    keys = payments.rows[by]
    keys = np.where(keys, keys, payments.rows["payer"])  # or all that have no device would meet in one place
    return [
        Send(READ_FROM[by], payments.take(which), partition)
        for partition, which in shards(keys, partitions, _BLOCK_ROWS)
    ]
