"""Dense and CSR matrices in one form, which compiled code reads a row at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pehra.compiled import Array, kernel


class RowView(NamedTuple):
    value: Array
    column: Array
    """The column of each value; in a dense matrix, of each value of one row."""
    bounds: Array
    """Row `i` holds `value[bounds[i]:bounds[i + 1]]`."""
    dense: bool


@dataclass(frozen=True)
class Blocks:
    """A matrix that is too large to hold, built afresh on each pass, `size` rows at a time."""

    build: Callable[[slice], Any]
    rows: int
    size: int

    def __iter__(self) -> Iterator[Any]:
        return (self.build(slice(start, start + self.size)) for start in range(0, self.rows, self.size))


def rows_of(x: Any) -> RowView:
    """View a matrix. A CSR matrix or a C-ordered array is not copied."""
    if isinstance(x, np.ndarray):
        height, width = x.shape
        return RowView(np.ravel(x), np.arange(width, dtype=np.uint32), np.arange(height + 1) * width, True)
    x = x.tocsr()
    # Unsigned indices spare compiled code the check for a negative one.
    return RowView(x.data, x.indices.view(f"u{x.indices.itemsize}"), x.indptr, False)


@kernel
def row_at(rows: RowView, i: int) -> tuple[Array, Array]:
    """Return the columns and values of one row."""
    start, stop = rows.bounds[i], rows.bounds[i + 1]
    first = 0 if rows.dense else start
    return rows.column[first : first + stop - start], rows.value[start:stop]
