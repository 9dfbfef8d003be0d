"""Writing a message in the user's own layout, so that the parser reads it back."""

from collections.abc import Mapping
from typing import Any

from pehra.messages.batch import OR_ELSE


def laid_out(values: Mapping[str, Any], columns: Mapping[str, str]) -> dict[str, Any]:
    """Put each field's value at its key or dotted path.

    >>> laid_out({"id": "T1", "fraud": True}, {"id": "dispute.payment_id"})
    {'dispute': {'payment_id': 'T1'}, 'fraud': True}
    """
    message: dict[str, Any] = {}
    for name, value in values.items():
        *parents, key = columns.get(name, name).partition(OR_ELSE)[0].split(".")
        inner = message
        for parent in parents:
            inner = inner.setdefault(parent, {})
        inner[key] = value
    return message
