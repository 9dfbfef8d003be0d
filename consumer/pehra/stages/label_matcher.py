"""The half of JOIN that takes labels to their payments, past the guard, or keeps them until it can."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from pehra.arrays import distinct, joined
from pehra.compiled import Array
from pehra.index import ABSENT
from pehra.labels import examples
from pehra.labels.examples import Changes
from pehra.labels.guard import Fate, busy_payees, independent, unexpected_parties
from pehra.labels.waiting import EARLY, HELD, NOT_WAITING, PARKED, SCHEDULED, WaitingLabels, pending
from pehra.messages.events import FRAUD, UNKNOWN
from pehra.settings.labels import LabelSettings
from pehra.storage.cache import Cache
from pehra.storage.join_state import JoinCheckpoint
from pehra.storage.pages import PAGE_ROWS
from pehra.units import HOUR_MS

_ALWAYS = np.iinfo(np.int64).max
_SAMPLED_PAGES = 8

Outcomes = Counter[str]
"""How many labels had each outcome, by its name in `pehra_labels_total`."""


class Matched(NamedTuple):
    outcomes: Outcomes
    changes: Changes | None = None


class LabelMatcher:
    def __init__(
        self, settings: LabelSettings, cache: Cache, waiting: WaitingLabels, state: JoinCheckpoint
    ) -> None:
        self._settings, self._cache, self._waiting, self._state = settings, cache, waiting, state

    def take(self, labels: Array) -> Matched:
        """LABEL rows that have just been read."""
        latest_ms = max(self._state.label_ms, self._state.time.now_ms)
        rows, self._state.label_ms = pending(labels, self._settings.sources, latest_ms)
        return self.match(rows)

    def match(self, *new: Array, idle: bool = False) -> Matched:
        """Apply the labels that have been waiting, and any new ones, as far as each can be."""
        outcomes = Outcomes()
        # In a backlog the reports are all there at once. Each counts from its own time, as it would live.
        due_ms = self._state.time.now_ms if self._state.in_backlog else _ALWAYS
        parts = self._waiting.take(PARKED), self._waiting.take(SCHEDULED, due_ms), *new
        if not (blocks := [part for part in parts if len(part)]):
            return Matched(outcomes)
        labels, serials = self._ready(joined(blocks), due_ms, outcomes)
        if self._settings.guard:
            labels, serials = self._past_guard(labels, serials, idle, outcomes)
        return self._apply(labels, serials, outcomes)

    def end_hold(self, release: bool) -> Matched:
        """The operator's decision on the labels that the guard holds."""
        held = self._waiting.take(HELD)
        if not release:
            return Matched(Counter(discarded=len(held)))
        outcomes = Counter(released=len(held))
        return self._apply(*self._ready(held, _ALWAYS, outcomes), outcomes)

    def adopt(self, labels: Array) -> Matched:
        """Take over labels that were waiting in another partition."""
        self._state.note_earlier_labels(labels["time_ms"])
        return Matched(Counter(overflowed=self._waiting.add(labels)))

    def expire(self, payments_may_lag: bool) -> Matched:
        """Drop overdue labels. Early ones go an hour's worth at a time, since finding them takes a scan."""
        outcomes, settled_ms = Outcomes(), self._state.time.settled_ms
        outcomes["discarded"] = len(self._waiting.take(HELD, settled_ms))
        if not payments_may_lag and settled_ms - self._state.began_ms > self._settings.hold_ms:
            outcomes["unmatched"] = len(self._waiting.take(EARLY, settled_ms // HOUR_MS * HOUR_MS))
        return Matched(outcomes)

    def _ready(self, labels: Array, due_ms: int, outcomes: Outcomes) -> tuple[Array, Array]:
        """The labels that can be applied now, and their payments' serials. Other new labels go to wait."""
        serials = self._cache.find(labels["id"])
        absent, new = serials == ABSENT, labels["why"] == NOT_WAITING
        unready = absent | (new & (labels["time_ms"] > due_ms))
        if not np.count_nonzero(unready):
            return labels, serials
        early, ahead = labels.compress(absent & new), labels.compress(unready & ~absent)
        dropped_ms = np.maximum(early["due_ms"], self._state.time.now_ms) + self._settings.hold_ms
        outcomes["early"] += len(early)
        outcomes["overflowed"] += self._waiting.put(early, EARLY, dropped_ms)
        outcomes["overflowed"] += self._waiting.put(ahead, SCHEDULED, ahead["time_ms"])
        outcomes["unmatched"] += int((absent & ~new).sum())  # their payments expired while they waited
        return labels.compress(~unready), serials[~unready]

    def _past_guard(
        self, labels: Array, serials: Array, idle: bool, outcomes: Outcomes
    ) -> tuple[Array, Array]:
        """Those that may be applied now. The rest are parked or held."""
        # News of an outcome comes from the payments themselves, so a broken feed of reports must not hold it.
        state, judged = self._state, labels["verdict"] <= FRAUD  # those that say fraud or good
        if not np.count_nonzero(judged):
            return labels, serials
        unexpected = self._unexpected(labels, serials)
        counted = unexpected[independent(labels["surprise"][unexpected], self._busy_payees)]
        fate = state.guard.judge(serials[counted], state.payments, state.time.now_ms, idle)
        if fate is Fate.APPLY:
            state.guard.note_passed(labels.take(unexpected))
            return labels, serials
        stopped, passed = labels.compress(judged), labels.compress(~judged)
        if fate is Fate.HOLD:
            return self._ready(joined([self._hold(stopped, outcomes), passed]), _ALWAYS, outcomes)
        outcomes["parked"] += int((stopped["why"] != PARKED).sum())
        outcomes["overflowed"] += self._waiting.put(stopped, PARKED, 0)
        return passed, serials[~judged]

    def _hold(self, labels: Array, outcomes: Outcomes) -> Array:
        """Hold these, and the reports that passed as the flood began. Returns labels that undo those."""
        undo = self._state.guard.take_back()
        held, dropped_ms = joined([undo, labels]), self._state.time.now_ms + self._settings.window_ms
        outcomes["suspect"] += len(held)
        outcomes["overflowed"] += self._waiting.put(held, HELD, dropped_ms)
        undo["verdict"], undo["why"] = UNKNOWN, HELD
        return undo

    def _unexpected(self, labels: Array, serials: Array) -> Array:
        """The places of the reports that the model did not expect. Notes their parties in `labels`."""
        reports = (labels["verdict"] == FRAUD).nonzero()[0]
        if len(unseen := reports[labels["why"][reports] != PARKED]):
            unseen = unseen[serials[unseen].argsort()]
            cached = self._cache.pick(serials[unseen])
            labels["surprise"][unseen] = unexpected_parties(cached.payments, cached.known)
        unexpected: Array = reports[labels["surprise"][reports, 0] != 0]
        return unexpected

    def _busy_payees(self) -> set[int]:
        """Judged on a few pages from the older half of the cache, which today's scam cannot have filled."""
        start, stop = self._cache.start, self._cache.stop
        step = (stop - start) // 2 / (_SAMPLED_PAGES - 1)
        firsts = {int(start + page * step) // PAGE_ROWS * PAGE_ROWS for page in range(_SAMPLED_PAGES)}
        pages = (self._cache.read(first, min(first + PAGE_ROWS, stop)) for first in firsts)
        return busy_payees(np.concatenate([page.payments["payee"] for page in pages]))

    def _apply(self, labels: Array, found: Array, outcomes: Outcomes) -> Matched:
        if not len(labels):
            return Matched(outcomes)
        state, serials = self._state, distinct(found)
        cached, maturity = self._cache.pick(serials), state.maturity(self._cache.stop - serials)
        places = serials.searchsorted(found)
        changes, by_rule = examples.of_labels(*cached, maturity, labels, places, self._settings.sample)
        self._cache.update(serials, cached.known)
        if len(paid_ms := changes.rows["payment"]["time_ms"][changes.rows["now"] == FRAUD]):
            state.delays.note(state.time.now_ms - paid_ms)
            state.outages.note_report(state.time.now_ms)
        outcomes.update(by_rule)
        return Matched(outcomes, changes)
