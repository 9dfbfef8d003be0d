"""Splits blocks of rows among the partitions of a topic, by each row's key.

A process joins what all its partitions of a stage have sent before it splits that, because a message costs
about as much to encode, send and decode as a hundred rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import structs

from pehra.arrays import joined, shards
from pehra.compiled import Array
from pehra.messages.events import Labels, Payments
from pehra.messages.internal import Scored
from pehra.messages.remarks import remarks_on, rows_a_message
from pehra.stages.fold import BLOCK_ROWS, Send, Stream
from pehra.stages.hops import READ_FROM

PAYMENT_BLOCK_ROWS = 768  # under 1 MB, with the longest ids and the most signals and aggregates

_KEYED_BY = {stream: by for by, stream in READ_FROM.items()}


def deal(sends: Iterable[Send], partitions: int) -> Iterator[Send]:
    """What these `BY_KEY` sends come to for each partition. Rows keep their order."""
    blocks: dict[Stream, list[Any]] = defaultdict(list)
    for send in sends:
        blocks[send.stream].append(send.message)
    for stream, messages in blocks.items():
        if stream == Stream.LEDGER:
            runs = groupby(messages, lambda scored: scored.rule_set)
            yield from deal_scored((_joined_scored([*run]) for _, run in runs), partitions)
        else:
            yield from _deal_payments(stream, Payments.join(messages), partitions)


def deal_scored(blocks: Iterable[Scored], partitions: int) -> Iterator[Send]:
    """Deal scored payments out to the ledger's partitions, each with its features and its remark."""
    for block in blocks:
        arrays = {name: each for name, each in structs.asdict(block).items() if isinstance(each, np.ndarray)}
        most_rows = rows_a_message(block.remarks, BLOCK_ROWS)
        for partition, which in shards(block.rows["id"][:, 0], partitions, most_rows):
            part = {name: array.take(which, 0) for name, array in arrays.items()}
            remarks = remarks_on(part["rows"], block.remarks)
            yield Send(Stream.LEDGER, structs.replace(block, **part, remarks=remarks), partition)


def to_ledger(labels: Array, partitions: int) -> list[Send]:
    """Deal LABEL rows out to the partitions that have their payments."""
    return [
        Send(Stream.LEDGER, Labels(labels.take(which)), partition)
        for partition, which in shards(labels["id"][:, 0], partitions, BLOCK_ROWS)
    ]


def _deal_payments(stream: Stream, payments: Payments, partitions: int) -> Iterator[Send]:
    for partition, which in shards(payments.rows[_KEYED_BY[stream]], partitions, PAYMENT_BLOCK_ROWS):
        yield Send(stream, payments.take(which), partition)


def _joined_scored(blocks: Sequence[Scored]) -> Scored:
    return structs.replace(
        blocks[0],
        rows=joined([block.rows for block in blocks]),
        codes=np.concatenate([block.codes for block in blocks]),
        remarks={key: remark for block in blocks for key, remark in block.remarks.items()},
    )
