"""The latest scores, and the requests that wait for one."""

import asyncio
from collections import defaultdict
from typing import NamedTuple

REMEMBERED = 250_000
"""At least this many scores are kept, and at most twice as many, at about 250 bytes each."""

UNTAGGED = b"\0\0\0\0"
"""The tag of a score that was written before the API first ran. It answers any request with its id."""


class PaymentKey(NamedTuple):
    id: bytes
    tag: bytes
    """From `party_tags`."""


class RecentScores:
    def __init__(self, remembered: int = REMEMBERED) -> None:
        self._remembered = remembered
        self._newer: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}
        self._waiting: defaultdict[bytes, dict[asyncio.Future[bytes], bytes]] = defaultdict(dict)
        """For each id, the requests that wait and their tags."""

    def add(self, id: bytes, tag: bytes, score: bytes) -> None:
        """A payment keeps its first score."""
        if self._get(tag + id):
            return
        if len(self._newer) >= self._remembered:
            self._older, self._newer = self._newer, {}
        self._newer[tag + id] = score
        if id in self._waiting:
            for waiter, wanted in self._waiting[id].items():
                if tag in (wanted, UNTAGGED) and not waiter.done():
                    waiter.set_result(score)

    def find(self, key: PaymentKey) -> bytes | None:
        return self._get(key.tag + key.id) or self._get(UNTAGGED + key.id)

    async def wait_for(self, key: PaymentKey, timeout_s: float) -> bytes | None:
        if score := self.find(key):
            return score
        waiter: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._waiting[key.id][waiter] = key.tag
        try:
            return await asyncio.wait_for(waiter, timeout_s)
        except TimeoutError:
            return None
        finally:
            del self._waiting[key.id][waiter]
            if not self._waiting[key.id]:
                del self._waiting[key.id]

    def _get(self, tag_and_id: bytes) -> bytes | None:
        return self._newer.get(tag_and_id) or self._older.get(tag_and_id)
