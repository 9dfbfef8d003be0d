"""The half of JOIN that takes labels to their payments, past the guard, or keeps them until it can."""

import numpy as np

from pehra.arrays import joined
from pehra.compiled import Array
from pehra.index import ABSENT
from pehra.labels import examples
from pehra.labels.guard import Fate, independent, surprises
from pehra.labels.rule import OUTCOMES
from pehra.labels.waiting import EARLY, HELD, NOT_WAITING, PARKED, SCHEDULED, WaitingLabels, pending
from pehra.messages.events import FRAUD
from pehra.messages.internal import EXAMPLE, Examples
from pehra.model.basis import Basis
from pehra.settings.labels import Labels
from pehra.stages.fold import BLOCK_ROWS, Outcome, Send, Stream
from pehra.storage.cache import Cache
from pehra.storage.join_state import JoinSnapshot
from pehra.storage.pages import PAGE_ROWS
from pehra.units import HOUR_MS

_ALWAYS = np.iinfo(np.int64).max


class LabelMatcher:
    def __init__(self, rules: Labels, basis: Basis, cache: Cache, snapshot: JoinSnapshot) -> None:
        self.state, self.waiting = snapshot.state, WaitingLabels(snapshot.labels)
        self.outcome = Outcome()
        """Of the step that is under way."""
        self._rules, self._cache, self._features = rules, cache, basis.names

    def take(self, labels: Array) -> None:
        latest_ms = max(self.state.label_ms, self.state.time.now_ms)
        rows, self.state.label_ms = pending(labels, self._rules.sources, latest_ms)
        self.settle(rows)

    def end_hold(self, release: bool) -> None:
        held = self.waiting.take(HELD)
        self._count("released" if release else "discarded", len(held))
        if release and len((ready := self._ready(held, _ALWAYS))[0]):
            self._apply(*ready)

    def adopt(self, labels: Array) -> None:
        """Take over labels that were waiting in another partition."""
        self._count("overflowed", self.waiting.add(labels))

    def expire(self, payments_may_lag: bool) -> None:
        settled_ms = self.state.time.settled_ms
        self._count("discarded", len(self.waiting.take(HELD, settled_ms)))
        if not payments_may_lag and settled_ms - self.state.began_ms > self._rules.hold_ms:
            self._count("unmatched", len(self.waiting.take(EARLY, settled_ms // HOUR_MS * HOUR_MS)))

    def settle(self, new: Array | None = None, idle: bool = False) -> None:
        """Apply these labels and those that have been waiting, as far as each can be."""
        # In a backlog the reports are all there at once. Each counts from its own time, as it would live.
        due_ms = self.state.time.now_ms if self.state.in_backlog else _ALWAYS
        parts = [self.waiting.take(PARKED), self.waiting.take(SCHEDULED, due_ms), new]
        if not (labels := [part for part in parts if part is not None and len(part)]):
            return
        rows, found = self._ready(joined(labels), due_ms)
        # News of an outcome comes from the payments themselves, so a broken feed of reports must not hold it.
        judged = (rows["verdict"] <= FRAUD) & self._rules.guard
        if judged.any() and not self._passes_guard(rows.compress(judged), found[judged], idle):
            rows, found = rows.compress(~judged), found[~judged]
        if len(rows):
            self._apply(rows, found)

    def _ready(self, labels: Array, due_ms: int) -> tuple[Array, Array]:
        """The labels that can be applied now, and their payments' serials. New ones that cannot are kept."""
        found = self._cache.find(labels["id"])
        absent, new = found == ABSENT, labels["why"] == NOT_WAITING
        ahead = new & ~absent & (labels["time_ms"] > due_ms)
        if not (absent | ahead).any():
            return labels, found
        early = labels.compress(absent & new)
        self._count("early", len(early))
        self._wait(early, EARLY, np.maximum(early["time_ms"], self.state.time.now_ms) + self._rules.hold_ms)
        self._wait(labels.compress(ahead), SCHEDULED, labels["time_ms"][ahead])
        self._count("unmatched", int((absent & ~new).sum()))  # their payments expired while they waited
        return labels.compress(~absent & ~ahead), found[~absent & ~ahead]

    def _apply(self, labels: Array, found: Array) -> None:
        serials, places = np.unique(found, return_inverse=True)
        cached = self._cache.pick(serials)
        turns, rows = self.state.turns_had(self._cache.stop - serials), np.zeros(len(labels), EXAMPLE)
        changed, outcomes = examples.of_labels(
            cached.payments, cached.known, turns, labels, places, self._rules.sample, rows
        )
        self._cache.update(serials, cached.known)
        for outcome, count in zip(OUTCOMES, outcomes.tolist(), strict=True):
            self._count(outcome, count)
        if (reports := rows["now"] == FRAUD).any():
            self.state.delays.note(self.state.time.now_ms - rows["payment"]["time_ms"][reports])
            self.state.outages.hear(self.state.time.now_ms)
        self.send(rows[: len(changed)], cached.codes[changed])

    def _passes_guard(self, labels: Array, serials: Array, idle: bool) -> bool:
        state = self.state
        if len(unseen := ((labels["verdict"] == FRAUD) & (labels["why"] != PARKED)).nonzero()[0]):
            unseen = unseen[serials[unseen].argsort()]
            cached = self._cache.pick(serials[unseen])
            labels["surprise"][unseen] = surprises(cached.payments, cached.known)
        reported = serials[independent(labels["surprise"], self._usual_payees)]
        fate = state.guard.judge(reported, state.payments, state.time.now_ms, idle)
        if fate is Fate.PARK:
            self._count("parked", int((labels["why"] != PARKED).sum()))
            self._wait(labels, PARKED, 0)
        elif fate is Fate.HOLD:
            self._count("suspect", len(labels))
            self._wait(labels, HELD, state.time.now_ms + self._rules.window_ms)
        return fate is Fate.APPLY

    def _usual_payees(self) -> Array:
        """Those of a few pages from across the older half of the cache, before any scam of today."""
        start, stop = self._cache.start, self._cache.stop
        firsts = np.unique(np.linspace(start, (start + stop) // 2, 8, dtype=int) // PAGE_ROWS) * PAGE_ROWS
        return np.concatenate(
            [self._cache.read(at, at + PAGE_ROWS).payments["payee"] for at in firsts.tolist()]
        )

    def _wait(self, labels: Array, why: int, due_ms: Array | int) -> None:
        self._count("overflowed", self.waiting.put(labels, why, due_ms))

    def _count(self, outcome: str, labels: int) -> None:
        if labels:
            self.outcome.counts["labels", outcome] += labels

    def send(self, rows: Array, codes: Array) -> None:
        for start in range(0, len(rows), BLOCK_ROWS):
            block = rows[start : start + BLOCK_ROWS]
            sampled = codes[start : start + BLOCK_ROWS][block["sampled"] > 0]
            message = Examples(block, self._features, sampled, rule_sets=tuple(self.state.rule_sets.values()))
            self.outcome.sends.append(Send(Stream.EXAMPLES, message))
            self.state.rule_sets.clear()
