"""The user's messages become blocks of payments and labels."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.messages.batch import Batch, attempt, first_present
from pehra.messages.events import Labels, Payments
from pehra.messages.fields import EventReader, LabelReader, PaymentReader
from pehra.messages.formats import Decoder
from pehra.messages.formats.debezium import DELETED
from pehra.messages.formats.schema import FindSchema
from pehra.messages.vocabulary import Cause
from pehra.settings import Settings
from pehra.settings.input import LabelTopic

Counts = Counter[tuple[str, str]]

_AT_ONCE = 1000
"""More decoded messages than this would not fit in the processor's cache."""


class Rejection(NamedTuple):
    index: int  # type: ignore[assignment]
    """The message's place in its batch."""
    cause: Cause
    reason: str
    """Names the field, and never quotes a value."""
    id: str | None = None
    """The payment's id, where it can be read."""


class Parser:
    """A message is read, rejected or skipped. No bytes can make this raise, but `find_schema` may.

    Where `counts` is given, the skipped messages and the faulty optional fields are added to it.
    """

    def __init__(
        self, settings: Settings, find_schema: FindSchema | None = None, topic: LabelTopic | None = None
    ) -> None:
        """`topic` gives the layout of labels, if it is not the usual one."""
        self._payment, self._label = PaymentReader(settings), LabelReader(settings)
        self._is_debeziums = settings.input.decimal_scale is not None
        if topic:
            own = settings.model_copy(update={"input": settings.input.for_labels_of(topic)})
            self._label = LabelReader(own, topic.all_fraud, topic.source or topic.topic)
        self._decoders: dict[EventReader, Decoder] = {
            reader: Decoder([path for field in reader.fields.values() for path in field.paths], find_schema)
            for reader in (self._payment, self._label)
        }

    def payments(
        self, values: Sequence[bytes | None], arrived_ms: Sequence[int], counts: Counts | None = None
    ) -> tuple[Payments, list[Rejection]]:
        """The payments that can be read, in order, and a rejection for each faulty message."""
        payments, places, rejections = self.placed_payments(values, counts)
        payments.rows["arrived_ms"] = np.take(arrived_ms, places)
        return payments, rejections

    def placed_payments(
        self, values: Sequence[bytes | None], counts: Counts | None = None
    ) -> tuple[Payments, Array, list[Rejection]]:
        """The same with no times of arrival, but with each payment's place among the messages."""
        blocks, places, rejections = [], [], []
        for start in range(0, len(values) or 1, _AT_ONCE):
            batch = self._batch(self._payment, values[start : start + _AT_ONCE])
            blocks.append(block := self._payment.read(batch))
            kept = np.arange(start, start + batch.rows.size)
            places.append(kept if len(block) == len(kept) else kept[batch.kept_indexes()])
            rejections += _settle(self._payment, batch, start, counts)
        return Payments.join(blocks), joined(places), rejections

    def labels(
        self, values: Sequence[bytes | None], arrived_ms: Sequence[int] = (), counts: Counts | None = None
    ) -> tuple[Labels, list[Rejection]]:
        batch = self._batch(self._label, values)
        rows, _, indexes = self._label.read(batch)
        if len(arrived_ms):
            rows["arrived_ms"] = np.take(arrived_ms, indexes)
        return Labels(rows), _settle(self._label, batch, 0, counts)

    def _batch(self, reader: EventReader, values: Sequence[bytes | None]) -> Batch:
        if self._is_debeziums and None in values:  # it follows each delete with a tombstone
            values = [DELETED if value is None else value for value in values]
        batch = Batch(self._decoders[reader].decode(values))
        reader.screen(batch)
        return batch


def _settle(reader: EventReader, batch: Batch, start: int, counts: Counts | None) -> list[Rejection]:
    """Count what was passed over, and word the rejections."""
    if counts is not None and (batch.skips or batch.optional_faults):
        counts.update(("skipped", why) for why in batch.skips.values())
        counts.update(("faulty_fields", fault.field.name) for _, fault in batch.kept_optional_faults())
    if not batch.faults:
        return []
    rejected, id_field = batch.rejected(), reader.fields["id"]
    sent = first_present(map(batch.rows.at, id_field.paths))
    ids, _ = attempt(id_field.read, [sent[index] for index, _ in rejected], None)
    return [
        Rejection(start + index, fault.error.cause, fault.field.reason(fault.error), id_)
        for (index, fault), id_ in zip(rejected, ids, strict=True)
    ]
