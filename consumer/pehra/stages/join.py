"""The JOIN stage: one ledger partition's payments, labels and progress marks in; examples out."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from msgspec import Struct, field

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.index import ABSENT
from pehra.labels import rule
from pehra.labels.guard import APPLY, HOLD, PARK, Guard
from pehra.labels.watermark import LabelWatermark, OutageDetector
from pehra.messages import wire
from pehra.messages.clock import MAX_LAG_PAYMENTS, Clock
from pehra.messages.events import FRAUD, LABEL, UNKNOWN, Labels
from pehra.messages.internal import BLOCK, Examples, LabelProgress, Scored, Suspects, Waiting
from pehra.model.basis import Basis
from pehra.settings import Settings
from pehra.stages.fold import BLOCK_ROWS, Outcome, Send, Stage, Stream, Turn
from pehra.storage.cache import PAGE_ROWS, Cache, Extent
from pehra.storage.early import EarlyLabels, waiting_labels
from pehra.storage.expiring_queue import ExpiringQueue
from pehra.storage.store import Store
from pehra.units import DAY_MS, MINUTE_MS, SECOND_MS

Entry = Scored | Waiting | Labels | LabelProgress | Suspects

_CATCH_UP_ROWS = 20_000
"""How many payments one step learns or expires beyond those that it took in."""

_BACKLOG_GRACE_MS = 180 * DAY_MS
_IDLE_MS = 20 * SECOND_MS
"""With no payments for this long, nothing would ever lift the guard's doubt, so parked labels go ahead."""


class JoinCheckpoint(Struct):
    """What Kafka must remember exactly. The rest can be rebuilt from the ledger."""

    clock: Clock = field(default_factory=Clock)
    horizon: LabelWatermark = field(default_factory=LabelWatermark)
    rhythm: OutageDetector = field(default_factory=OutageDetector)
    guard: Guard = field(default_factory=Guard)
    waiting: int = 0
    """How many payments, at the end of the cache, have not had their turn to be learnt."""
    saw_backlog: bool = False
    backlog_ms: int = 0
    busy_ms: int = 0
    """When a mark last followed payments; 0 if payments have come since."""


class Stored(Struct):
    """Describes the store's contents, and is written with them."""

    offset: int = 0
    state: JoinCheckpoint = field(default_factory=JoinCheckpoint)
    extent: Extent = field(default_factory=Extent)
    early: dict[int, int] = {}
    parked: dict[int, int] = {}
    suspects: dict[int, int] = {}
    suspect_labels: int = 0


