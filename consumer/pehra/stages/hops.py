"""A payment's way from ROUTE to SCORE: one hop for each field by which something is remembered."""

import numpy as np

from pehra.arrays import shards
from pehra.compiled import Array
from pehra.messages.events import Labels, Payments
from pehra.settings import Settings
from pehra.stages.fold import BLOCK_ROWS, Send, Stream
from pehra.stages.order.tickets import ticket_name

READ_FROM = {"payee": Stream.BY_PAYEE, "device": Stream.BY_DEVICE, "payer": Stream.PAYMENTS}
SAVED_IN = {"payee": Stream.PAYEES, "device": Stream.DEVICES, "payer": Stream.PROFILES}

_PAYMENT_BLOCK_ROWS = 768  # under 1 MB, with the longest ids and the most signals and aggregates


def hops(settings: Settings) -> list[str]:
    """The fields, in order. SCORE is the last, since payers spread evenly and payees do not."""
    by_device = any(aggregate.by == "device" for aggregate in settings.aggregates)
    return ["payee", "device", "payer"] if by_device else ["payee", "payer"]


def forward(payments: Payments, by: str, partitions: int) -> list[Send]:
    """Deal the payments out to the stage that is keyed by this field."""
    return [
        Send(READ_FROM[by], payments.take(which), partition)
        for partition, which in shards(payments.rows[by], partitions, _PAYMENT_BLOCK_ROWS)
    ]


def onward(payments: Payments, by: str, partitions: int) -> list[Send]:
    """Pass them on from this hop. Their tickets choose the way, since DEVICE waits for each ticket."""
    if by != "payee" or (tickets := payments.recalled.get(ticket_name("device"))) is None:
        return forward(payments, "payer", partitions)
    direct = np.isnan(tickets["queue"])
    return [
        *forward(payments.take((~direct).nonzero()[0]), "device", partitions),
        *forward(payments.take(direct.nonzero()[0]), "payer", partitions),
    ]


def to_ledger(labels: Array, partitions: int) -> list[Send]:
    """Deal LABEL rows out to the partitions that have their payments."""
    return [
        Send(Stream.LEDGER, Labels(labels.take(which)), partition)
        for partition, which in shards(labels["id"][:, 0], partitions, BLOCK_ROWS)
    ]
