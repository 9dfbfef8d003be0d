"""Tells a shadow which payments the live deployment blocked.

Nobody reports those, so the shadow would otherwise learn from their silence that the worst fraud is good.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import DecodeError, Struct, json

from pehra.messages.avro_scores import as_json
from pehra.messages.events import FAILED, LABEL
from pehra.messages.hashing import hash_ids
from pehra.stages.dealing import to_ledger
from pehra.stages.fold import Incoming, Outcome, Stage, Turn


class _LiveScore(Struct, frozen=True):
    id: str
    action: str


_DECODER = json.Decoder(_LiveScore)


class LiveBlocks(Stage[Incoming]):
    def __init__(self, partitions: int) -> None:
        self._partitions = partitions

    def step(self, messages: Sequence[Incoming], turn: Turn) -> Outcome:
        ids = [id_ for batch in messages for value in batch.values if (id_ := _blocked(value))]
        rows = np.zeros(len(ids), LABEL)
        rows["id"], rows["verdict"] = hash_ids(ids), FAILED
        return Outcome(to_ledger(rows, self._partitions))


def _blocked(value: bytes | None) -> str | None:
    """The payment's id, if this is a score that blocked it."""
    try:
        score = _DECODER.decode(as_json(value or b""))
    except DecodeError:
        return None
    return score.id if score.action == "block" else None
