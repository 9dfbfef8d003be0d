"""The latest scores by payment id, and the requests that wait for one."""

import asyncio
from collections import defaultdict

REMEMBERED = 250_000
"""At least this many scores are kept, and at most twice as many, at about 250 bytes each."""


class RecentScores:
    def __init__(self, remembered: int = REMEMBERED) -> None:
        self._remembered = remembered
        self._newer: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}
        self._waiting: defaultdict[bytes, set[asyncio.Future[bytes]]] = defaultdict(set)

    def add(self, id: bytes, score: bytes) -> None:
        """The first score of an id stands."""
        if self.find(id):
            return
        if len(self._newer) >= self._remembered:
            self._older, self._newer = self._newer, {}
        self._newer[id] = score
        for waiter in self._waiting.get(id, ()):
            if not waiter.done():
                waiter.set_result(score)

    async def wait_for(self, id: bytes, timeout_s: float) -> bytes | None:
        if score := self.find(id):
            return score
        waiter: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._waiting[id].add(waiter)
        try:
            return await asyncio.wait_for(waiter, timeout_s)
        except TimeoutError:
            return None
        finally:
            self._waiting[id].discard(waiter)
            if not self._waiting[id]:
                del self._waiting[id]

    def find(self, id: bytes) -> bytes | None:
        return self._newer.get(id) or self._older.get(id)
