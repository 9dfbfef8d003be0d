"""Rewrites the wanted parts of Avro messages as MessagePack, by the steps that `avro` plans for a schema.

fastavro builds every field of every message, at several times the cost of all the rest of parsing. It also
trusts the counts in a message, where this has a bound on its steps, its depth and its output.
"""

from enum import IntEnum

import numpy as np

from pehra.compiled import Array, Record, kernel
from pehra.messages.formats.schema import MAX_DEPTH


class Op(IntEnum):
    """The order matters: LONG and all after it begin by reading one of Avro's numbers."""

    WRITE, JUMP, CALL, RETURN, OPEN, NEXT, BOOLEAN, FLOAT, FIXED, FIXED_DECIMAL = range(10)
    LONG, TIME, BRANCH, TEXT, DECIMAL = range(10, 15)


STEP = np.dtype(
    [
        ("op", "<i8"),
        ("keep", "<i8"),  # whether the value is written out
        ("count", "<i8"),  # bytes, branches, or a time's units in a day
        ("argument", "<i8"),  # the step to go to, the start of a literal, a decimal's scale, or a text's mark
    ]
)
_FRAME = np.dtype([("back_to", "<i8"), ("left", "<i8"), ("items", "<i8"), ("header", "<i8")])

# MessagePack's marks.
_FALSE, _FLOAT32, _FLOAT64, _INT64, _MAP32 = 0xC2, 0xCA, 0xCB, 0xD3, 0xDF
_GROWTH = 16
"""The most steps, and the most bytes of output, for each byte of a message."""
_DAY_S = 86_400


@kernel
def transcode(steps: Array, literals: Array, data: Array, ends: Array) -> tuple[Array, Array]:
    """The output, and where each message's part of it ends. A faulty message has an empty part."""
    spare = len(literals) + _GROWTH * len(steps)
    out, out_ends = np.empty(3 * (len(data) + spare), np.uint8), np.empty_like(ends)
    stack, start, written = np.empty(MAX_DEPTH, _FRAME), 0, 0
    for i, end in enumerate(ends):
        room = _GROWTH * (end - start) + spare
        if written + 2 * room > len(out):  # twice, because the step that passes the bound is still taken
            out = np.concatenate((out, np.empty(len(out) + 2 * room, np.uint8)))
        written = out_ends[i] = max(
            written, _run(steps, literals, stack, data[start:end], out, written, room)
        )
        start = end
    return out[:written], out_ends


@kernel
def _run(steps: Array, literals: Array, stack: Array, data: Array, out: Array, to: int, room: int) -> int:
    """One message. Gives the end of its output, or -1."""
    place, at, depth, full = 0, 0, 0, to + room
    for _ in range(room):
        step, number = steps[place], 0
        place += 1
        if step.op >= Op.LONG:
            number, at = _long(data, at)
        size = number if step.op >= Op.TEXT else step.count if Op.BOOLEAN <= step.op < Op.LONG else 0
        if not 0 <= size <= len(data) - at or to > full or depth == MAX_DEPTH:
            return -1
        if step.op == Op.WRITE:
            to = _copy(literals, step.argument, step.count, out, to)
        elif step.op == Op.BRANCH:
            if not 0 <= number < step.count:
                return -1
            place = steps[place + number].argument
        elif step.op == Op.JUMP:
            place = step.argument
        elif step.op == Op.CALL:
            stack[depth].back_to, place, depth = place, step.argument, depth + 1
        elif step.op == Op.RETURN:
            if not depth:
                return to if at == len(data) else -1
            place, depth = stack[depth - 1].back_to, depth - 1
        elif step.op == Op.OPEN:
            stack[depth].left, stack[depth].items, stack[depth].header = 0, 0, to
            to, depth = to + 5 * step.keep, depth + 1
        elif step.op == Op.NEXT:
            frame = stack[depth - 1]
            if not frame.left:
                frame.left, at = _block_count(data, at)
            if frame.left:
                frame.left, frame.items = frame.left - 1, frame.items + 1
            else:
                place, depth = step.argument, depth - 1
                if step.keep:
                    _put(out, frame.header, _MAP32 << 32 | frame.items, 5)
        elif step.keep:
            to = _value(step, number, data, at, size, out, to)
        at += size
    return -1


@kernel
def _value(step: Record, number: int, data: Array, at: int, size: int, out: Array, to: int) -> int:
    op, per_day = step.op, step.count
    if op == Op.TEXT:
        return _copy(data, at, size, out, _put(out, to, step.argument << 32 | size, 5))
    if op == Op.FIXED:
        return _copy(data, at, size, out, to)
    if op == Op.BOOLEAN:
        return _put(out, to, _FALSE + (data[at] != 0), 1)
    if op == Op.FLOAT:
        out[to] = _FLOAT32 if size == 4 else _FLOAT64
        for i in range(size):
            out[to + size - i] = data[at + i]
        return to + 1 + size
    if op == Op.LONG:
        return _integer(out, to, number)
    if op == Op.TIME:
        day, rest = divmod(number, per_day)
        nanoseconds = rest * (_DAY_S * 10**9 // per_day)
        to = _put(out, to, nanoseconds % 10**9, 4)
        return _put(out, to, day * _DAY_S + nanoseconds // 10**9, 8)
    return _decimal(data[at : at + size], step.argument, out, to)


@kernel
def _decimal(digits: Array, scale: int, out: Array, to: int) -> int:
    """A whole number stays one, since it may be an id."""
    exact, rough = 0, 0.0
    for i, byte in enumerate(digits):
        digit = int(np.int64(byte)) - (256 if i == 0 and byte >= 128 else 0)
        exact, rough = exact * 256 + digit, rough * 256 + digit
    if scale == 0 and abs(rough) < 2.0**63:
        return _integer(out, to, exact)
    return _put(out, _put(out, to, _FLOAT64, 1), int(np.float64(rough / 10.0**scale).view(np.int64)), 8)


@kernel
def _long(data: Array, at: int) -> tuple[int, int]:
    """Avro's zigzag number, and the place after it, which is past the end if there is none."""
    value = np.uint64(0)
    for i in range(min(10, len(data) - at)):
        value |= np.uint64(data[at + i] & 0x7F) << np.uint64(7 * i)
        if data[at + i] < 0x80:
            return int(np.int64(value >> np.uint64(1)) ^ -np.int64(value & np.uint64(1))), at + i + 1
    return 0, len(data) + 1


@kernel
def _block_count(data: Array, at: int) -> tuple[int, int]:
    """A negative count of items is followed by their size in bytes."""
    count, at = _long(data, at)
    return (count, at) if count >= 0 else (-count, _long(data, at)[1])


@kernel
def _integer(out: Array, to: int, value: int) -> int:
    return _put(out, _put(out, to, _INT64, 1), value, 8)


@kernel
def _put(out: Array, to: int, value: int, size: int) -> int:
    for i in range(size):
        out[to + i] = value >> 8 * (size - 1 - i) & 0xFF
    return to + size


@kernel
def _copy(source: Array, start: int, size: int, out: Array, to: int) -> int:
    for i in range(size):
        out[to + i] = source[start + i]
    return to + size
