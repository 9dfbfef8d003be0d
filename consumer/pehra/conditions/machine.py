"""A stack machine that runs conditions over columns of numbers.

NaN is SQL's NULL, and a truth value is 1, 0 or NULL. A dataframe library would spend a millisecond
planning fifty conditions for every batch, which is often only ten payments.
"""

import math
from enum import IntEnum

import numpy as np

from pehra.compiled import Array, kernel


class Opcode(IntEnum):
    """Grouped by how many values each takes from the stack: none, one, two and three."""

    COLUMN, CONSTANT = range(2)
    RESULT, IN, NOT, IS_NULL, IS_TRUE, NEGATE, ABS, FLOOR, CEIL, ROUND, LN, SQRT = range(100, 112)
    LESS, AT_MOST, EQUAL, AND, OR = range(200, 205)
    ADD, SUBTRACT, MULTIPLY, DIVIDE, REMAINDER, POWER, COALESCE, LEAST, GREATEST = range(205, 214)
    BETWEEN, IF = range(300, 302)


INSTRUCTION = np.dtype(
    [
        ("op", "<i8"),
        ("start", "<i8"),  # the index of its column, constant or result, or where the list of an IN begins
        ("stop", "<i8"),  # where the list of an IN ends
    ]
)

_CHUNK = 256  # payments at a time, so that the stack stays in the processor's cache


@kernel
def run(instructions: Array, constants: Array, depth: int, columns: Array, results: Array) -> None:
    """Fill `results`, which has a row for each condition, from `columns`, which has one for each name."""
    stack = np.empty((depth, min(columns.shape[1], _CHUNK)))
    for first in range(0, columns.shape[1], _CHUNK):
        size, top = min(columns.shape[1] - first, _CHUNK), -1
        for instruction in instructions:
            if instruction.op == Opcode.COLUMN:
                top += 1
                _copy(columns[instruction.start, first:], stack[top, :size])
            elif instruction.op == Opcode.CONSTANT:
                top += 1
                stack[top, :size] = constants[instruction.start]
            elif instruction.op == Opcode.RESULT:
                for i in range(size):
                    results[instruction.start, first + i] = stack[top, i] == 1
                top -= 1
            elif instruction.op == Opcode.IN:
                _look_up(stack[top, :size], constants[instruction.start : instruction.stop])
            elif instruction.op < Opcode.LESS:
                _unary(instruction.op, stack[top, :size])
            elif instruction.op < Opcode.BETWEEN:
                top -= 1
                _binary(instruction.op, stack[top, :size], stack[top + 1])
            else:
                top -= 2
                _ternary(instruction.op, stack[top, :size], stack[top + 1], stack[top + 2])


@kernel
def _copy(source: Array, target: Array) -> None:
    """numba's own slice assignment checks for overlap and broadcasts, at many times the cost."""
    for i in range(len(target)):
        target[i] = source[i]


@kernel
def _look_up(a: Array, ordered: Array) -> None:
    for i in range(len(a)):
        at = min(np.searchsorted(ordered, a[i]), len(ordered) - 1)
        a[i] = _known(a[i], 0.0, ordered[at] == a[i])


@kernel
def _unary(op: int, a: Array) -> None:
    for i in range(len(a)):
        if op == Opcode.NOT:
            a[i] = 1 - a[i]
        elif op == Opcode.IS_NULL:
            a[i] = math.isnan(a[i])
        elif op == Opcode.IS_TRUE:
            a[i] = a[i] == 1
        elif op == Opcode.NEGATE:
            a[i] = -a[i]
        elif op == Opcode.ABS:
            a[i] = abs(a[i])
        elif op == Opcode.FLOOR:
            a[i] = np.floor(a[i])
        elif op == Opcode.CEIL:
            a[i] = np.ceil(a[i])
        elif op == Opcode.ROUND:
            a[i] = math.copysign(np.floor(abs(a[i]) + 0.5), a[i])
        else:
            a[i] = _finite(np.log(a[i]) if op == Opcode.LN else np.sqrt(a[i]))


@kernel
def _binary(op: int, a: Array, b: Array) -> None:
    """The first five are by far the most used. A loop of its own lets each of them be vectorised."""
    if op == Opcode.LESS:
        for i in range(len(a)):
            a[i] = _known(a[i], b[i], a[i] < b[i])
    elif op == Opcode.AT_MOST:
        for i in range(len(a)):
            a[i] = _known(a[i], b[i], a[i] <= b[i])
    elif op == Opcode.EQUAL:
        for i in range(len(a)):
            a[i] = _known(a[i], b[i], a[i] == b[i])
    elif op == Opcode.AND:
        for i in range(len(a)):
            a[i] = _both(a[i], b[i])
    elif op == Opcode.OR:
        for i in range(len(a)):
            a[i] = 1 - _both(1 - a[i], 1 - b[i])
    else:
        for i in range(len(a)):
            a[i] = _finite(_arithmetic(op, a[i], b[i]))


@kernel
def _arithmetic(op: int, a: float, b: float) -> float:
    if op == Opcode.ADD:
        return _as_decimal(a + b, abs(a) + abs(b))
    if op == Opcode.SUBTRACT:
        return _as_decimal(a - b, abs(a) + abs(b))
    if op == Opcode.MULTIPLY:
        return _as_decimal(a * b, abs(a * b))
    if op == Opcode.DIVIDE:
        return _as_decimal(a / b, abs(a / b))
    if op == Opcode.REMAINDER:
        remainder = _as_decimal(np.fmod(a, b), abs(a))
        return 0.0 if abs(remainder) == abs(b) else remainder
    if op == Opcode.POWER:
        return _known(a, b, a**b)
    if op == Opcode.COALESCE:
        return b if math.isnan(a) else a
    return float(np.fmin(a, b) if op == Opcode.LEAST else np.fmax(a, b))


@kernel
def _as_decimal(value: float, size: float) -> float:
    """The nearest number of six decimal places, if the value misses it only by a float's error at this size.

    Amounts are decimals, so `amount % 1 = 0.99` must hold for 499.99, though in floats it does not.
    """
    nearest = np.rint(value * 1e6) / 1e6
    return float(nearest) if abs(value) < 1e9 and abs(nearest - value) <= size * 2.0**-50 else value


@kernel
def _ternary(op: int, a: Array, b: Array, c: Array) -> None:
    for i in range(len(a)):
        if op == Opcode.BETWEEN:
            a[i] = _both(_known(b[i], a[i], b[i] <= a[i]), _known(a[i], c[i], a[i] <= c[i]))
        else:
            a[i] = b[i] if a[i] == 1 else c[i]


@kernel
def _known(a: float, b: float, answer: float) -> float:
    """The answer, or NULL if either operand is."""
    return math.nan if math.isnan(a) | math.isnan(b) else 1.0 * answer


@kernel
def _both(a: float, b: float) -> float:
    """SQL's AND: false if either is false, and otherwise NULL if either is."""
    return 0.0 if (a == 0) | (b == 0) else a * b


@kernel
def _finite(value: float) -> float:
    """A division by zero is NULL, so `amount / count > 100` is false while the count is 0."""
    return value if math.isfinite(value) else math.nan
