"""Columns of numbers as people write them: ₹1,23,456.50, Rs. 500/-, 1.234,50, (73.00), USD 5."""

import re
import unicodedata
from typing import NamedTuple

import polars as pl

from pehra.errors import PehraError
from pehra.messages.currencies import is_currency
from pehra.replay.files.table import blank

_AROUND_DIGITS = r"^(?P<before>\D*)(?P<digits>\d(?:.*\d)?)(?P<after>\D*)$"
_NEGATIVE = re.compile(r"(?i)(?<!/)[-−]|\(.*\)|\bdr\b")
_NO_CURRENCY = re.compile(r"(?i)/-|\b[dc]r\b\.?|[-−+()'\s]")
_SHOWS_POINT = r"\.(\d{1,2}|\d{4,})$|(\d{4}|^-?0|,\d{3})\.\d"
_SHOWS_COMMA = r",(\d{1,2}|\d{4,})$|(\d{4}|^-?0|\.\d{3}),\d|\.\d{3}\.\d{3}"
_POINT_IN_DOUBT = r"^-?\d{1,3}\.\d{3}$"
_GROUPED = r"^[-+]?\d{1,3}([,\s'\u2019]\d{2,3})*[,\s'\u2019]\d{3}(\.\d*)?$"


class Numbers(NamedTuple):
    values: pl.Series
    """Null for a cell that is not understood here."""
    currencies: pl.Series
    """As each cell names it, if it does."""


class NumberColumn:
    """The first cells that show a decimal mark fix it for the whole column."""

    def __init__(self, is_amount: bool) -> None:
        self._is_amount = is_amount
        self._mark: str | None = None

    def read(self, text: pl.Series) -> Numbers:
        is_bare = text.cast(pl.Float64, strict=False).null_count() == text.null_count()
        text, currencies = (text, blank(len(text))) if is_bare else _without_symbols(text)
        self._mark = self._mark or _decimal_mark(text)
        if (
            self._is_amount
            and not self._mark
            and len(doubtful := text.filter(text.str.contains(_POINT_IN_DOUBT)))
        ):
            raise PehraError(
                f"In amounts such as {doubtful[0]}, the point may mark decimals or thousands. "
                "Save the amounts with two decimals, or with no thousands mark."
            )
        if self._mark == ",":
            text = text.str.replace_many([",", "."], [".", ","])
        if self._mark == "," or not is_bare:
            text = text.str.replace_all(r"[,\s'\u2019]", "").zip_with(text.str.contains(_GROUPED), text)
        return Numbers(text.cast(pl.Float64, strict=False), currencies)


def _without_symbols(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Each cell's sign and digits, and its currency. A cell with anything else around them stays as it is."""
    parts = text.str.normalize("NFKC").str.extract_groups(_AROUND_DIGITS).struct.unnest()
    around = parts["before"] + " " + parts["after"]
    names = {one: _NO_CURRENCY.sub("", one) for one in around.drop_nulls().unique()}
    names = {one: name for one, name in names.items() if not name or is_currency(name) or _is_sign(name)}
    signs = {one: "-" if _NEGATIVE.search(one) else "" for one in names}
    sign, name = (around.replace_strict(of, default=None, return_dtype=pl.String) for of in (signs, names))
    return (sign + parts["digits"]).fill_null(text), name.replace("", None)


def _is_sign(name: str) -> bool:
    return len(name) <= 3 and unicodedata.category(name[-1]) == "Sc"


def _decimal_mark(text: pl.Series) -> str | None:
    points, commas = text.str.contains(_SHOWS_POINT).sum(), text.str.contains(_SHOWS_COMMA).sum()
    return "," if commas > points else "." if points else None
