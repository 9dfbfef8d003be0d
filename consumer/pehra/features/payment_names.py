"""A payment's own fields and signals, as a condition names them."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pehra.compiled import Array
from pehra.conditions.names import Name, Type
from pehra.features.local_time import local_hours
from pehra.messages import values
from pehra.messages.events import CHANNELS, KINDS, Payments
from pehra.messages.hashing import Hasher
from pehra.messages.vocabulary import Unreadable
from pehra.settings import Settings

_OUTCOMES = ("success", "failed")
_SPARE_BITS = 11  # a float holds only 53 bits of a 64-bit hash


def payment_names(settings: Settings) -> dict[str, Name[Payments]]:
    hasher = Hasher(settings.secret)
    address = partial(values.optional_address, hasher)
    names: dict[str, Name[Payments]] = {
        "amount": Name(Type.NUMBER, lambda payments: payments.rows["amount_paise"] / 100),
        "hour": Name(Type.NUMBER, lambda payments: local_hours(payments.rows["time_ms"], settings.timezone)),
        "kind": Name(Type.CATEGORY, _optional("kind"), _one_of(KINDS)),
        "channel": Name(Type.CATEGORY, _optional("channel"), _one_of(CHANNELS)),
        "outcome": Name(Type.CATEGORY, lambda payments: payments.rows["failed"] + 1, _one_of(_OUTCOMES)),
        "mcc": Name(Type.NUMBER, _optional("mcc"), _as_sent(values.merchant_code)),
    }
    for role in ("payer", "payee", "device"):
        names[role] = Name(Type.ADDRESS, _hashed(role), _as_sent(lambda text: address(text) >> _SPARE_BITS))
    category = _as_sent(lambda text: values.category(hasher, text))
    signals = {
        **{name: Name(Type.FLAG, _signal(name)) for name in settings.signals.numeric},
        **{name: Name(Type.CATEGORY, _signal(name), category) for name in settings.signals.categorical},
    }
    return signals | names | {f"signal.{name}": signal for name, signal in signals.items()}


def _optional(field: str) -> Callable[[Payments], Array]:
    return lambda payments: _zero_as_missing(payments.rows[field])


def _hashed(role: str) -> Callable[[Payments], Array]:
    return lambda payments: _zero_as_missing(payments.rows[role] >> _SPARE_BITS)


def _signal(name: str) -> Callable[[Payments], Array]:
    return lambda payments: payments.signals.get(name, np.array(np.nan))


def _zero_as_missing(codes: Array) -> Array:
    return np.where(codes, codes, np.nan)


def _one_of(choices: Sequence[str]) -> Callable[[str], float]:
    def encode(text: str) -> float:
        if (word := text.strip().lower()) not in choices:
            raise ValueError(f"it is one of {', '.join(choices)}")
        return choices.index(word) + 1

    return encode


def _as_sent(read: Callable[[str], float]) -> Callable[[str], float]:
    """Read a condition's text with the reader of the message's field, so that the two always agree."""

    def encode(text: str) -> float:
        try:
            code = read(text)
        except Unreadable as fault:
            raise ValueError(f"that {fault.complaint}") from None
        if not code or math.isnan(code):
            raise ValueError("that counts as missing, which IS NULL tests for")
        return code

    return encode
