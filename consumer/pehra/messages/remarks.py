"""The part of a score message that does not fit a SCORED row. Few payments have any."""

import numpy as np
from msgspec import Struct, msgpack
from xxhash import xxh3_64_intdigest

from pehra.compiled import Array
from pehra.messages.internal import ALLOW
from pehra.messages.outgoing import Reason, ScoreMessage, Scores, score_messages, score_of

_MOST_REMARKS = 256


class Remark(Struct, frozen=True, array_like=True, gc=False):
    id: str = ""
    """Empty unless the payment was flagged, so that all which one rule or list allowed can share a remark."""
    reasons: list[Reason] = []
    rules: tuple[str, ...] = ()

    def served(self, id: str, rows: Array) -> ScoreMessage:
        """The message that was served for this one SCORED row."""
        scores, model = score_of(rows["margin"]), int(rows["model"][0])
        [message] = score_messages(Scores([id], rows, scores, np.zeros(1), {0: self.reasons}, model))
        message.rules = self.rules
        return message


def attach_remarks(block: Scores) -> dict[int, bytes]:
    """Encode the block's remarks by their hashes, and put each payment's hash in its row."""
    rows, remarks = block.rows, {}
    marked = np.logical_or(rows["action"], rows["rule_set"]).nonzero()[0].tolist()  # ALLOW is 0
    if not (places := sorted({*marked, *block.reasons})):
        return {}
    rules = block.rule_set.matched(rows.take(places)) if block.rule_set else [()] * len(places)
    hashes = []
    for i, action, names in zip(places, rows["action"][places].tolist(), rules, strict=True):
        data = msgpack.encode(
            Remark("" if action == ALLOW else block.ids[i], block.reasons.get(i, []), names)
        )
        hashes.append(xxh3_64_intdigest(data) >> 1)
        remarks[hashes[-1]] = data
    rows["remark"][places] = hashes
    return remarks


def rows_a_message(remarks: dict[int, bytes], usually: int) -> int:
    """Fewer rows when many are flagged, which keeps a message under Kafka's limit of 1 MB."""
    return usually if len(remarks) <= _MOST_REMARKS else _MOST_REMARKS


def remarks_on(rows: Array, remarks: dict[int, bytes]) -> dict[int, bytes]:
    return (
        {key: remarks[key] for key in np.unique(rows["remark"]).tolist() if key in remarks} if remarks else {}
    )
