"""What a condition may name, and the error for a condition that cannot be used."""

from collections.abc import Callable
from enum import StrEnum
from typing import Generic, NamedTuple, TypeVar

from pehra.compiled import Array
from pehra.errors import PehraError

BatchT = TypeVar("BatchT")


class ConditionError(PehraError):
    """A condition that is refused when it is loaded."""


class Type(StrEnum):
    """The values are how an error message describes the type."""

    NUMBER = "a number"
    TRUTH = "true or false"
    FLAG = "a number or flag"
    """A number that may also stand for true or false, as the user's numeric signals may."""
    ADDRESS = "an address"
    CATEGORY = "a category"


class Name(NamedTuple, Generic[BatchT]):
    type: Type
    read: Callable[[BatchT], Array]
    """One number for each payment, NaN where it is missing."""
    encode: Callable[[str], float] | None = None
    """The number that stands for a text, such as an address's hash. Raises `ValueError` if none does."""
