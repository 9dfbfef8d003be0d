"""The labels that a backtest learns from, and when each of them arrives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pehra.compiled import Array
from pehra.errors import PehraError
from pehra.index import ABSENT
from pehra.messages.events import FAILED, FRAUD, UNKNOWN, WENT_THROUGH
from pehra.replay.backtest import delayed_labels, positions_of, timed_labels
from pehra.replay.files import LabelFile, PaymentFile
from pehra.replay.words import counted, duration
from pehra.units import DAY_MS

USUAL_DELAY_MS = 7 * DAY_MS
"""For labels that have no time. Most reports and disputes come within a week."""


@dataclass(frozen=True)
class Feed:
    payments: PaymentFile
    rows: Array
    """LABEL rows, in order of arrival."""
    positions: Array
    """Where in the file each label's payment is, or ABSENT."""
    about: str
    assumes_delay: bool = False
    """Whether most labels have no time of their own, and the user named no delay."""

    def verdicts(self, before_ms: int | None = None) -> Array:
        """What the labels say of each payment by then: UNKNOWN, GOOD, FRAUD or, failing those, FAILED."""
        arrived = slice(None if before_ms is None else self._times_ms.searchsorted(before_ms))
        said, positions = self.rows["verdict"][arrived], self.positions[arrived]
        verdicts = np.full(len(self.payments), UNKNOWN, np.uint8)
        verdicts[self._failed] = FAILED
        is_outcome = (said == FAILED) | (said == WENT_THROUGH)
        for kind in (is_outcome, ~is_outcome):
            matched = kind & (positions != ABSENT)
            verdicts[positions[matched]] = said[matched]
        verdicts[verdicts == WENT_THROUGH] = UNKNOWN
        return verdicts

    def delay_ms(self, share: float) -> int | None:
        """The time within which this share of the fraud reports came."""
        return max(int(np.quantile(self.delays_ms, share)), 0) if len(self.delays_ms) else None

    @cached_property
    def delays_ms(self) -> Array:
        """How long after its payment each fraud report came."""
        delays_ms: Array = self.rows["time_ms"][self._reports] - self.reported_payments_ms()
        return delays_ms

    def reported_payments_ms(self) -> Array:
        """When the payment of each fraud report was made."""
        return self.payments.time_ms.take(self.positions[self._reports])

    def reports_by(self, time_ms: int) -> int:
        return int((self.rows["time_ms"][self._reports] <= time_ms).sum())

    @cached_property
    def _failed(self) -> Array:
        """Where the payments are that failed. A later row with the same id can change an outcome."""
        columns = self.payments.columns
        failed = columns.get("failed", np.zeros(len(self.payments), bool)).copy()
        if failed.any():
            settled = np.flatnonzero(failed | columns.get("went_through", False))
            failed[positions_of(self.payments.id_hashes[settled], self.payments)] = failed[settled]
        return np.flatnonzero(failed)

    @cached_property
    def _reports(self) -> Array:
        """Where the first report on each payment is. A repeated row is no further report."""
        reports = np.flatnonzero((self.rows["verdict"] == FRAUD) & (self.positions != ABSENT))
        return reports[np.sort(np.unique(self.rows["id"][reports, 0], return_index=True)[1])]

    @cached_property
    def _times_ms(self) -> Array:
        return np.ascontiguousarray(self.rows["time_ms"])


def choose_feed(payments: PaymentFile, labels: LabelFile | None, delay_ms: int | None = None) -> Feed:
    """The labels file if there is one, or else the `fraud` column."""
    return _from_column(payments, delay_ms) if labels is None else _from_file(payments, labels, delay_ms)


def _from_column(payments: PaymentFile, delay_ms: int | None) -> Feed:
    if payments.fraud is None:
        if delay_ms is not None:
            raise PehraError(
                "--label-delay takes labels from a fraud column, and the payments have none. "
                "Name yours with --column fraud=HEADER, or give --labels FILE."
            )
        about = "There are no labels. Give --labels FILE, or --column fraud=HEADER."
        return Feed(payments, delayed_labels(payments, 0), np.zeros(0, np.int64), about)
    used_ms, after = _delay(delay_ms)
    about, labelled = f"Labels come from the fraud column, each {after}.", np.flatnonzero(payments.fraud >= 0)
    return Feed(payments, delayed_labels(payments, used_ms), labelled, about, delay_ms is None)


def _from_file(payments: PaymentFile, labels: LabelFile, delay_ms: int | None) -> Feed:
    untimed = int((labels.rows["time_ms"] == 0).sum())
    if delay_ms is not None and not untimed:
        raise PehraError("Every label has its own time, so --label-delay has no use. Give --labels alone.")
    used_ms, after = _delay(delay_ms)
    about = "Labels come from the labels file, each at its own time."
    if untimed:
        about = (
            f"Labels come from the labels file. With no time of its own, each of {counted(untimed, 'label')} "
        )
        about += f"comes {after}."
    if labels.dates_only:
        about += " A label with only a date comes at the end of that day."
    about = " ".join([about, *labels.notes])
    rows = timed_labels(labels.matched_to(payments.ids).rows, payments, used_ms)
    assumed = delay_ms is None and 2 * untimed > len(rows)
    return Feed(payments, rows, positions_of(rows["id"], payments), about, assumed)


def _delay(given_ms: int | None) -> tuple[int, str]:
    if given_ms is None:
        return USUAL_DELAY_MS, f"{duration(USUAL_DELAY_MS)} after its payment (assumed; set --label-delay)"
    return given_ms, f"{duration(given_ms)} after its payment"
