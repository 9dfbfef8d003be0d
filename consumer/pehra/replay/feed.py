"""The labels that a backtest learns from, and when each of them arrives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pehra.compiled import Array, kernel
from pehra.errors import PehraError
from pehra.index import ABSENT, Index
from pehra.labels.rule import KNOWN, OUTRANKED, apply_label
from pehra.labels.waiting import pending
from pehra.messages.events import FAILED, FRAUD, GOOD, LABEL, UNKNOWN, WENT_THROUGH, Labels
from pehra.plurals import counted
from pehra.replay.files import LabelFile, PaymentFile
from pehra.replay.words import duration
from pehra.units import DAY_MS

USUAL_DELAY_MS = 7 * DAY_MS
"""For labels that have no time. Most reports and disputes come within a week."""


@dataclass(frozen=True)
class Feed:
    payments: PaymentFile
    columns: dict[str, Array]
    """Fields of LABEL rows, in order of arrival. Whole rows would take three times the memory."""
    positions: Array
    """Where in the file each label's payment is, or ABSENT."""
    about: str
    assumes_delay: bool = False
    """Whether most labels have no time of their own, and the user named no delay."""
    trusted_sources: tuple[str, ...] = ()

    @property
    def time_ms(self) -> Array:
        return self.columns["time_ms"]

    def block(self, start: int, stop: int) -> Labels:
        return Labels(self._rows(slice(start, stop)))

    def verdicts(self, before_ms: int | None = None) -> Array:
        """What the labels say of each payment by then: UNKNOWN, GOOD, FRAUD or, failing those, FAILED."""
        arrived = slice(None if before_ms is None else self.time_ms.searchsorted(before_ms))
        said, positions = self.columns["verdict"][arrived], self.positions[arrived]
        verdicts = np.full(len(self.payments), UNKNOWN, np.uint8)
        verdicts[self._failed] = FAILED
        is_outcome = (said == FAILED) | (said == WENT_THROUGH)
        for kind in (is_outcome, ~is_outcome):
            matched = kind & (positions != ABSENT) & ~self._outranked[arrived]
            verdicts[positions[matched]] = said[matched]
        verdicts[verdicts == WENT_THROUGH] = UNKNOWN
        return verdicts

    def ambiguous(self) -> Array:
        """Where the payments are whose id a label names, if some with that id have other parties."""
        index, labelled = Index(), self.positions[self.positions != ABSENT].astype(np.int64)
        index.put(self.payments.id_hashes[labelled, 0], labelled)
        firsts = index.find(self.payments.id_hashes[:, 0])
        named = np.flatnonzero(firsts != ABSENT)
        firsts, payer, payee = firsts[named], self.payments.columns["payer"], self.payments.columns["payee"]
        differs = (payer[named] != payer[firsts]) | (payee[named] != payee[firsts])
        return named[np.isin(firsts, firsts[differs])]

    def delay_ms(self, share: float) -> int | None:
        """The time within which this share of the fraud reports came."""
        return max(int(np.quantile(self.delays_ms, share)), 0) if len(self.delays_ms) else None

    @cached_property
    def delays_ms(self) -> Array:
        """How long after its payment each fraud report came."""
        delays_ms: Array = self.time_ms[self._reports] - self.reported_payments_ms()
        return delays_ms

    def reported_payments_ms(self) -> Array:
        """When the payment of each fraud report was made."""
        return self.payments.time_ms.take(self.positions[self._reports])

    def reports_by(self, time_ms: int) -> int:
        return int((self.time_ms[self._reports] <= time_ms).sum())

    def _rows(self, which: slice | Array) -> Array:
        rows = np.zeros(len(self.time_ms[which]), LABEL)
        for name, column in self.columns.items():
            rows[name] = column[which]
        return rows

    @cached_property
    def _outranked(self) -> Array:
        """Which labels lose to an earlier one from a more trusted source, by the learner's own rule."""
        outranked, said = np.zeros(len(self.positions), bool), self.columns["verdict"]
        if not self.trusted_sources:
            return outranked
        if len(disputed := np.intersect1d(self.positions[said == FRAUD], self.positions[said == GOOD])):
            places = np.flatnonzero(np.isin(self.positions, disputed))
            labels, _ = pending(self._rows(places), self.trusted_sources, 0)
            payments = disputed.searchsorted(self.positions[places])
            outranked[places] = _outcomes(labels, payments, np.zeros(len(disputed), KNOWN)) == OUTRANKED
        return outranked

    @cached_property
    def _failed(self) -> Array:
        """Where the payments are that failed. A later row with the same id can change an outcome."""
        columns = self.payments.columns
        failed = columns.get("failed", np.zeros(len(self.payments), bool)).copy()
        if failed.any():
            settled = np.flatnonzero(failed | columns.get("went_through", False))
            failed[_positions_of(self.payments.id_hashes[settled], self.payments)] = failed[settled]
        return np.flatnonzero(failed)

    @cached_property
    def _reports(self) -> Array:
        """Where the first report on each payment is. A repeated row is no further report."""
        reports = np.flatnonzero((self.columns["verdict"] == FRAUD) & (self.positions != ABSENT))
        return reports[np.sort(np.unique(self.columns["id"][reports, 0], return_index=True)[1])]


