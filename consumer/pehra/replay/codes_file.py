"""Every payment's features as scored. They are kept on disk, since ten million take a gigabyte."""

import tempfile
import weakref
from itertools import pairwise

import numpy as np

from pehra.compiled import Array
from pehra.errors import PehraError

_MAPPED_ROWS = 2**16
"""The most rows that are mapped at once. Pages that stayed mapped would count as the process's memory."""


class CodesFile:
    """Indexed like an array with a row for each payment, but only by positions that rise."""

    def __init__(self, features: int) -> None:
        self._row = np.dtype((np.uint16, features))
        self._file = tempfile.TemporaryFile(prefix="pehra-codes-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __setitem__(self, positions: Array, codes: Array) -> None:
        """Any rows between these positions become zeros."""
        first = int(positions[0])
        rows = np.zeros(positions[-1] + 1 - first, self._row)
        rows[positions - first] = codes
        try:
            self._file.seek(first * self._row.itemsize)
            self._file.write(rows.data)
            self._file.flush()
        except OSError as error:
            raise PehraError(
                f"Cannot keep the features in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from None

    def __getitem__(self, positions: Array) -> Array:
        codes = np.empty(len(positions), self._row)
        starts = np.flatnonzero(np.diff(positions // _MAPPED_ROWS, prepend=-1))
        for start, stop in pairwise([*starts, len(positions)]):
            first, last = int(positions[start]), int(positions[stop - 1])
            rows = np.memmap(self._file, self._row, "r", first * self._row.itemsize, last + 1 - first)
            codes[start:stop] = rows.take(positions[start:stop] - first, axis=0)
        return codes
