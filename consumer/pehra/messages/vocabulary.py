"""The limits, words and causes of rejection that messages and files have in common."""

from enum import StrEnum

MAX_MESSAGE_BYTES = 64 * 1024
MAX_TEXT_LENGTH = 255
MAX_AMOUNT = 10**10

MISSING_WORDS = frozenset({"", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "nil", "none", "null", "\\n"})
TRUE_WORDS = frozenset({"true", "t", "yes", "y", "1", "1.00", "1,0", "fraud"})
FALSE_WORDS = frozenset({"false", "f", "no", "n", "0", "0.00", "0,0", "good", "genuine", "legit"})
FAILED_OUTCOMES = frozenset(
    {"failed", "failure", "fail", "error", "declined", "denied", "rejected", "blocked", "stopped"}
    | {"cancelled", "canceled", "expired", "timeout", "timed_out", "dropped", "user_dropped", "void"}
)
SUCCESSFUL_OUTCOMES = frozenset(
    {"success", "successful", "succeeded", "ok", "captured", "completed", "paid", "charged", "settled"}
    | {"approved", "authorized", "authorised", "refunded"}
)
PENDING_OUTCOMES = frozenset({"created", "initiated", "pending", "processing", "deemed"})


class Cause(StrEnum):
    """Why input was rejected. The set is small and fixed, because it labels a metric."""

    TOMBSTONE = "tombstone"
    SCHEMA_REGISTRY = "schema_registry"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    NOT_JSON = "not_json"
    MISSING_FIELD = "missing_field"
    WRONG_TYPE = "wrong_type"
    TOO_LONG = "too_long"
    OUT_OF_RANGE = "out_of_range"
    BAD_VALUE = "bad_value"
    CURRENCY = "currency"


class Skip(StrEnum):
    """Why sound input was passed over. It labels a metric too."""

    WHERE = "where"
    VALUE = "value"
    SIGN = "sign"
    DELETE = "delete"


class Unreadable(Exception):
    """A value that cannot be used. The complaint follows the field's name, and never quotes the value."""

    def __init__(self, cause: Cause, complaint: str) -> None:
        self.cause = cause
        self.complaint = complaint


class UnknownWord(Unreadable):
    """A word that the user can map to one of Pehra's."""

    def __init__(self, field: str, wanted: str) -> None:
        super().__init__(Cause.WRONG_TYPE, f"must be {wanted}; map other words in [input.values.{field}]")


def word(value: object) -> str:
    """A value as it is compared with words.

    >>> word(" Pune"), word(411001.0), word(True), word(None), word(["a"])
    ('pune', '411001', 'true', '', 'list')
    """
    if isinstance(value, list | dict):
        return type(value).__name__
    text = "" if value is None else str(value).strip().lower()
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def is_missing(value: object) -> bool:
    return value is None or (type(value) is str and value.strip().lower() in MISSING_WORDS)


def unexpected(value: object, wanted: str) -> Unreadable:
    """The complaint about a value that is not what its field holds."""
    if is_missing(value):
        return Unreadable(Cause.MISSING_FIELD, "is missing")
    return Unreadable(Cause.WRONG_TYPE, f"must be {wanted}")
