"""The topics that Pehra needs: their names, their settings, and what an existing one must have."""

from collections.abc import Mapping
from typing import NamedTuple

from pehra.errors import PehraError
from pehra.settings import Settings
from pehra.settings.input import LabelTopic
from pehra.stages.fold import Stream
from pehra.units import DAY_MS, HOUR_MS, MINUTE_MS

DEAD_LETTER_BYTES = 8 * 2**20
INPUTS = (Stream.TRANSACTIONS, Stream.LABELS, Stream.LIVE_SCORES)
USERS = (*INPUTS, Stream.SCORES, Stream.DEAD_LETTERS)

Config = Mapping[str, str | int]


class Topic(NamedTuple):
    name: str
    partitions: int
    config: Config
    needs: Config
    """What an existing topic must have: that very word, or at least that number."""


def label_topics(settings: Settings) -> dict[str, LabelTopic | None]:
    """The key in `plan` of each topic of labels, and its layout unless that is the usual one."""
    return {str(Stream.LABELS): None} | {
        f"{Stream.LABELS}/{one.topic}": one for one in settings.input.label_topics
    }


def role(key: str) -> Stream:
    return Stream(key.partition("/")[0])


def plan(settings: Settings) -> dict[str, Topic]:
    """By stream. There can be several topics of labels, and each further one has a key of its own."""

    def topic(stream: Stream, partitions: int, needs: Config, **more: str | int) -> Topic:
        config = {**needs, **{key.replace("_", "."): value for key, value in more.items()}}
        return Topic(_name(settings, stream), partitions, config, needs)

    def log(stream: Stream, partitions: int, least_ms: int, spare_ms: int) -> Topic:
        needs: dict[str, str | int] = own | {
            "cleanup.policy": "delete",
            "retention.ms": least_ms,
            "retention.bytes": -1,
        }
        return topic(stream, partitions, needs, retention_ms=least_ms + spare_ms)

    def compacted(stream: Stream, partitions: int = 1, **more: int) -> Topic:
        # Small segments, because the newest one is never compacted and every restore reads it.
        needs = own | {"cleanup.policy": "compact"}
        return topic(stream, partitions, needs, segment_bytes=8 * 2**20, segment_ms=HOUR_MS, **more)

    def incoming(stream: Stream, days: int) -> Topic:
        return topic(stream, wide, {}, message_timestamp_type="LogAppendTime", retention_ms=days * DAY_MS)

    wide = settings.kafka.partitions
    own: dict[str, str | int] = {"max.message.bytes": 1_000_012, "unclean.leader.election.enable": "false"}
    topics: dict[str, Topic] = {
        Stream.TRANSACTIONS: incoming(Stream.TRANSACTIONS, days=7),
        Stream.LABELS: incoming(Stream.LABELS, days=30),
        Stream.SCORES: topic(Stream.SCORES, wide, {}, retention_ms=7 * DAY_MS),
        Stream.LIVE_SCORES: topic(Stream.LIVE_SCORES, wide, {}, retention_ms=7 * DAY_MS),
        Stream.DEAD_LETTERS: topic(
            Stream.DEAD_LETTERS,
            1,
            {"max.message.bytes": DEAD_LETTER_BYTES, "cleanup.policy": "delete"},
            retention_ms=30 * DAY_MS,
        ),
        Stream.BY_PAYEE: log(Stream.BY_PAYEE, wide, DAY_MS, 6 * DAY_MS),
        Stream.BY_DEVICE: log(Stream.BY_DEVICE, wide, DAY_MS, 6 * DAY_MS),
        Stream.PAYMENTS: log(Stream.PAYMENTS, wide, DAY_MS, 6 * DAY_MS),
        Stream.LEDGER: log(Stream.LEDGER, wide, settings.labels.window_ms, 7 * DAY_MS),
        Stream.EXAMPLES: log(Stream.EXAMPLES, 1, DAY_MS, 6 * DAY_MS),
        Stream.ANSWERS: topic(Stream.ANSWERS, 1, {}, retention_ms=HOUR_MS, segment_ms=HOUR_MS),
        Stream.PAYEES: compacted(Stream.PAYEES, wide),
        Stream.DEVICES: compacted(Stream.DEVICES, wide),
        Stream.PROFILES: compacted(Stream.PROFILES, wide),
        # Every commit leaves a marker in these, which compaction keeps for as long as it keeps tombstones.
        Stream.CHECKPOINTS: compacted(Stream.CHECKPOINTS, delete_retention_ms=10 * MINUTE_MS),
        Stream.OUTLOOKS: compacted(Stream.OUTLOOKS, delete_retention_ms=10 * MINUTE_MS),
    }
    topics |= {stream: compacted(stream) for stream in Stream if stream not in topics}
    for key, further in label_topics(settings).items():
        if further:
            topics[key] = topics[Stream.LABELS]._replace(name=settings.kafka.prefix + further.topic)
    if settings.secret:
        del topics[Stream.SECRET]
    if not settings.kafka.shadow:
        del topics[Stream.LIVE_SCORES]
    if len({topic.name for topic in topics.values()}) < len(topics):
        raise PehraError(
            "Two names in [topics] or input.label_topics are the same, or one is of Pehra's own topics."
        )
    return topics


def _name(settings: Settings, stream: Stream) -> str:
    """A shadow shares the user's input topics, and has its own copy of every other."""
    kafka = settings.kafka
    if stream == Stream.SECRET:  # named apart, so that a right to read "pehra.*" does not cover it
        return kafka.own("pehra-secret")
    if stream in (INPUTS if kafka.shadow else USERS):
        return kafka.prefix + str(getattr(settings.topics, stream.removeprefix("live_")))
    return f"{kafka.own()}.{stream.replace('_', '-')}"
