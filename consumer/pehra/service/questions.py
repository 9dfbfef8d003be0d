"""Asking the learners about payments, from a command."""

import heapq
import secrets
import time
from collections.abc import Generator, Sequence
from contextlib import closing

from pehra.errors import PehraError
from pehra.kafka.cluster import Cluster
from pehra.kafka.publish import publish
from pehra.messages import wire
from pehra.messages.questions import (
    MOST_IDS,
    NO_ANSWER,
    Alert,
    Answer,
    Explain,
    Explanation,
    Find,
    ListAlerts,
    Question,
)
from pehra.stages.fold import Send, Stream

_PATIENCE_S = 20.0
"""Long enough for the broker to abort a dead process's transaction, which would hide the answers."""


class NoAnswer(PehraError):
    pass


def explain(cluster: Cluster, id: str) -> Explanation | None:
    with closing(_answers(cluster, [Explain(_token(), [id])])) as answers:
        return next((found for answer in answers for found in answer.explanations), None)


def kept(cluster: Cluster, ids: list[str]) -> dict[str, bool]:
    """Those of these ids whose payments the learners hold, and whether several payments share each."""
    asked = [Find(_token(), ids[start : start + MOST_IDS]) for start in range(0, len(ids), MOST_IDS)]
    return {id: id in answer.shared_ids for answer in _answers(cluster, asked) for id in answer.ids}


def alerts(cluster: Cluster, since_ms: int, only_open: bool, most: int) -> tuple[list[Alert], int]:
    """The alerts with the largest expected loss, and how many there are in all."""
    largest: list[Alert] = []
    matches = 0
    for answer in _answers(cluster, [ListAlerts(_token(), since_ms, only_open, most)]):
        largest += answer.alerts
        matches += answer.matches * answer.last
        if len(largest) > 2 * most:
            largest = _largest(largest, most)
    return _largest(largest, most), matches


def _largest(found: list[Alert], most: int) -> list[Alert]:
    return heapq.nlargest(most, found, lambda alert: (alert.expected_loss, alert.id))


def _token() -> str:
    return secrets.token_hex(8)


def _answers(cluster: Cluster, asked: Sequence[Question]) -> Generator[Answer, None, None]:
    """Every partition is asked, so that a command needs no setting to find the right one."""
    topic, tokens = cluster.name(Stream.ANSWERS), {question.token.encode() for question in asked}
    with cluster.reader("learn") as reader:
        reader.follow(topic, reader.committed_end(topic, 0))
        partitions = reader.partitions(cluster.name(Stream.LEDGER))
        publish(
            cluster, (Send(Stream.LEDGER, q, partition) for q in asked for partition in range(partitions))
        )
        complete, deadline_s = 0, time.monotonic() + _PATIENCE_S
        while complete < partitions * len(asked):
            if time.monotonic() > deadline_s:
                raise NoAnswer(NO_ANSWER)
            for record in reader.more(0.01):
                if record.key() in tokens:
                    answer: Answer = wire.decode(record.value() or b"", Answer)
                    yield answer
                    complete, partitions = complete + answer.last, answer.partitions
                    deadline_s = time.monotonic() + _PATIENCE_S
