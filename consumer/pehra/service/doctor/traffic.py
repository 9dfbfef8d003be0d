"""Checks of the newest messages in the user's topics."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Message

from pehra.kafka.cluster import Cluster
from pehra.kafka.reader import Reader
from pehra.kafka.topics import label_topics
from pehra.messages.incoming import Parser
from pehra.plurals import counted
from pehra.service import decoding
from pehra.service.doctor.finding import Finding
from pehra.stages.fold import Stream

_SAMPLE_OFFSETS, _SAMPLE_PARTITIONS = 100, 12
_LISTEN_S, _LISTEN_IF_IDLE_S, _IDLE_AFTER_S = 2.0, 0.25, 10.0
_MOST_SKEW_S = 0.25


def clock(cluster: Cluster) -> Iterator[Finding]:
    """Kafka tells the time only by stamping a record, so this needs payments to arrive meanwhile."""
    topic, arrivals = cluster.name(Stream.TRANSACTIONS), []
    if topic in cluster.existing_topics():
        with cluster.reader("score") as reader:
            arrivals = _listen(reader, topic)
    if not arrivals:
        yield Finding("warn", "Not measured, since no payment arrived. Run this again while payments flow.")
        return
    ahead_s, stamp_type = min(arrivals)
    whose = "broker's" if stamp_type == TIMESTAMP_LOG_APPEND_TIME else "producer's"
    if abs(ahead_s) <= _MOST_SKEW_S:
        yield Finding("ok", f"This clock is within {_MOST_SKEW_S:g} s of the {whose}.")
    else:
        yield Finding(
            "warn",
            f"This clock is {abs(ahead_s):.1f} s {'ahead of' if ahead_s > 0 else 'behind'} the {whose}, "
            "so Pehra would misjudge which scores are late. Run NTP on both machines.",
        )


def _listen(reader: Reader, topic: str) -> list[tuple[float, int]]:
    """The age on arrival, and the type of stamp, of each new record, until one has come promptly."""
    end = reader.committed_end(topic, 0)
    newest = chain.from_iterable(reader.read(topic, 0, end - _SAMPLE_OFFSETS, end))
    is_idle = all(_age_s(record) > _IDLE_AFTER_S for record in newest)
    reader.follow(topic, reader.bounds(topic, 0)[1])
    until_s = time.monotonic() + (_LISTEN_IF_IDLE_S if is_idle else _LISTEN_S)
    arrivals: list[tuple[float, int]] = []
    while time.monotonic() < until_s and not (arrivals and min(arrivals)[0] <= _MOST_SKEW_S):
        arrivals += [(_age_s(record), record.timestamp()[0]) for record in reader.more(0.01)]
    return arrivals


def _age_s(record: Message) -> float:
    return time.time() - record.timestamp()[1] / 1000


def sample(cluster: Cluster) -> Iterator[Finding]:
    existing = cluster.existing_topics()
    with cluster.reader("score", hurried=True) as reader:
        for key, layout in ({str(Stream.TRANSACTIONS): None} | label_topics(cluster.settings)).items():
            if (topic := cluster.name(key)) not in existing:
                continue
            if not (records := _newest(reader, topic)):
                yield Finding("warn", f"{topic} is empty, so its layout is not checked.")
                continue
            parser = Parser(cluster.settings, cluster.find_schema, layout)
            parse = parser.payments if key == Stream.TRANSACTIONS else parser.labels
            [batch] = decoding.incoming(records)
            block, rejections = parse(batch.values, batch.arrived_ms)
            yield _finding(
                topic, len(records), len(block.rows), [rejection.reason for rejection in rejections]
            )


def _newest(reader: Reader, topic: str) -> list[Message]:
    records: list[Message] = []
    for partition in range(min(reader.partitions(topic), _SAMPLE_PARTITIONS)):
        end = reader.committed_end(topic, partition)
        records += chain.from_iterable(reader.read(topic, partition, end - _SAMPLE_OFFSETS, end))
    return records


def _finding(topic: str, sampled: int, read: int, reasons: list[str]) -> Finding:
    text = f"Of the newest {counted(sampled, 'message')} in {topic}, {read:,} can be used"
    if skipped := sampled - read - len(reasons):
        text += f", and the settings skip {skipped:,}"
    if not reasons:
        return Finding("ok" if read else "warn", f"{text}.")
    causes = "; ".join(f"{reason} ({count:,})" for reason, count in Counter(reasons).most_common(3))
    remedy = "Mend the producer, or map its fields under [input]."
    return Finding(
        "fail" if len(reasons) > read else "warn",
        f"{text}. Of the rest, the commonest faults are: {causes}. {remedy}",
    )
