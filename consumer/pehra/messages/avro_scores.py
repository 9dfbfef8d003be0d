"""The `scores` messages in Avro, with a schema registry's prefix."""

from datetime import datetime
from io import BytesIO
from typing import Any

import fastavro
import msgspec

from pehra.messages.outgoing import ScoreMessage, encode_json

_REASON = {
    "type": "record",
    "name": "Reason",
    "fields": [
        {"name": "feature", "type": "string"},
        {"name": "text", "type": "string"},
        {"name": "share", "type": ["null", "double"]},
    ],
}
_SCORE = {
    "type": "record",
    "name": "pehra.Score",
    "fields": [
        {"name": "id", "type": "string"},
        {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "score", "type": "double"},
        {"name": "action", "type": "string"},
        {"name": "reasons", "type": {"type": "array", "items": _REASON}},
        {"name": "model", "type": "long"},
        {"name": "rules", "type": {"type": "array", "items": "string"}, "default": []},
        *({"name": flag, "type": "boolean", "default": False} for flag in ("late", "warming_up", "explored")),
    ],
}
SCHEMA = msgspec.json.encode(_SCORE).decode()
_PARSED = fastavro.parse_schema(_SCORE)


def encode_avro(schema_id: int, message: ScoreMessage) -> bytes:
    out = BytesIO()
    out.write(schema_id.to_bytes(5))
    record = msgspec.to_builtins(message) | {"time": datetime.fromisoformat(message.time)}
    fastavro.schemaless_writer(out, _PARSED, record)
    return out.getvalue()


def as_json(value: bytes) -> bytes:
    """A record of the scores topic, in either format."""
    if value[:1] != b"\0":
        return value
    try:
        record: Any = fastavro.schemaless_reader(BytesIO(value[5:]), _PARSED, None)
    except (ValueError, EOFError, LookupError, OverflowError, OSError):
        return value  # it is not one of Pehra's scores, so the caller's JSON decoder will refuse it
    record["time"] = record["time"].isoformat(timespec="milliseconds").replace("+00:00", "Z")
    message = msgspec.convert(record, ScoreMessage)
    message.rules = message.rules or ()  # the default, which is left out
    return encode_json(message)
