"""Turns Kafka's records into the messages that the stages take."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from confluent_kafka import Message

from pehra.errors import FormatError
from pehra.features.report_history import REPUTATION
from pehra.kafka.records import REPUTATION_FORMAT, REPUTATION_KEY
from pehra.messages import wire
from pehra.messages.formats.debezium import DELETED
from pehra.messages.internal import Blocking, LearnerProgress, Model, Reputations
from pehra.messages.parties import ApiInUse
from pehra.stages.fold import Incoming
from pehra.stages.serving_state import Update

_ON_MODEL_TOPIC = {b"model": Model, b"blocking": Blocking, b"progress": LearnerProgress, b"api": ApiInUse}


def incoming(records: Sequence[Message], backlog: bool = False) -> list[Incoming]:
    values = [record.value() for record in records]
    if not all(values):  # a tombstone with a key is a delete, as Debezium and compacted topics have them
        values = [
            DELETED if record.value() is None and record.key() else record.value() for record in records
        ]
    return [Incoming(values, [record.timestamp()[1] for record in records], backlog, _offsets(records))]


def _offsets(records: Sequence[Message]) -> Sequence[int]:
    span = range(records[0].offset() or 0, (records[-1].offset() or 0) + 1)
    return span if len(span) == len(records) else [record.offset() or 0 for record in records]


def internal(expected: Any, records: Sequence[Message]) -> list[Any]:
    return [wire.decode(record.value() or b"", expected) for record in records]


def model_updates(records: Sequence[Message]) -> Iterator[Update | LearnerProgress | ApiInUse | FormatError]:
    """What a batch from the model topic amounts to. One record that cannot be read spoils no other."""
    latest = {record.key() or b"": record.value() for record in records}
    stored = {key: value for key, value in latest.items() if key.startswith(REPUTATION_KEY)}
    rows = np.frombuffer(bytearray().join(map(_reputation, stored, stored.values())), REPUTATION)
    rows = rows[(rows["key"] != 0) & np.isfinite(rows["frauds"]) & np.isfinite(rows["goods"])]
    if len(rows) < len(stored):
        yield FormatError("A reputation is damaged, or a newer Pehra wrote it. If so, upgrade this one.")
    if len(rows):
        yield Reputations(rows)
    for key, expected in _ON_MODEL_TOPIC.items():
        if value := latest.get(key):
            try:
                yield wire.decode(value, expected)
            except FormatError as error:
                yield error


def _reputation(key: bytes, value: bytes | None) -> bytes:
    """The row that a record holds, an empty one for a tombstone, or nothing if it cannot be read."""
    if value is None:
        value = REPUTATION_FORMAT + key.removeprefix(REPUTATION_KEY).ljust(REPUTATION.itemsize, b"\0")
    return value[1:] if value[:1] == REPUTATION_FORMAT and len(value) == 1 + REPUTATION.itemsize else b""