class Join(Stage[Entry]):
    def __init__(self, settings: Settings, basis: Basis, store: Store) -> None:
        described = store.get("stored")
        self._stored: Stored = wire.decode(described, Stored) if described else Stored()
        self._state = self._stored.state
        self._rules, self._basis, self._store = settings.labels, basis, store
        self._cache = Cache(store, self._stored.extent, basis)
        self._early = EarlyLabels(store, self._stored.early, self._rules.hold_ms)
        self._parked = ExpiringQueue(store, "parked", LABEL, self._stored.parked)
        self._suspects = ExpiringQueue(store, "suspects", LABEL, self._stored.suspects)
        self._oldest_ms = 0
        self._outcome = Outcome()

    def step(self, messages: Sequence[Entry], turn: Turn) -> Outcome:
        self._outcome, end = Outcome(), self._cache.extent.end
        for kind, grouped in groupby(messages, type):
            run: list[Any] = list(grouped)
            if issubclass(kind, Scored):
                self._take_payments(run)
            elif kind is Labels:
                self._take_labels(joined([block.rows for block in run]), screen=self._rules.guard)
            else:
                for message in run:
                    self._take_mark(message) if kind is LabelProgress else self._take_decision(message)
        most = self._cache.extent.end - end + _CATCH_UP_ROWS
        now_ms = self._state.horizon.at(self._state.clock.now_ms)
        self._learn(self._state.rhythm.believed_until(now_ms) - self._rules.wait_ms, most)
        self._expire(now_ms, most)
        self._stored.offset = turn.offset
        return self._outcome

    # What comes in

    def _take_payments(self, blocks: list[Scored]) -> None:
        payments = joined([block.rows for block in blocks])
        rows = np.zeros(len(payments), self._cache.row_type)
        rows["payment"] = payments
        rows["codes"] = np.concatenate([self._basis.adopt_codes(b.features, b.codes) for b in blocks])
        rows["known"]["unheard"] = payments["failed"] | (payments["action"] == BLOCK)
        if known := [block.known for block in blocks if isinstance(block, Waiting)]:
            rows["known"] = joined(known)

        entries = self._store.find(payments["id"])
        fresh = np.sort(np.unique(payments["id"][:, 0], return_index=True)[1])
        fresh = fresh[entries[fresh] <= ABSENT]
        self._outcome.counts["repeats", "join"] += len(rows) - len(fresh)
        self._cache.append(rows.take(fresh))
        self._state.waiting += len(fresh)
        self._state.guard.count(len(fresh))
        self._unpark(self._state.guard.fate)
        self._state.busy_ms = 0
        self._state.saw_backlog |= bool(payments["late"].any())
        before_ms = self._state.clock.now_ms
        self._state.clock.advance(payments["time_ms"][fresh], payments["late"][fresh])
        if self._state.clock.now_ms < before_ms:
            self._state.horizon.rewind(self._state.clock.now_ms)
            self._oldest_ms = 0
        if len(awaited := fresh[entries[fresh] < ABSENT]):
            self._take_labels(waiting_labels(payments["id"][awaited], entries[awaited]), self._rules.guard)

    def _take_labels(self, labels: Array, screen: bool) -> None:
        serials = self._store.find(labels["id"])
        if (early := serials <= ABSENT).any():
            self._early.hold(labels[early], serials[early], self._state.clock.now_ms)
            self._outcome.counts["labels", "early"] += int(early.sum())
            labels, serials = labels[~early], serials[~early]
        if not len(labels):
            return
        if screen:
            labels, serials = self._screen(labels, serials)
        with self._cache.editing(serials) as (rows, places):
            self._apply(rows, places, labels, learnt=serials < self._cache.extent.end - self._state.waiting)

    def _screen(self, labels: Array, serials: Array) -> tuple[Array, Array]:
        """Set aside what the guard doubts. Returns the rest."""
        reports, ordinary = labels["verdict"] == FRAUD, np.zeros(len(labels), bool)
        accused, firsts = np.unique(serials[reports], return_index=True)
        cached, firsts = self._cache.pick(accused), reports.nonzero()[0][firsts]
        reports[:] = False  # a repeat is no new evidence
        reports[firsts], ordinary[firsts] = cached["known"]["label"] != FRAUD, cached["payment"]["ordinary"]
        earlier, fates = self._state.guard.screen(reports, ordinary)
        self._unpark(earlier)
        self._hold_suspects(labels[fates == HOLD])
        if len(parked := labels[fates == PARK]):
            self._parked.put(parked, 0)
            self._outcome.counts["labels", "parked"] += len(parked)
        return labels[fates == APPLY], serials[fates == APPLY]

    def _unpark(self, fate: int) -> None:
        for labels in self._parked.take(math.inf) if fate != PARK else ():
            self._hold_suspects(labels) if fate == HOLD else self._take_labels(labels, screen=False)

    def _apply(self, rows: Array, places: Array, labels: Array, learnt: Array) -> None:
        clock_ms, known = self._state.clock.now_ms, rows["known"].copy()
        was, now, outcomes = rule.apply_labels(known, places, labels, learnt, clock_ms)
        rows["known"] = known
        counts = np.bincount(outcomes)
        for name, count in zip(rule.OUTCOMES, counts.tolist(), strict=False):
            self._outcome.counts["labels", name] += count
        if (labels["verdict"] == FRAUD).any():
            self._state.rhythm.hear(clock_ms)
        news = was != now
        cached = rows.take(places[news])
        self._send(cached, rule.examples_of_labels(cached, was[news], now[news], learnt[news]))

    def _hold_suspects(self, labels: Array) -> None:
        if len(labels):
            self._suspects.put(labels, self._state.clock.now_ms + self._rules.window_ms)
            self._stored.suspect_labels += len(labels)
            self._outcome.counts["labels", "suspect"] += len(labels)

    def _take_decision(self, decision: Suspects) -> None:
        self._end_suspicion(math.inf, "released" if decision.release else "discarded")

    def _end_suspicion(self, due_ms: float, outcome: str) -> None:
        for labels in self._suspects.take(due_ms):
            self._stored.suspect_labels -= len(labels)
            self._outcome.counts["labels", outcome] += len(labels)
            if outcome == "released":
                self._take_labels(labels, screen=False)

    def _take_mark(self, mark: LabelProgress) -> None:
        state = self._state
        state.horizon.note(mark, state.clock.now_ms)
        state.busy_ms = state.busy_ms or mark.written_ms
        if mark.written_ms - state.busy_ms > _IDLE_MS:
            self._unpark(APPLY)
        if state.saw_backlog:
            state.saw_backlog, state.backlog_ms = False, mark.written_ms
        # In a backlog one scorer may be weeks ahead of another, so a missing payment may yet come.
        grace_ms = 0 if mark.written_ms - state.backlog_ms > MINUTE_MS else _BACKLOG_GRACE_MS
        self._outcome.counts["labels", "unmatched"] += self._early.expire(state.clock.sure_ms, grace_ms)

    # What time brings

    def _learn(self, silent_before_ms: int, most: int) -> None:
        """Pass payments on in order: each once it is labelled, or old enough for its silence to count."""
        state, reach = self._state, PAGE_ROWS
        while state.waiting and most > 0:
            start = self._cache.extent.end - state.waiting
            rows = self._cache.read(start, start + min(state.waiting, reach))
            known, times_ms = rows["known"], rows["payment"]["time_ms"]
            ready = (known["label"] != UNKNOWN) | known["unheard"] | (times_ms <= silent_before_ms)
            # A date that the clock never reaches must not hold up the payments behind it.
            overtaken = np.arange(len(rows)) < state.waiting - MAX_LAG_PAYMENTS
            ready |= overtaken & (times_ms > state.clock.future_ms)
            count = len(rows) if ready.all() else int(ready.argmin())
            self._send(rows[:count], rule.examples_of_turns(rows[:count]))
            state.waiting -= count
            if count < len(rows):
                break
            most, reach = most - count, min(8 * reach, BLOCK_ROWS)

    def _expire(self, now_ms: int, most: int) -> None:
        extent, clock = self._cache.extent, self._state.clock
        sure_ms = min(now_ms, clock.sure_ms)
        if self._stored.suspects:
            self._end_suspicion(sure_ms, "discarded")
        # Payments that still wait leave only if the reports have stopped for the whole window.
        stopped = self._state.rhythm.believed_until(now_ms) < now_ms
        most = min(most, extent.end - extent.start - (0 if stopped else self._state.waiting))
        before_ms, reach = sure_ms - self._rules.window_ms, PAGE_ROWS
        while before_ms > self._oldest_ms and most >= PAGE_ROWS:
            self._oldest_ms = self._cache.expire(before_ms, clock.future_ms, min(reach, most))
            most, reach = most - reach, min(8 * reach, BLOCK_ROWS)
        self._state.waiting = min(self._state.waiting, extent.end - extent.start)

    def _send(self, cached: Array, examples: Array) -> None:
        times_ms = examples["payment"]["time_ms"]
        if self._state.clock.now_ms:  # a date in the future must not age weights or reputations
            np.minimum(times_ms, self._state.clock.future_ms, out=times_ms)
        rule.sample(examples, self._rules.sample)
        for start in range(0, len(examples), BLOCK_ROWS):
            rows, codes = examples[start : start + BLOCK_ROWS], cached["codes"][start : start + BLOCK_ROWS]
            block = Examples(rows, self._basis.names, codes[rows["sampled"] > 0])
            self._outcome.sends.append(Send(Stream.EXAMPLES, block))

    def status(self) -> dict[str, float]:
        state, extent = self._state, self._cache.extent
        now_ms = state.horizon.at(state.clock.now_ms)
        return {
            "cached_payments": extent.end - extent.start,
            "waiting_payments": state.waiting,
            "suspect_labels": self._stored.suspect_labels,
            "reports_stopped": state.rhythm.believed_until(now_ms) < now_ms,
            "payment_time_seconds": state.clock.now_ms / 1000,
        }

    def waiting(self) -> list[Waiting]:
        """What a warm start must carry over, or the last day of its history would never be learnt."""
        end = self._cache.extent.end
        starts = range(end - self._state.waiting, end, BLOCK_ROWS)
        blocks = (self._cache.read(start, min(start + BLOCK_ROWS, end)) for start in starts)
        return [Waiting(rows["payment"], self._basis.names, rows["codes"], rows["known"]) for rows in blocks]

    # Recovery

    def checkpoint(self) -> bytes:
        return wire.encode(self._state)

    def committed(self) -> None:
        self._store.put("stored", wire.encode(self._stored))
        self._store.flush()

    def redo_from(self, checkpoint: bytes) -> int:
        return self._stored.offset

    def redo(self, messages: Sequence[Entry], offsets: Sequence[int]) -> None:
        self.step(messages, Turn(0, offsets[-1] + 1))
        self.committed()

    def resume(self, checkpoint: bytes) -> None:
        self._state = self._stored.state = wire.decode(checkpoint, JoinCheckpoint)
        self._state.waiting = min(self._state.waiting, self._cache.extent.end - self._cache.extent.start)

    def close(self) -> None:
        self._store.close()
