"""A bounded, weighted sample of graded payments, in which each payment's latest verdict stands."""

import numpy as np

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.messages.events import FRAUD, UNKNOWN
from pehra.messages.outgoing import score_of

_FRAUD_SHARE = 0.4
"""Frauds have room of their own, so that however rare they are, good payments never crowd them out."""

_LEAST_IMPORTANCE = 0.005


def sample_type(features: int) -> np.dtype[np.void]:
    return np.dtype(
        [
            ("id", "<u8"),
            ("time_ms", "<i8"),
            ("margin", "<f4"),
            ("weight", "<f4"),  # how many payments it stands for; 0 takes a verdict back
            ("fraud", "?"),
            ("codes", "<u2", features),
        ]
    )


def sample_rows(examples: Array, codes: Array) -> Array:
    """`examples` are those that were sampled, one for each row of `codes`."""
    payment, rows = examples["payment"], np.empty(len(codes), sample_type(codes.shape[1]))
    rows["id"], rows["time_ms"], rows["margin"] = payment["id"][:, 0], payment["time_ms"], payment["margin"]
    rows["weight"] = payment["weight"] * examples["sampled"] * (examples["now"] != UNKNOWN)
    rows["fraud"], rows["codes"] = examples["now"] == FRAUD, codes
    return rows


class Sample:
    """Priority sampling (Duffield, Lund and Thorup, 2007), which keeps weighted sums unbiased.

    The draw is the id's hash, so the sample does not depend on how its rows were batched.
    """

    def __init__(self, capacity: int, features: int) -> None:
        frauds = round(capacity * _FRAUD_SHARE)
        self._room = capacity - frauds, frauds
        self._thresholds = np.zeros(2)
        """The priority that a good payment, and a fraud, must pass. It only rises."""
        self._rows = np.empty(0, sample_type(features))

    def add(self, rows: Array) -> None:
        rows = joined([self._rows, rows])
        _, from_end = np.unique(rows["id"][::-1], return_index=True)
        latest = len(rows) - 1 - from_end
        priority = (_importance(rows) / _draw(rows))[latest]
        kind = rows["fraud"][latest].astype(int)
        for fraud, room in enumerate(self._room):
            if len(priorities := priority[kind == fraud]) > room:
                first_left_out = np.partition(priorities, -room - 1)[-room - 1]
                self._thresholds[fraud] = max(self._thresholds[fraud], first_left_out)
        self._rows = rows.take(latest[priority > self._thresholds[kind]])

    def rows(self) -> Array:
        """A copy, weighted to stand for all that was added."""
        rows = self._rows.copy()
        rows["weight"] *= np.maximum(self._thresholds[rows["fraud"].astype(int)] / _importance(rows), 1)
        return rows


def _importance(rows: Array) -> Array:
    """A good payment adds to a loss about in proportion to its score."""
    scores = score_of(rows["margin"])
    importance: Array = rows["weight"] * np.where(rows["fraud"], 1, scores + _LEAST_IMPORTANCE)
    return importance


def _draw(rows: Array) -> Array:
    """A number from 0 to 1, from the id's high bits. Its low bits chose the partition, so are not random."""
    draws: Array = ((rows["id"] >> np.uint64(32)) + 1.0) / 2.0**32
    return draws
