"""Avro: plans, from the writer's schema, the steps that pick Pehra's fields out of a message."""

import struct
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import accumulate, pairwise
from typing import Any
from uuid import UUID

import fastavro
import msgspec
import numpy as np

from pehra.messages.formats.avro_machine import STEP, Op, transcode
from pehra.messages.formats.schema import Decode, Schema, each_decoded
from pehra.messages.formats.shape import Shape

NOTHING, PLAIN, WHOLE = range(3)
Wanted = Shape | int
"""How much of a value to keep: the paths of a Shape, nothing, a plain value such as a number or a text, or
the whole of a record's plain fields, as for an amount that comes with its scale."""

_UNITS_A_DAY = {"date": 1, "millis": 86_400 * 10**3, "micros": 86_400 * 10**6, "nanos": 86_400 * 10**9}
_SIZES = {"boolean": (Op.BOOLEAN, 1), "float": (Op.FLOAT, 4), "double": (Op.FLOAT, 8)}

# MessagePack's marks. Its own timestamp is extension 255.
_NIL, _EMPTY_LIST, _EXTENSION, _BIN32, _STR32, _MAP32 = b"\xc0", b"\x90", 0xC7, 0xC6, 0xDB, 0xDF
_INSTANT, _LOCAL_TIME, _UUID = 255, 1, 2


def decoder(schema: Schema, shape: Shape) -> Decode:
    named: dict[str, Any] = {}
    for text in [*schema.references.values(), schema.text]:
        parsed = fastavro.parse_schema(msgspec.json.decode(text), named)
    plan = _Plan(parsed, named, shape)
    steps, literals = np.array(list(map(tuple, plan.steps)), STEP), np.frombuffer(plan.literals, np.uint8)
    read = msgspec.msgpack.Decoder(shape.type, ext_hook=_extension).decode

    def decode(values: Sequence[bytes]) -> Any:
        ends = np.fromiter(accumulate(map(len, values)), np.int64, len(values))
        out, ends = transcode(steps, literals, np.frombuffer(b"".join(values), np.uint8), ends)
        packed = out.tobytes()
        return each_decoded(read, [packed[start:end] for start, end in pairwise([0, *ends.tolist()])], shape)

    return decode