@kernel
def _outcomes(labels: Array, payments: Array, known: Array) -> Array:
    """What each label does in turn. `payments` holds the place of its payment in `known`."""
    outcomes = np.empty(len(labels), np.uint8)
    for i, label in enumerate(labels):
        outcomes[i] = apply_label(known[payments[i]], label, UNKNOWN)
    return outcomes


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
        none = np.zeros(0, LABEL)
        return Feed(payments, {name: none[name] for name in LABEL.names or ()}, np.zeros(0, np.int32), about)
    used_ms, after = _delay(delay_ms)
    positions = np.flatnonzero(payments.fraud >= 0).astype(np.int32)
    labelled = slice(None) if len(positions) == len(payments) else positions  # a slice makes no copy
    columns = {
        "id": payments.id_hashes[labelled],
        "time_ms": payments.time_ms[labelled] + used_ms,
        "verdict": np.where(payments.fraud[labelled], np.uint8(FRAUD), np.uint8(GOOD)),
    }
    about = f"Labels come from the fraud column, each {after}."
    return Feed(payments, columns, positions, about, assumes_delay=delay_ms is None)


def _from_file(payments: PaymentFile, labels: LabelFile, delay_ms: int | None) -> Feed:
    untimed = int((labels.rows["time_ms"] == 0).sum())
    if delay_ms is not None and not untimed:
        raise PehraError("Every label has its own time, so --label-delay has no use. Give --labels alone.")
    used_ms, after = _delay(delay_ms)
    if ABSENT in (positions := _positions_of(labels.rows["id"], payments)):
        labels = labels.matched_to(payments.ids.columns(), positions == ABSENT)
        positions = _positions_of(labels.rows["id"], payments)
    time_ms = labels.rows["time_ms"].copy()
    # The untimed come first. One whose payment is not in the file is timed from the file's first payment.
    time_ms[:untimed] = payments.time_ms[positions[:untimed].clip(0)] + used_ms
    order = time_ms.argsort(kind="stable")
    columns = {name: labels.rows[name][order] for name in ("id", "verdict", "source")}
    columns["time_ms"] = time_ms[order]
    assumed = delay_ms is None and 2 * untimed > len(labels)
    about = _about(labels, untimed, after)
    if len(labels) and (positions == ABSENT).all():
        theirs, ours = labels.ids[0], payments.ids.between(0, 1)[0]
        about += f" No id matches: the labels have ids like {theirs!r}, and the payments like {ours!r}."
    return Feed(payments, columns, positions[order], about, assumed, labels.trusted_sources)


def _about(labels: LabelFile, untimed: int, after: str) -> str:
    about = "Labels come from the labels file, each at its own time."
    if untimed:
        about = "Labels come from the labels file. "
        about += f"With no time of its own, each of {counted(untimed, 'label')} comes {after}."
    if labels.dates_only:
        about += " A label with only a date comes at the end of that day."
    return " ".join([about, *labels.notes])


def _positions_of(ids: Array, payments: PaymentFile) -> Array:
    """Where in the file each id first is, or ABSENT. The index holds the ids, which are mostly far fewer."""
    index, wanted = Index(), np.ascontiguousarray(ids[:, 0])
    index.put(wanted, np.arange(len(wanted)))
    places = index.find(np.ascontiguousarray(payments.id_hashes[:, 0]))
    found = np.flatnonzero(places != ABSENT)[::-1]  # backwards, so that an id's first position is kept
    positions = np.full(len(wanted), ABSENT)
    positions[places[found]] = found
    return positions.take(index.find(wanted))


def _delay(given_ms: int | None) -> tuple[int, str]:
    if given_ms is None:
        return USUAL_DELAY_MS, f"{duration(USUAL_DELAY_MS)} after its payment (assumed; set --label-delay)"
    return given_ms, f"{duration(given_ms)} after its payment"
