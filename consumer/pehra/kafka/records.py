"""Turns the stages' messages into Kafka's records."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import Message

from pehra.kafka.cluster import Cluster
from pehra.kafka.large_values import MAX_VALUE_BYTES, pieces
from pehra.kafka.topics import DEAD_LETTER_BYTES
from pehra.messages import wire
from pehra.messages.incoming import Rejection
from pehra.messages.internal import Reputations
from pehra.messages.outgoing import Scores, render
from pehra.messages.parties import PARTIES_HEADER, party_tags
from pehra.stages.fold import Send, Stream

ANY_PARTITION = -1
REPUTATION_KEY = b"reputation/"
REPUTATION_FORMAT = b"\x01"


class Records(NamedTuple):
    """Records for one topic."""

    topic: str
    partition: int
    keys: Sequence[str | bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[dict[str, Any]] | None = None
    """For each record."""


def records_of(cluster: Cluster, send: Send) -> Records:
    records = partial(Records, cluster.name(send.stream))
    match send.message:
        case Scores() as scores:
            headers = [{PARTIES_HEADER: tag} for tag in party_tags(scores.rows)] if cluster.has_api else None
            return records(ANY_PARTITION, scores.ids, list(render(scores, cluster.encode_score)), headers)
        case Reputations(rows):  # one record each, so that compaction keeps only the latest
            keys = [REPUTATION_KEY + key.to_bytes(8, "little") for key in rows["key"].tolist()]
            rows_bytes = rows.view(f"V{rows.itemsize}").tolist()
            kept = zip(rows_bytes, rows["reports"].tolist(), strict=True)
            return records(0, keys, [REPUTATION_FORMAT + row if reports else None for row, reports in kept])
        case message:
            value = None if message is None else wire.encode(message)
            if send.key and value and len(value) > MAX_VALUE_BYTES:
                keys, values, headers_of_each = pieces(send.key, value)
                return records(send.partition, keys, values, [headers_of_each] * len(keys))
            return records(send.partition, [send.key], [value])


def dead_letter(cluster: Cluster, record: Message, rejection: Rejection) -> Records:
    """The record as it came, with headers that say where from and what is wrong."""
    key, value = record.key(), record.value()
    headers = {
        "pehra.cause": str(rejection.cause),
        "pehra.reason": rejection.reason,
        "pehra.topic": record.topic(),
        "pehra.partition": str(record.partition()),
        "pehra.offset": str(record.offset()),
    }
    if rejection.id:
        headers["pehra.id"] = rejection.id
    if len(key or b"") + len(value or b"") > DEAD_LETTER_BYTES - 2**16:
        key, value, headers["pehra.truncated"] = key and key[:1024], value and value[: 2**20], "true"
    return Records(cluster.name(Stream.DEAD_LETTERS), ANY_PARTITION, [key], [value], [headers])


def label_records(topic: str, labels: Sequence[bytes]) -> Records:
    """All in one partition, so that a verdict and its reversal keep their order."""
    return Records(topic, 0, [None] * len(labels), labels)
