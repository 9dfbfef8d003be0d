"""The user's JSON messages become blocks of payments and labels. No bytes can make this raise."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import orjson

from pehra.compiled import Array
from pehra.messages.columns import UNUSUAL
from pehra.messages.events import FAILED, FRAUD, GOOD, LABEL, PAYMENT, UNKNOWN, Labels, Payments
from pehra.messages.fields import REQUIRED, Field, label_fields, payment_fields, values_at
from pehra.messages.hashing import hash_ids
from pehra.messages.values import NO_ANSWER
from pehra.messages.vocabulary import MAX_MESSAGE_BYTES, MAX_NESTING, Cause, Unreadable
from pehra.settings import Settings

STORED_AS = {
    **{name: name for name in ("payer", "payee", "device", "kind", "channel", "mcc")},
    **{"time": "time_ms", "amount": "amount_paise", "outcome": "failed"},
}
"""Where each field of a payment goes in a PAYMENT row."""

SAYS_NOTHING = Unreadable(Cause.MISSING_FIELD, "is missing, and there is no outcome that Pehra knows")

_AT_ONCE = 1000
"""More decoded messages than this would not fit in the processor's cache."""


class Rejection(NamedTuple):
    index: int  # type: ignore[assignment]
    """The message's place in its batch."""
    cause: Cause
    reason: str
    """Names the field, and never quotes a value."""


class Parser:
    def __init__(self, settings: Settings) -> None:
        self._payment = payment_fields(settings)
        self._label = label_fields(settings)
        self._signals = settings.signals.numeric + settings.signals.categorical

    def payments(
        self, values: Sequence[bytes | None], arrived_ms: Sequence[int]
    ) -> tuple[Payments, list[Rejection]]:
        """The payments that can be read, in order, and a rejection for each other message."""
        blocks, rejections = [], []
        for start in range(0, len(values) or 1, _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            batch = _Batch(values[part])
            blocks.append(self._payments(batch, arrived_ms[part]))
            rejections += [found._replace(index=start + found.index) for found in batch.rejections()]
        return Payments.join(blocks), rejections

    def _payments(self, batch: "_Batch", arrived_ms: Sequence[int]) -> Payments:
        columns = {name: batch.kept(column) for name, column in batch.read(self._payment).items()}
        rows = np.zeros(len(columns["id"]), PAYMENT)
        rows["id"] = hash_ids(columns["id"])
        rows["arrived_ms"] = batch.kept(arrived_ms)
        for name, stored in STORED_AS.items():
            rows[stored] = columns[name]
        signals = {name: np.array(columns[name], np.float64) for name in self._signals}
        return Payments(rows, columns["id"], signals)

    def labels(self, values: Sequence[bytes | None]) -> tuple[Labels, list[Rejection]]:
        """A label that only tells of a successful outcome is valid, and gives no row."""
        batch = _Batch(values)
        columns = batch.read(self._label)
        for index, answers in enumerate(zip(columns["fraud"], columns["outcome"], strict=True)):
            if answers == (NO_ANSWER, UNKNOWN):
                batch.reject(index, self._label["fraud"], SAYS_NOTHING)
        columns = {name: batch.kept(column) for name, column in columns.items()}
        fraud, outcome = np.array(columns["fraud"]), np.array(columns["outcome"])
        rows = label_rows(hash_ids(columns["id"]), np.array(columns["time"]), fraud, outcome)
        return Labels(rows), batch.rejections()


def label_rows(id_hashes: Array, time_ms: Array, fraud: Array, outcome: Array) -> Array:
    """LABEL rows from the columns as read. An answer on fraud, either way, outranks the outcome."""
    rows = np.zeros(len(fraud), LABEL)
    rows["id"], rows["time_ms"] = id_hashes, time_ms
    rows["verdict"] = np.select([fraud == 1, fraud == 0, outcome == FAILED], [FRAUD, GOOD, FAILED], UNKNOWN)
    return rows.compress(rows["verdict"] != UNKNOWN)


def decode(value: bytes | None) -> dict[str, Any]:
    """One message as a JSON object. Raises `Unreadable`."""
    if value is None:
        raise Unreadable(Cause.TOMBSTONE, "is a tombstone: it has no value")
    if len(value) > MAX_MESSAGE_BYTES:
        raise Unreadable(Cause.TOO_LARGE, f"is larger than {MAX_MESSAGE_BYTES:,} bytes")
    try:
        document = orjson.loads(value)
    except orjson.JSONDecodeError as error:
        raise _why_not_json(value, error) from None
    if type(document) is not dict:
        raise Unreadable(Cause.WRONG_TYPE, "must be one JSON object")
    return document


def _why_not_json(value: bytes, error: orjson.JSONDecodeError) -> Unreadable:
    if len(value) >= 5 and value[0] == 0:
        return Unreadable(Cause.SCHEMA_REGISTRY, "starts with a schema-registry prefix; send plain JSON")
    if "depth" in error.msg:
        return Unreadable(Cause.TOO_DEEP, f"is nested more than {MAX_NESTING:,} deep")
    return Unreadable(Cause.NOT_JSON, f"is not JSON in UTF-8, from character {error.pos + 1}")


MESSAGE = Field("the message", "the message", decode)


class _Batch:
    """Messages, read a field at a time because that is faster. Each keeps its first fault."""

    def __init__(self, values: Sequence[bytes | None]) -> None:
        self._rejected: dict[int, Rejection] = {}
        self._documents = self._each(MESSAGE, values, instead={})

    def read(self, fields: Mapping[str, Field]) -> dict[str, Any]:
        return {name: self._column(field) for name, field in fields.items()}

    def reject(self, index: int, field: Field, fault: Unreadable) -> None:
        self._rejected.setdefault(index, Rejection(index, fault.cause, field.reason(fault)))

    def rejections(self) -> list[Rejection]:
        return sorted(self._rejected.values())

    def kept(self, column: Any) -> Any:
        """A column without the values of rejected messages."""
        if not self._rejected:
            return column
        return [value for index, value in enumerate(column) if index not in self._rejected]

    def _column(self, field: Field) -> Any:
        values = values_at(self._documents, field.source.split("."))
        if field.name not in REQUIRED and not any(values) and values.count(None) == len(values):
            return [field.read(None)] * len(values)
        if field.read_usual and values:
            with suppress(*UNUSUAL):
                return field.read_usual(values)
        return self._each(field, values, instead=None)

    def _each(self, field: Field, values: Sequence[Any], instead: Any) -> list[Any]:
        read, faults = field.read_all(values, instead)
        for index, fault in faults.items():
            self.reject(index, field, fault)
        return read
