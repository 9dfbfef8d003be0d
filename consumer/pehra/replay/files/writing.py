"""CSV that is safe to open in a spreadsheet."""

from pathlib import Path

import polars as pl

from pehra.errors import PehraError

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def write_csv(frame: pl.DataFrame | pl.LazyFrame, path: Path, append: bool = False) -> None:
    """Put an apostrophe before text that a spreadsheet would run as a formula. All else is unchanged."""
    texts = pl.selectors.by_dtype(pl.String, pl.Categorical) | pl.selectors.enum()
    names = frame.collect_schema().names()
    safe_names = pl.Series(names).str.replace(_FORMULA_START, "'$1").to_list()
    safe = frame.lazy().with_columns(texts.cast(pl.String).str.replace(_FORMULA_START, "'$1"))
    try:
        with path.open("ab" if append else "wb") as file:
            safe.rename(dict(zip(names, safe_names, strict=True))).sink_csv(file, include_header=not append)
    except OSError as error:
        raise PehraError(f"Cannot write {path}: {error}") from None
