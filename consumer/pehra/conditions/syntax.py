"""Parses a condition with sqlglot, and words the refusal of SQL that a condition may not use."""

import re

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError

from pehra.conditions.names import ConditionError

MAX_CHARACTERS = 4000
_FUNCTIONS = (
    "abs, ceil, coalesce, floor, greatest, if, least, ln, mod, power, round (to a whole number), sqrt"
)
_ADDRESS = re.compile(r"[^'\s]*@[^'\s]*|\d{10,}")

Node = exp.Expr


def parse(text: str) -> Node:
    if len(text) > MAX_CHARACTERS:
        raise ConditionError(f"it has more than {MAX_CHARACTERS:,} characters. Put many addresses in a list.")
    try:
        trees = Dialect().parse_into(exp.Condition, text)
    except ParseError as error:
        place = f", from character {error.errors[0]['col']} of line {error.errors[0]['line']}"
        raise ConditionError(f"it is not a SQL condition{place}. One looks like: amount > 2000") from None
    except SqlglotError:
        raise ConditionError("it is not a SQL condition. Is a quote or a comment left open?") from None
    if len(trees) != 1 or trees[0] is None:
        raise ConditionError("it must be exactly one SQL condition, such as: amount > 2000")
    if trees[0].find(exp.Query):
        raise ConditionError("it has a subquery, but a condition sees only the payment in hand.")
    if across := trees[0].find(exp.AggFunc, exp.Window):
        raise ConditionError(f"{quote(across)} looks across rows. Declare an aggregate, and use its name.")
    return trees[0]


def operands(node: Node) -> list[Node]:
    return list(node.iter_expressions())


def quote(node: Node) -> str:
    """A part of a condition, for a message. Messages are logged, so they never hold an address."""
    text = _ADDRESS.sub("***", node.sql(comments=False))
    return text if len(text) <= 60 else text[:57] + "..."


def unsupported(node: Node) -> ConditionError:
    if node.is_string:
        why = "is text, which can only be compared with an address or a category, by =, != or IN."
    elif isinstance(node, exp.Null):
        why = "can only follow IS or IS NOT."
    elif isinstance(node, exp.Like | exp.ILike | exp.RegexpLike | exp.Lower | exp.Upper):
        why = "needs the text, but addresses and categories are hashed. =, != and IN ignore letter case."
    elif isinstance(node, exp.Func):
        why = f"is not supported. The functions are {_FUNCTIONS}."
    else:
        why = "is not supported."
    return ConditionError(f"{quote(node)} {why}")
