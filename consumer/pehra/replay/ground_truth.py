"""Which payments were really fraud. Grading reads this; no model does."""

from typing import NamedTuple

import numpy as np

from pehra.compiled import Array
from pehra.features.recent_ids import fingerprint
from pehra.index import ABSENT, Index
from pehra.messages.events import FAILED, FRAUD
from pehra.replay.feed import Feed
from pehra.replay.files import PaymentFile
from pehra.replay.words import duration

UNGRADED = -1
_REPORTED_SHARE = 0.9
_NO_REPEATS = np.zeros(0, np.intp)


class GroundTruth(NamedTuple):
    fraud: Array
    """1, 0 or UNGRADED for each payment."""
    about: str


def find_ground_truth(feed: Feed, repeats: Array = _NO_REPEATS) -> GroundTruth:
    """`repeats` are the positions of the rows that repeat an earlier payment."""
    column = feed.payments.fraud
    if column is not None and (column != UNGRADED).any():
        return _from_column(_updated(column, feed.payments, repeats), feed, repeats)
    if (delay_ms := feed.delay_ms(_REPORTED_SHARE)) is not None:
        return _from_labels(feed, delay_ms)
    return GroundTruth(np.full(len(feed.payments), UNGRADED, np.int8), "No payment is known to be fraud.")


def _updated(column: Array, payments: PaymentFile, repeats: Array) -> Array:
    """Only a payment's first row is scored, but in a log of events its answer is on a later one."""
    if not len(answered := repeats[column[repeats] != UNGRADED]):
        return column
    keys = fingerprint(payments.id_hashes[:, 0], payments.columns["payer"], payments.columns["payee"])
    answers = Index()
    answers.put(keys[answered], column[answered].astype(np.int64))
    latest = answers.find(keys)
    return np.where(latest == ABSENT, column, latest.astype(np.int8))


def _from_column(column: Array, feed: Feed, repeats: Array) -> GroundTruth:
    about, empty = "Grades come from the fraud column.", column == UNGRADED
    empty[repeats] = False
    if not empty.any():
        return GroundTruth(column.copy(), about)
    if (column == 0).any():
        return GroundTruth(column.copy(), f"{about} Its {empty.sum():,} empty cells are not graded.")
    silent = empty & (feed.verdicts() != FAILED)
    return GroundTruth(
        np.where(silent, 0, column), f"{about} It marks only fraud, so an empty cell counts as good."
    )


def _from_labels(feed: Feed, delay_ms: int) -> GroundTruth:
    """Among young payments only the quickest reports are in, so none of them is graded, reported or not."""
    feed_end_ms = np.quantile(feed.time_ms, 0.995, method="lower")  # the maximum may be a wrong date
    verdicts = feed.verdicts()
    graded = (verdicts != FAILED) & (feed.payments.time_ms <= feed_end_ms - delay_ms)
    graded[feed.ambiguous()] = False
    about = (
        f"Grades come from the labels file: a payment with no report counts as good. Nine reports in ten "
        f"came within {duration(delay_ms)}, so payments younger than that when the labels end are not graded."
    )
    return GroundTruth(np.where(graded, verdicts == FRAUD, np.int8(UNGRADED)), about)
