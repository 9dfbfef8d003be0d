"""Amounts: from the user's unit, sign and currency to hundredths of the deployment's currency."""

import math
import re
from base64 import b64decode
from typing import Any

import numpy as np

from pehra.compiled import Array
from pehra.messages.batch import Batch, Fault, Field, first_present
from pehra.messages.columns import Column
from pehra.messages.currencies import currency_code, currency_in, smallest_units
from pehra.messages.values import as_float
from pehra.messages.vocabulary import (
    MAX_AMOUNT,
    Cause,
    Skip,
    UnknownWord,
    Unreadable,
    is_missing,
    unexpected,
    word,
)
from pehra.settings.input import Input

CURRENCY_KEYS = ("currency", "currency_code", "currencyCode")
MAX_PAISE = 100.0 * MAX_AMOUNT

_DECIMAL_BYTES = 32
_BASE64 = re.compile(r"(?=.)(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
_NO_SCALE = Unreadable(Cause.WRONG_TYPE, "must be a number; for Debezium's base64, set input.decimal_scale")
NEGATIVE = Unreadable(Cause.OUT_OF_RANGE, "is negative; say which sign the payments have with input.sign")
_TOO_MUCH = Unreadable(Cause.OUT_OF_RANGE, f"is over {MAX_AMOUNT:,}")
_FRACTION = Unreadable(Cause.BAD_VALUE, "has a fraction, but input.amount_unit says paise")


class ForeignCurrency(Unreadable):
    def __init__(self, code: str, wanted: str) -> None:
        remedy = f"give its rate as input.rates.{code}, or set input.currency"
        super().__init__(Cause.CURRENCY, f"is {code}, not {wanted}; {remedy}")
        self.code = code


def decimal(value: Any, scale: Any) -> Any:
    """Kafka Connect's decimal as a number. Anything else is left as it is.

    >>> decimal("B6C8", 2), decimal("/w==", 0), decimal("12.5", 2)
    (4999.0, -1, '12.5')
    """
    digits = b64decode(value) if type(value) is str and _BASE64.fullmatch(value) else value
    if type(digits) is not bytes or len(digits) > _DECIMAL_BYTES or scale not in range(-38, 39):
        return value
    unscaled = int.from_bytes(digits, signed=True)
    return unscaled / 10**scale if scale else unscaled


class Money:
    def __init__(self, settings: Input) -> None:
        self._settings = settings
        self._currency = settings.reporting_currency
        self._unstated = currency_in(settings.columns.get("amount", "")) or self._currency
        self._rates = settings.rates | {self._currency: 1.0}

    def amount(self, value: Any) -> float:
        """With its sign, in the user's unit."""
        match value:
            case float() if math.isfinite(value):
                return value
            case {"units": units}:  # Google's Money
                return as_float(units) + as_float(value.get("nanos", 0)) / 1e9
            case {"value": digits}:  # a decimal with its own scale, or an amount with its currency
                value = decimal(digits, value.get("scale"))
            case str() if not is_missing(value):
                value = decimal(value, self._settings.decimal_scale)
                if type(value) is str and value[0].isupper() and _BASE64.fullmatch(value):
                    raise _NO_SCALE
        if not math.isfinite(amount := as_float(value)):
            raise unexpected(value, "a number")
        return amount

    def worth(self, currency: Any) -> float:
        """What an amount of 1 in this currency comes to."""
        if not (code := self._unstated if is_missing(currency) else currency_code(word(currency))):
            raise UnknownWord("currency", "a code such as INR")
        if code not in self._rates:
            raise ForeignCurrency(code, self._currency)
        return (
            self._rates[code] * 100 / (smallest_units(code) if self._settings.amount_unit == "paise" else 1)
        )

    def paise(self, batch: Batch, amount: Field, currency: Field) -> Array:
        sent, currencies = batch.column(amount), batch.column(currency)
        amounts = batch.read(amount, sent)
        if type(amounts) is list and dict in set(map(type, sent)):
            currencies = first_present([*(_inside(sent, key) for key in CURRENCY_KEYS), currencies])
        amounts = np.asarray(amounts, np.float64)
        worth = np.asarray(batch.read(currency, currencies))
        paise: Array = amounts.clip(-1e30, 1e30) * (-worth if self._settings.sign == "negative" else worth)
        if self._settings.amount_unit == "paise":
            _add_faults(batch, amounts % 1 != 0, Fault(amount, _FRACTION))
        if len(paise) and not 0 <= paise.min() <= paise.max() <= MAX_PAISE:
            if self._settings.sign:
                batch.skip(np.flatnonzero(paise < 0).tolist(), Skip.SIGN)
            _add_faults(batch, paise < 0, Fault(amount, NEGATIVE))
            _add_faults(batch, paise > MAX_PAISE, Fault(amount, _TOO_MUCH))
            paise = paise.clip(0, MAX_PAISE)
        return np.rint(paise)


def _inside(values: Column, key: str) -> Column:
    return [value.get(key) if type(value) is dict else None for value in values]


def _add_faults(batch: Batch, rows: Array, fault: Fault) -> None:
    for place in rows.nonzero()[0].tolist():
        batch.add_fault(place, fault)
