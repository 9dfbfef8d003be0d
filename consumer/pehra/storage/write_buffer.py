"""The cache's newest payments, uncompressed in memory, in blocks that are filled once and dropped whole."""

import numpy as np

from pehra.labels.rule import KNOWN
from pehra.messages.internal import SCORED
from pehra.storage.pages import PAGE_ROWS, Cached

_BLOCK_ROWS = 32 * PAGE_ROWS


class WriteBuffer:
    """It has the payments with serial numbers from `start`, which begins a page, up to `stop`."""

    def __init__(self, start: int, features: int, most_rows: int) -> None:
        self.start = self.stop = start
        self._features, self._most_blocks = features, most_rows // _BLOCK_ROWS
        self._blocks = [self._new_block()]
        """The last one always has room."""

    @property
    def room(self) -> int:
        """How many payments the next `append` can take."""
        return self.start + len(self._blocks) * _BLOCK_ROWS - self.stop

    @property
    def keep_from(self) -> int:
        """The payments before this serial number must be dropped, to stay within `most_rows`."""
        return self.start + max(len(self._blocks) - self._most_blocks, 0) * _BLOCK_ROWS

    def append(self, new: Cached) -> None:
        self._blocks[-1].write(_BLOCK_ROWS - self.room, new)
        self.stop += len(new.payments)
        if not self.room:
            self._blocks.append(self._new_block())

    def drop(self, stop: int) -> None:
        """Forget the blocks that lie wholly before this serial number."""
        count = max(stop - self.start, 0) // _BLOCK_ROWS
        del self._blocks[:count]
        self.start += count * _BLOCK_ROWS

    def block_of(self, serial: int) -> tuple[int, Cached]:
        """Its first serial number, and its rows. Those from `stop` on are blank."""
        number, place = divmod(serial - self.start, _BLOCK_ROWS)
        return serial - place, self._blocks[number]

    def since(self, serial: int) -> Cached:
        """The last payments, from one in the last block."""
        first, block = self.block_of(serial)
        return block.part(serial - first, self.stop - first)

    def _new_block(self) -> Cached:
        codes = np.zeros((_BLOCK_ROWS, self._features), np.uint16)
        return Cached(np.zeros(_BLOCK_ROWS, SCORED), codes, np.zeros(_BLOCK_ROWS, KNOWN))
