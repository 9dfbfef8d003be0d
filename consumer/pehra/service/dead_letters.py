"""Dead letters: why each could not be used, and sending again those that the settings can now read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

from confluent_kafka import Message, Producer
from msgspec import Struct

from pehra.kafka.clients import REQUEST_TIMEOUT_S
from pehra.kafka.cluster import Cluster
from pehra.kafka.records import ANY_PARTITION, Records, records_of
from pehra.kafka.topics import label_topics
from pehra.kafka.transactions import produce
from pehra.messages import wire
from pehra.messages.incoming import Parser, Rejection
from pehra.stages.fold import Send, Stream

_PAGE_OFFSETS = 1024
_MOST_REASONS = 1000

_Parse = Callable[[list[bytes | None], list[int]], tuple[object, list[Rejection]]]


class Retried(Struct, frozen=True, tag="retried"):
    """Which dead letters in one page of offsets have been sent again, a bit for each."""

    bits: bytes = b""
    until_ms: int = 0
    """When the newest of them was written. A newer one at its offset means the topic was recreated."""

    @classmethod
    def of(cls, records: Sequence[Message]) -> "Retried":
        bits = sum(map(_bit, records)).to_bytes(_PAGE_OFFSETS // 8)
        return cls(bits, max(record.timestamp()[1] for record in records))

    def holds(self, record: Message) -> bool:
        return bool(int.from_bytes(self.bits) & _bit(record)) and record.timestamp()[1] <= self.until_ms


class Failure(NamedTuple):
    topic: str
    cause: str
    reason: str


@dataclass
class Occurrences:
    count: int
    first_ms: int
    last_ms: int


class _Page(NamedTuple):
    key: str
    retried: list[Message]
    pending: list[Message]


def summarise(cluster: Cluster) -> list[tuple[Failure, Occurrences]]:
    """The letters that have not been sent again, by what is wrong with them, the commonest first."""
    counts: dict[Failure, Occurrences] = {}
    for record in chain.from_iterable(page.pending for page in _pages(cluster)):
        failure, time_ms = _failure(record), record.timestamp()[1]
        # A reason can name a position in its message, so there is no limit to how many differ.
        if failure not in counts and len(counts) >= _MOST_REASONS:
            failure = failure._replace(reason="other reasons")
        seen = counts.setdefault(failure, Occurrences(0, time_ms, time_ms))
        seen.count, seen.last_ms = seen.count + 1, time_ms
    return sorted(counts.items(), key=lambda item: -item[1].count)


def retry(cluster: Cluster) -> tuple[int, int]:
    """Returns how many were sent again, and how many are still unreadable.

    A letter and the mark that it was sent share a transaction, so no letter is sent twice, whether this
    command is killed or two run at once.
    """
    producer = Producer(cluster.producer_config(f"{cluster.group('score')}.dead-letters"))
    # This fences any other run of the command, so the marks cannot change once they have been read.
    producer.init_transactions(REQUEST_TIMEOUT_S)
    parsers, sent, left = _parsers(cluster), 0, 0
    for page in _pages(cluster):
        if mended := [record for record in page.pending if _readable(parsers, record)]:
            mark = Send(Stream.CHECKPOINTS, Retried.of(page.retried + mended), key=page.key)
            producer.begin_transaction()
            for records in (*map(_as_first_sent, mended), records_of(cluster, mark)):
                produce(producer, records)
            producer.commit_transaction()
        sent, left = sent + len(mended), left + len(page.pending) - len(mended)
    return sent, left


def _pages(cluster: Cluster) -> Iterator[_Page]:
    cluster.require(topic := cluster.name(Stream.DEAD_LETTERS))
    with cluster.reader("score") as reader:
        marks = reader.latest(cluster.name(Stream.CHECKPOINTS))
        for partition in range(reader.partitions(topic)):
            records = chain.from_iterable(reader.read(topic, partition))
            for number, letters in groupby(records, lambda record: (record.offset() or 0) // _PAGE_OFFSETS):
                page = _Page(f"retried/{partition}/{number}", [], [])
                stored = marks.get(page.key.encode())
                retried: Retried = wire.decode(stored, Retried) if stored else Retried()
                for letter in letters:
                    (page.retried if retried.holds(letter) else page.pending).append(letter)
                yield page


def _parsers(cluster: Cluster) -> dict[str, _Parse]:
    """How the messages of each input topic are parsed."""
    parser = partial(Parser, cluster.settings, cluster.find_schema)
    parsers: dict[str, _Parse] = {cluster.name(Stream.TRANSACTIONS): parser().payments}
    return parsers | {
        cluster.name(key): parser(own).labels for key, own in label_topics(cluster.settings).items()
    }


def _readable(parsers: dict[str, _Parse], record: Message) -> bool:
    parse = parsers.get(_failure(record).topic)
    return parse is not None and not parse([record.value()], [0])[1]


def _as_first_sent(record: Message) -> Records:
    return Records(_failure(record).topic, ANY_PARTITION, [record.key()], [record.value()])


def _failure(record: Message) -> Failure:
    headers = dict(record.headers() or ())
    values = (headers.get(f"pehra.{name}") for name in Failure._fields)
    return Failure(*(value.decode(errors="replace") if isinstance(value, bytes) else "" for value in values))


def _bit(record: Message) -> int:
    return 1 << (record.offset() or 0) % _PAGE_OFFSETS
