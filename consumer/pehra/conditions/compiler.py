"""Checks the names and types of one SQL condition, and turns it into instructions for the machine."""

import math
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple

from sqlglot import exp

from pehra.conditions.machine import Opcode
from pehra.conditions.names import ConditionError, Name, Type
from pehra.conditions.syntax import Node, operands, parse, quote, unsupported

_Opcodes = Mapping[type[Node], Opcode]
_CONNECTIVES: _Opcodes = {exp.And: Opcode.AND, exp.Or: Opcode.OR}
_COMPARISONS: _Opcodes = {exp.LT: Opcode.LESS, exp.LTE: Opcode.AT_MOST}
_MIRRORED: _Opcodes = {exp.GT: Opcode.LESS, exp.GTE: Opcode.AT_MOST}  # `a > b` runs as `b < a`
_OF_ONE_NUMBER: _Opcodes = {
    exp.Neg: Opcode.NEGATE,
    exp.Abs: Opcode.ABS,
    exp.Floor: Opcode.FLOOR,
    exp.Ceil: Opcode.CEIL,
    exp.Round: Opcode.ROUND,
    exp.Ln: Opcode.LN,
    exp.Sqrt: Opcode.SQRT,
}
_OF_MORE_NUMBERS: _Opcodes = {
    exp.Add: Opcode.ADD,
    exp.Sub: Opcode.SUBTRACT,
    exp.Mul: Opcode.MULTIPLY,
    exp.Div: Opcode.DIVIDE,
    exp.Mod: Opcode.REMAINDER,
    exp.Pow: Opcode.POWER,
    exp.Coalesce: Opcode.COALESCE,
    exp.Least: Opcode.LEAST,
    exp.Greatest: Opcode.GREATEST,
}


class Instruction(NamedTuple):
    op: Opcode
    name: str = ""
    constants: Sequence[float] = ()


class _Value(NamedTuple):
    type: Type
    code: list[Instruction]


def compile_condition(text: str, names: Mapping[str, Name[Any]]) -> list[Instruction]:
    """The instructions, in postfix order. Raises `ConditionError`."""
    try:
        return _Compiler(names).truth(parse(text))
    except RecursionError:
        raise ConditionError("it is nested too deeply. Split it into several.") from None


