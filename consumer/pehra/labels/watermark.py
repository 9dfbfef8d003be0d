"""How far the labels have been read, so that a report which is still in Kafka is not taken for silence."""

from msgspec import Struct

from pehra.messages.internal import LabelProgress


class LabelWatermark(Struct):
    reached_ms: dict[str, list[int]] = {}
    """The stream time up to which each partition of each label topic has been read."""

    def note(self, mark: LabelProgress, now_ms: int) -> None:
        """Each mark says which topics and partitions exist now, so a removed one is not waited for."""
        self.reached_ms = {topic: self.reached_ms.get(topic, [0]) for topic in mark.topics}
        reached_ms = (self.reached_ms[mark.topic] + [0] * mark.sources)[: mark.sources]
        # A caught-up mark vouches only for the payments before it in the ledger, however late it is read.
        newest_ms = now_ms if mark.caught_up else max(mark.reached_ms, reached_ms[mark.source])
        reached_ms[mark.source] = min(newest_ms, now_ms)
        self.reached_ms[mark.topic] = reached_ms

    def at(self, now_ms: int) -> int:
        """The stream time up to which all labels have been read."""
        return min(now_ms, min(map(min, self.reached_ms.values()), default=0))
