"""Debezium's change events, and the wrapper with a schema that Kafka Connect puts around JSON."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from pehra.messages.batch import Keys, first_present
from pehra.messages.columns import Column
from pehra.messages.formats.shape import Objects
from pehra.messages.money import decimal
from pehra.messages.vocabulary import Skip

DELETED = b'{"__deleted": true}'
"""A delete, as Debezium writes it when it flattens its events."""

_OP, _BEFORE, _AFTER, _STAMP, _FLAG, _SCHEMA = (
    ("op",),
    ("before",),
    ("after",),
    ("ts_ms",),
    ("__deleted",),
    ("schema",),
)
_BRINGS_A_ROW = ("c", "u", "r")  # create, update, and read during a snapshot
_BRINGS_NONE = ("d", "t", "m")  # delete, truncate, and a message in the database's log
_DECIMAL = "org.apache.kafka.connect.data.Decimal"


def with_envelopes(paths: Sequence[Keys]) -> list[Keys]:
    """The paths, wherever an envelope may have put them, and what shows that one has."""
    event = [*paths, *(_AFTER + path for path in paths), _OP, _BEFORE, _STAMP, _FLAG]
    return [*event, _SCHEMA, *(("payload", *path) for path in event)]


def row_paths(paths: list[Keys]) -> list[Keys]:
    """The paths that some messages have, and those by which the rows in their envelopes are found."""
    if _SCHEMA in paths:
        paths = [path[1:] for path in paths if path[0] == "payload" and path[1:]] + paths
    if _OP in paths:
        paths = [path[1:] for path in paths if path[:1] == _AFTER and path[1:]] + paths
    return list(dict.fromkeys(paths))


class Unwrapped:
    """Messages, in which a path is looked up in the changed row first, and then from the top."""

    def __init__(self, messages: Objects) -> None:
        self.skips: dict[int, Skip] = {}
        self._scales: list[dict[str, int]] = []
        events = [messages]
        if any(schemas := messages.at(_SCHEMA)):
            events.insert(0, messages.under("payload", [type(schema) is dict for schema in schemas]))
            self._scales = list(map(_scales, schemas))
        self._layers = [row for event in events for row in self._changed_rows(event)] + events

    def at(self, path: Keys) -> Column:
        if len(self._layers) == 1:
            return self._layers[0].at(path)
        values = first_present(layer.at(path) for layer in self._layers)
        if any(path[-1] in scales for scales in self._scales):
            return [decimal(v, scales.get(path[-1])) for v, scales in zip(values, self._scales, strict=True)]
        return values

    def _changed_rows(self, events: Objects) -> Iterator[Objects]:
        if any(flags := events.at(_FLAG)):
            self.skips |= {index: Skip.DELETE for index, flag in enumerate(flags) if flag in (True, "true")}
        if any(ops := events.at(_OP)):
            for index, (op, before, stamp) in enumerate(
                zip(ops, events.at(_BEFORE), events.at(_STAMP), strict=True)
            ):
                if op in _BRINGS_NONE and (before or stamp):
                    self.skips[index] = Skip.DELETE
            yield events.under("after", [op in _BRINGS_A_ROW for op in ops])


def _scales(schema: Any) -> dict[str, int]:
    """The scale of each decimal column that a Connect schema describes."""
    with suppress(LookupError, TypeError, ValueError, AttributeError):
        row = next((field for field in schema["fields"] if field.get("field") == "after"), schema)
        return {f["field"]: int(f["parameters"]["scale"]) for f in row["fields"] if f.get("name") == _DECIMAL}
    return {}
