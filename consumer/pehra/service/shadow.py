"""Reads what a shadow and the live deployment each said of the same payments, and their verdicts."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.errors import PehraError
from pehra.index import ABSENT, Index
from pehra.kafka.cluster import Cluster
from pehra.messages.events import FRAUD, UNKNOWN
from pehra.messages.internal import ALLOW, EXAMPLE, SCORED, Examples, Scored
from pehra.monitor.contest import Answers, Contest, judge
from pehra.service import decoding
from pehra.stages.answering import LedgerEntry
from pehra.stages.fold import Stream
from pehra.stages.train import TrainInput

MOST_GOOD = 1_000_000
"""With more good payments than this, a sample stands for them. Every fraud is kept."""


def compare(shadow: Cluster, since_ms: int) -> Contest:
    """Compare on the payments that got a verdict in the last `since_ms`, and that both warm models scored."""
    live, name, from_ms = shadow.live, shadow.settings.kafka.shadow, time.time_ns() // 1_000_000 - since_ms
    if shadow.name(Stream.LEDGER) not in (existing := shadow.existing_topics()):
        raise PehraError(f"No shadow named {name} has run here. Start `pehra score --shadow {name}`.")
    if live.name(Stream.EXAMPLES) not in existing:
        raise PehraError("No live deployment has run here, so there is nothing to compare the shadow with.")
    examples, each_good_for = _verdicts(live, from_ms)
    ours = examples["payment"]
    theirs = _as_scored_by(shadow, ours["id"][:, 0], from_ms - live.settings.labels.wait_ms)
    both = (ours["warm"] & theirs["warm"]).nonzero()[0]
    both = both[ours["time_ms"][both].argsort(kind="stable")]
    ours, theirs, fraud = ours[both], theirs[both], examples["now"][both] == FRAUD
    if not fraud.any():
        raise PehraError(
            f"It is too early to compare. Of {len(examples):,} payments with a verdict, "
            f"both sides scored {len(both):,} after warming up, and none of those is fraud. "
            f"Check that `pehra learn --shadow {name}` is running too."
        )
    weights = ours["weight"] * np.where(fraud, 1.0, each_good_for)
    answers = (Answers(rows["margin"], rows["action"] != ALLOW, rows["rule_set"]) for rows in (ours, theirs))
    return judge(fraud, ours["amount_paise"] / 100, weights, *answers)


def _verdicts(live: Cluster, from_ms: int) -> tuple[Array, int]:
    """Each payment's latest verdict by the live label rule, and how many each good one stands for."""
    kept, goods, one_in = [np.zeros(0, EXAMPLE)], 0, 1

    def wanted(rows: Array) -> Array:
        return rows.compress((rows["was"] == FRAUD) | (rows["now"] == FRAUD) | _in_sample(rows, one_in))

    inputs = _messages(live, Stream.EXAMPLES, TrainInput, from_ms)
    for examples in (each for each in inputs if isinstance(each, Examples)):
        kept.append(wanted(examples.rows[examples.rows["updates_weights"]]))
        if (goods := goods + (kept[-1]["now"] != FRAUD).sum()) > MOST_GOOD:
            one_in, goods = 2 * one_in, goods // 2
            kept = [wanted(rows) for rows in kept]
    newest_first = joined(kept)[::-1]
    rows = newest_first[np.unique(newest_first["payment"]["id"][:, 0], return_index=True)[1]]
    return rows[(rows["now"] == FRAUD) | ((rows["now"] != UNKNOWN) & _in_sample(rows, one_in))], one_in


def _in_sample(examples: Array, one_in: int) -> Array:
    drawn: Array = examples["payment"]["id"][:, 1] % np.uint64(one_in) == 0
    return drawn


def _as_scored_by(shadow: Cluster, ids: Array, from_ms: int) -> Array:
    """The shadow's row for each id. One that it has not scored is all zeros, and so is not warm."""
    index, found = Index(), np.zeros(len(ids), SCORED)
    index.put(ids, np.arange(len(ids)))
    for entry in _messages(shadow, Stream.LEDGER, LedgerEntry, from_ms):
        if type(entry) is Scored:
            places = index.find(entry.rows["id"][:, 0])
            found[places[places != ABSENT]] = entry.rows[places != ABSENT]
    return found


def _messages(cluster: Cluster, stream: Stream, expected: Any, from_ms: int) -> Iterator[Any]:
    topic = cluster.name(stream)
    with cluster.reader("learn") as reader:
        for partition in range(reader.partitions(topic)):
            for batch in reader.read(topic, partition, reader.offset_at(topic, partition, max(from_ms, 0))):
                yield from decoding.internal(expected, batch)