class _Compiler:
    def __init__(self, names: Mapping[str, Name[Any]]) -> None:
        self._names = names

    def truth(self, node: Node) -> list[Instruction]:
        value = self._value(node)
        if value.type == Type.FLAG:
            return _negated([*value.code, _constant(0), Instruction(Opcode.EQUAL)])
        return _expect(Type.TRUTH, node, value)

    def _number(self, node: Node) -> list[Instruction]:
        value = self._value(node)
        return value.code if value.type == Type.FLAG else _expect(Type.NUMBER, node, value)

    def _value(self, node: Node) -> _Value:
        match node := node.unnest():
            case exp.Column():
                name = self._resolve(node)
                return _Value(self._names[name].type, [Instruction(Opcode.COLUMN, name)])
            case exp.Boolean():
                return _Value(Type.TRUTH, [_constant(node.this)])
            case exp.Literal() if not node.is_string:
                return _Value(Type.NUMBER, [_constant(_finite(node))])
            case exp.Case() | exp.If():
                return _Value(Type.NUMBER, self._choice(node))
        if type(node) in _OF_ONE_NUMBER and len(operands(node)) == 1:
            return _Value(Type.NUMBER, [*self._number(node.this), Instruction(_OF_ONE_NUMBER[type(node)])])
        if type(node) in _OF_MORE_NUMBERS:
            numbers = [self._number(operand) for operand in operands(node)]
            return _Value(Type.NUMBER, _chain(_OF_MORE_NUMBERS[type(node)], numbers))
        return _Value(Type.TRUTH, self._predicate(node))

    def _predicate(self, node: Node) -> list[Instruction]:
        match node:
            case exp.And() | exp.Or():
                return _chain(_CONNECTIVES[type(node)], [self.truth(part) for part in node.flatten()])
            case exp.Not():
                return _negated(self.truth(node.this))
            case exp.EQ():
                return self._equals(*operands(node))
            case exp.NEQ():
                return _negated(self._equals(*operands(node)))
            case exp.LT() | exp.LTE():
                return _chain(_COMPARISONS[type(node)], [self._number(side) for side in operands(node)])
            case exp.GT() | exp.GTE():
                return _chain(_MIRRORED[type(node)], [self._number(side) for side in operands(node)[::-1]])
            case exp.Between() if not node.args.get("symmetric"):
                value, low, high = map(self._number, operands(node))
                _refuse_empty_range(node)
                return [*value, *low, *high, Instruction(Opcode.BETWEEN)]
            case exp.In() if node.expressions:
                listed = sorted({self._literal(item, node.this) for item in node.expressions})
                return [*self._value(node.this).code, Instruction(Opcode.IN, constants=listed)]
            case exp.Is(expression=exp.Null()):
                return [*self._value(node.this).code, Instruction(Opcode.IS_NULL)]
            case exp.Is(expression=exp.Boolean(this=wanted)):
                code = self.truth(node.this)
                return [*(code if wanted else _negated(code)), Instruction(Opcode.IS_TRUE)]
        raise unsupported(node)

    def _equals(self, left: Node, right: Node) -> list[Instruction]:
        if _is_literal(left):
            left, right = right, left
        first = self._value(left)
        if _is_literal(right):
            return [*first.code, _constant(self._literal(right, left)), Instruction(Opcode.EQUAL)]
        second = self._value(right)
        types = {first.type, second.type}
        if Type.CATEGORY in types or types not in ({first.type}, {Type.FLAG, Type.NUMBER}):
            raise _mismatch(left, first.type, right)
        return [*first.code, *second.code, Instruction(Opcode.EQUAL)]

    def _literal(self, node: Node, subject: Node) -> float:
        """The number that a constant stands for when it is compared with the subject."""
        if not _is_literal(node):
            raise ConditionError(f"IN takes a list of constants, and {quote(node)} is not one.")
        node, subject = node.unnest(), subject.unnest()
        wanted = self._value(subject).type
        encode = self._names[self._resolve(subject)].encode if isinstance(subject, exp.Column) else None
        if encode and (node.is_string or wanted in (Type.CATEGORY, Type.NUMBER)):
            try:
                return encode(node.this if node.is_string else node.sql())
            except ValueError as error:
                raise ConditionError(f"{quote(subject)} can never be {quote(node)}: {error}.") from None
        if isinstance(node, exp.Boolean) and wanted in (Type.TRUTH, Type.FLAG):
            return float(node.this)
        if node.is_number and wanted in (Type.NUMBER, Type.FLAG):
            return _finite(node)
        raise _mismatch(subject, wanted, node)

    def _choice(self, node: exp.Case | exp.If) -> list[Instruction]:
        if isinstance(node, exp.Case) and node.this:
            raise ConditionError("write CASE WHEN x = 1 THEN ..., not CASE x WHEN 1 THEN ...")
        branches = node.args.get("ifs") or [node]
        otherwise = node.args.get("default") or node.args.get("false")
        code = [each for b in branches for each in self.truth(b.this) + self._number(b.args["true"])]
        code += self._number(otherwise) if otherwise else [_constant(math.nan)]
        return code + [Instruction(Opcode.IF)] * len(branches)

    def _resolve(self, column: exp.Column) -> str:
        written = ".".join(part.name for part in column.parts)
        folded = {name.lower(): name for name in self._names}
        if name := written if written in self._names else folded.get(written.lower()):
            return name
        nearest = folded[get_close_matches(written.lower(), folded, 1, cutoff=0)[0]]
        hint = " Text goes in 'single quotes'." * isinstance(column.parent, exp.EQ | exp.NEQ | exp.In)
        raise ConditionError(f"{written!r} is not a known name. The nearest is {nearest}.{hint}")


def _chain(op: Opcode, codes: Sequence[list[Instruction]]) -> list[Instruction]:
    return codes[0] + [each for code in codes[1:] for each in (*code, Instruction(op))]


def _negated(code: list[Instruction]) -> list[Instruction]:
    return [*code, Instruction(Opcode.NOT)]


def _constant(value: float) -> Instruction:
    return Instruction(Opcode.CONSTANT, constants=[float(value)])


def _is_literal(node: Node) -> bool:
    node = node.unnest()
    return node.is_string or node.is_number or isinstance(node, exp.Boolean)


def _finite(number: Node) -> float:
    try:
        if math.isfinite(value := float(number.to_py())):
            return value
    except (ValueError, ArithmeticError):
        pass
    raise ConditionError(f"{quote(number)} is not a number that can be used.")


def _refuse_empty_range(between: exp.Between) -> None:
    """`hour BETWEEN 23 AND 5` is meant to pass midnight, but in SQL it never holds."""
    _, low, high = operands(between)
    if low.is_number and high.is_number and _finite(low) > _finite(high):
        raise ConditionError(f"{quote(between)} never holds. Put the lower end first, or use >= OR <=.")


def _expect(wanted: Type, node: Node, value: _Value) -> list[Instruction]:
    if value.type != wanted:
        raise ConditionError(f"{quote(node)} is {value.type}, where {wanted} is needed.")
    return value.code


def _mismatch(left: Node, left_type: Type, right: Node) -> ConditionError:
    hint = " Put it in 'single quotes'." * (left_type == Type.ADDRESS and right.is_number)
    return ConditionError(f"{quote(left)} is {left_type}, and cannot be compared with {quote(right)}.{hint}")