def _extension(code: int, data: memoryview) -> Any:
    if code == _UUID:
        return str(UUID(bytes=bytes(data)))
    nanoseconds, seconds = struct.unpack(">Iq", data)
    return datetime(1970, 1, 1) + timedelta(0, seconds, nanoseconds // 1000)


class _Plan:
    def __init__(self, schema: Any, named: dict[str, Any], shape: Shape) -> None:
        self.steps: list[list[int]] = []
        self.literals = bytearray()
        self._named = named
        self._skippers: dict[str, int] = {}
        self._value(schema, shape)
        self._add(Op.RETURN)

    def _value(self, schema: Any, wanted: Wanted) -> None:
        if isinstance(schema, list):
            return self._branches([partial(self._value, branch, wanted) for branch in schema])
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        match schema["type"]:
            case "null":
                self._write(_NIL, wanted)
            case "enum":
                self._branches(
                    [partial(self._write, _packed(symbol), wanted) for symbol in schema["symbols"]]
                )
            case "record" | "error" if wanted not in (NOTHING, PLAIN):
                self._record(schema, wanted)
            case "map" if isinstance(wanted, Shape):
                self._items(["string", schema["values"]], [PLAIN, wanted.under_any_key() or WHOLE])
            case "record" | "error" | "map" | "array":
                self._write(_EMPTY_LIST, wanted)  # no field takes a list, so one that reads this is refused
                self._skip(schema)
            case kind if (
                isinstance(wanted, Shape)
                and kind != "string"
                and (kind in ("bytes", "fixed") or "logicalType" in schema)
            ):
                self._write(_NIL, wanted)  # a path cannot enter it
                self._plain(schema, keep=False)
            case _:
                self._plain(schema, keep=wanted != NOTHING)
        return None

    def _plain(self, schema: dict[str, Any], keep: bool) -> None:
        kind, logical, size = schema["type"], schema.get("logicalType", ""), schema.get("size", 0)
        if kind in _SIZES:
            self._add(_SIZES[kind][0], keep, _SIZES[kind][1])
        elif kind in ("int", "long") and (logical == "date" or "timestamp-" in logical):
            self._write(
                bytes([_EXTENSION, 12, _INSTANT if logical.startswith("time") else _LOCAL_TIME]), keep
            )
            self._add(Op.TIME, keep, _UNITS_A_DAY[logical.rpartition("-")[2]])
        elif kind in ("int", "long"):
            self._add(Op.LONG, keep)
        elif logical == "decimal" and kind != "string":
            self._add(Op.FIXED_DECIMAL if kind == "fixed" else Op.DECIMAL, keep, size, schema.get("scale", 0))
        elif kind == "fixed":
            is_uuid = (logical, size) == ("uuid", 16)
            self._write(
                bytes([_EXTENSION, size, _UUID]) if is_uuid else struct.pack(">BI", _BIN32, size), keep
            )
            self._add(Op.FIXED, keep, size)
        else:
            self._add(Op.TEXT, keep, argument={"string": _STR32, "bytes": _BIN32}[kind])

    def _record(self, schema: dict[str, Any], wanted: Wanted) -> None:
        """A field that was renamed is still found by its alias."""
        keys: dict[str, Wanted] = {field["name"]: PLAIN for field in schema["fields"]}
        if isinstance(wanted, Shape):
            keys = {key: inner or WHOLE for key, inner in wanted.keys.items()}
        names = [[field["name"], *field.get("aliases", ())] for field in schema["fields"]]
        found = [next(filter(keys.__contains__, its_names), None) for its_names in names]
        self._write(struct.pack(">BI", _MAP32, len(found) - found.count(None)), True)
        for field, key in zip(schema["fields"], found, strict=True):
            self._write(_packed(key), key)
            self._value(field["type"], keys[key] if key else NOTHING)

    def _skip(self, schema: dict[str, Any]) -> None:
        """A record is skipped by a subroutine, because it may hold itself."""
        if "fields" not in schema:
            parts = [schema["items"]] if schema["type"] == "array" else ["string", schema["values"]]
            return self._items(parts, [NOTHING] * len(parts))
        if schema["name"] not in self._skippers:
            over = self._add(Op.JUMP)
            self._skippers[schema["name"]] = len(self.steps)
            for field in schema["fields"]:
                self._value(field["type"], NOTHING)
            self._add(Op.RETURN)
            self._point_here(over)
        self._add(Op.CALL, argument=self._skippers[schema["name"]])
        return None

    def _items(self, parts: list[Any], wanted: list[Wanted]) -> None:
        self._add(Op.OPEN, wanted[0] != NOTHING)
        loop = self._add(Op.NEXT, wanted[0] != NOTHING)
        for part, its_wanted in zip(parts, wanted, strict=True):
            self._value(part, its_wanted)
        self._add(Op.JUMP, argument=loop)
        self._point_here(loop)

    def _branches(self, branches: Sequence[Callable[[], None]]) -> None:
        self._add(Op.BRANCH, count=len(branches))
        exits = []
        for entry, branch in [(self._add(Op.JUMP), branch) for branch in branches]:
            self._point_here(entry)
            branch()
            exits.append(self._add(Op.JUMP))
        for jump in exits:
            self._point_here(jump)

    def _write(self, literal: bytes, keep: object) -> None:
        if keep:
            self._add(Op.WRITE, True, len(literal), len(self.literals))
            self.literals += literal

    def _add(self, op: Op, keep: bool = False, count: int = 0, argument: int = 0) -> int:
        self.steps.append([op, keep, count, argument])
        return len(self.steps) - 1

    def _point_here(self, jump: int) -> None:
        """Make an earlier step go to the one that is added next."""
        self.steps[jump][-1] = len(self.steps)


_packed = msgspec.msgpack.encode
