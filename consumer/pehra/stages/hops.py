"""A payment's way from ROUTE to SCORE: one hop for each field by which something is remembered."""

import numpy as np

from pehra.messages.events import Payments
from pehra.settings import Settings
from pehra.stages.fold import BY_KEY, Send, Stream
from pehra.stages.order.tickets import ticket_name

READ_FROM = {"payee": Stream.BY_PAYEE, "device": Stream.BY_DEVICE, "payer": Stream.PAYMENTS}
SAVED_IN = {"payee": Stream.PAYEES, "device": Stream.DEVICES, "payer": Stream.PROFILES}


def hops(settings: Settings) -> list[str]:
    """The fields, in order. SCORE is the last, since payers spread evenly and payees do not."""
    by_device = any(aggregate.by == "device" for aggregate in settings.aggregates)
    return ["payee", "device", "payer"] if by_device else ["payee", "payer"]


def forward(payments: Payments, by: str) -> list[Send]:
    """Send the payments to the stage that is keyed by this field."""
    return [Send(READ_FROM[by], payments, BY_KEY)] if len(payments) else []


def onward(payments: Payments, by: str) -> list[Send]:
    """Pass them on from this hop. Their tickets choose the way, since DEVICE waits for each ticket."""
    if by != "payee" or (tickets := payments.recalled.get(ticket_name("device"))) is None:
        return forward(payments, "payer")
    direct = np.isnan(tickets["queue"])
    return [
        *forward(payments.take((~direct).nonzero()[0]), "device"),
        *forward(payments.take(direct.nonzero()[0]), "payer"),
    ]
