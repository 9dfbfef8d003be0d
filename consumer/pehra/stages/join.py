"""The JOIN stage: one ledger partition's payments, labels and progress marks in; examples out.

Payments only add to the cache. All else happens at a block of labels or at a mark, which have their places
in the ledger. So the output depends on the ledger alone, not on its batching or on when it was rebuilt.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from pehra.arrays import conformed, joined
from pehra.compiled import Array
from pehra.errors import DamagedCache, PehraError
from pehra.index import ABSENT
from pehra.labels import examples
from pehra.labels.guard import Fate, surprises
from pehra.labels.rule import KNOWN, OUTCOMES
from pehra.labels.waiting import EARLY, HELD, PARKED, PENDING, SCHEDULED, WaitingLabels, pending
from pehra.messages import wire
from pehra.messages.decision import RuleSet
from pehra.messages.events import FRAUD, Labels
from pehra.messages.internal import EXAMPLE, CarriedOver, Examples, LabelProgress, Scored, Suspects
from pehra.model.basis import Basis
from pehra.settings import Settings
from pehra.stages.fold import BLOCK_ROWS, Outcome, Send, Stage, Stream, Turn
from pehra.stages.turns import take_turns
from pehra.storage.cache import Cache
from pehra.storage.folder import CacheFolder
from pehra.storage.join_state import CarriedLabels, JoinCheckpoint, JoinSnapshot
from pehra.storage.pages import Cached
from pehra.units import HOUR_MS, MINUTE_MS, SECOND_MS

Entry = Scored | CarriedOver | CarriedLabels | Labels | LabelProgress | Suspects

_IDLE_MS = 10 * SECOND_MS
_SNAPSHOT_ROWS, _ROWS_A_MESSAGE = 250_000, 50
"""A snapshot is taken before the redo after a crash would cost more than this many rows do."""


class Join(Stage[Entry]):
    def __init__(self, settings: Settings, basis: Basis, folder: CacheFolder, start: int = 0) -> None:
        """`start` is the ledger offset at which an empty cache begins."""
        self._rules, self._basis, self._folder = settings.labels, basis, folder
        with folder.guarded():
            snapshot: JoinSnapshot = folder.read(JoinSnapshot) or JoinSnapshot(start)
            self.cache = Cache(folder.path, basis, snapshot.cache)
        self.state, self._offset = snapshot.state, snapshot.offset
        self._labels = WaitingLabels(snapshot.labels)
        self._rule_sets: dict[int, RuleSet] = {}
        self._outcome, self._unsaved, self._is_committed = Outcome(), 0, True

    def step(self, messages: Sequence[Entry], turn: Turn) -> Outcome:
        self._outcome, self._is_committed = Outcome(), False
        with self._folder.guarded():
            for kind, grouped in groupby(messages, type):
                run: list[Any] = list(grouped)
                if kind is Scored:
                    self._take_payments(run)
                else:
                    for message in run:
                        self._take(message)
        self._offset = turn.offset
        self._unsaved += _ROWS_A_MESSAGE * len(messages)
        return self._outcome

    def _take(self, message: CarriedOver | CarriedLabels | Labels | LabelProgress | Suspects) -> None:
        state = self.state
        match message:
            case CarriedOver():
                fresh = self._take_payments([message], conformed(message.known, KNOWN))
                state.waiting -= fresh if message.turns else 0
                state.between_turns += fresh if message.turns == 1 else 0
            case CarriedLabels():
                state.outages, state.delays = message.outages, message.delays
                self._count("overflowed", self._labels.add(conformed(message.rows, PENDING)))
            case Labels():
                latest_ms = max(state.label_ms, state.time.now_ms)
                labels, state.label_ms = pending(message.rows, self._rules.sources, latest_ms)
                self._unsaved += len(labels)
                self._settle(labels)
            case LabelProgress():
                self._take_mark(message)
            case Suspects():
                held = self._labels.take(HELD)
                self._count("released" if message.release else "discarded", len(held))
                if message.release:
                    self._apply(held, screen=False)

    def _take_payments(self, blocks: Sequence[Scored], known: Array | None = None) -> int:
        payments = joined([block.rows for block in blocks])
        codes = np.concatenate([self._basis.adopt_codes(block.features, block.codes) for block in blocks])
        self._rule_sets |= {block.rule_set.id: block.rule_set for block in blocks if block.rule_set}
        if known is None:
            known = np.zeros(len(payments), KNOWN)
            known["failed"] = payments["failed"]
        fresh = self.cache.append(Cached(payments, codes, known))
        self._labels.match(payments["id"])
        self.state.note_payments(payments, fresh)
        self._outcome.counts["repeats", "join"] += len(payments) - fresh
        self._unsaved += len(payments)
        return fresh

    def _take_mark(self, mark: LabelProgress) -> None:
        state = self.state
        state.note_mark(mark, self._rules.window_ms)
        self._settle(None, idle=mark.written_ms - state.busy_ms > _IDLE_MS)
        read_ms = state.watermark.at(state.time.now_ms)
        heard_ms = state.outages.believed_until(read_ms)
        if parts := list(take_turns(self.cache, state, self._rules, heard_ms)):
            self._send(joined([rows for rows, _ in parts]), np.concatenate([codes for _, codes in parts]))

        if state.in_backlog and state.reported_ms != state.time.now_ms:
            state.reported_ms = state.time.now_ms
            nothing = (
                np.zeros(0, EXAMPLE),
                self._basis.names,
                np.zeros((0, len(self._basis.names)), np.uint16),
            )
            self._outcome.sends.append(Send(Stream.EXAMPLES, Examples(*nothing, state.reported_ms)))
        self._expire(mark, read_ms, reports_stopped=heard_ms < read_ms)

    def _expire(self, mark: LabelProgress, read_ms: int, reports_stopped: bool) -> None:
        state, settled_ms = self.state, self.state.time.settled_ms
        self._count("discarded", len(self._labels.take(HELD, settled_ms)))
        # In a backlog one scorer may be ahead of another, so a payment that seems overdue may yet come.
        if (
            mark.written_ms - state.backlog_ms > MINUTE_MS
            and settled_ms - state.began_ms > self._rules.hold_ms
        ):
            self._count("unmatched", len(self._labels.take(EARLY, settled_ms // HOUR_MS * HOUR_MS)))
        self.cache.age(state.time.now_ms, self._rules.window_ms)
        # Payments that still wait for their turn leave only if the reports have stopped for a whole window.
        keep_from = self.cache.stop - (0 if reports_stopped else state.waiting + state.between_turns)
        if self.cache.expire(min(settled_ms, read_ms) - self._rules.window_ms, keep_from):
            state.fit(self.cache.stop - self.cache.start)
            self._unsaved = _SNAPSHOT_ROWS  # the files can go only after a snapshot

    # Labels

    def _settle(self, new: Array | None, idle: bool = False) -> None:
        """Apply these labels and those that have been waiting, as far as each can be."""
        # In a backlog the reports are all there at once. Each counts from its own time, as it would live.
        due_ms = self.state.time.now_ms if self.state.in_backlog else np.iinfo(np.int64).max
        parts = [self._labels.take(PARKED), self._labels.take(SCHEDULED, due_ms)]
        if new is not None:
            new = self._with_payments(new)
            ahead = new["time_ms"] > due_ms
            self._wait(new[ahead], SCHEDULED, new["time_ms"][ahead])
            parts.append(new[~ahead])
        self._apply(joined(parts), self._rules.guard, idle)

    def _with_payments(self, labels: Array) -> Array:
        """The labels whose payments are cached. The others are kept as early."""
        early = self.cache.find(labels["id"]) == ABSENT
        if not early.any():
            return labels
        self._count("early", int(early.sum()))
        since_ms = np.maximum(labels["time_ms"][early], self.state.time.now_ms)
        self._wait(labels[early], EARLY, since_ms + self._rules.hold_ms)
        return labels.compress(~early)

    def _apply(self, labels: Array, screen: bool, idle: bool = False) -> None:
        if not len(labels):
            return
        found = self.cache.find(labels["id"])
        self._count("unmatched", int((found == ABSENT).sum()))  # their payments expired while they waited
        labels, found = labels.compress(found != ABSENT), found[found != ABSENT]
        if not len(labels) or (screen and not self._passes_guard(labels, found, idle)):
            return
        serials, places = np.unique(found, return_inverse=True)
        cached = self.cache.pick(serials)
        turns, rows = self.state.turns_had(self.cache.stop - serials), np.zeros(len(labels), EXAMPLE)
        changed, outcomes = examples.of_labels(
            cached.payments, cached.known, turns, labels, places, self._rules.sample, rows
        )
        self.cache.update(serials, cached.known)
        for outcome, count in zip(OUTCOMES, outcomes.tolist(), strict=True):
            self._count(outcome, count)
        if (reports := rows["now"] == FRAUD).any():
            self.state.delays.note(self.state.time.now_ms - rows["payment"]["time_ms"][reports])
            self.state.outages.hear(self.state.time.now_ms)
        self._send(rows[: len(changed)], cached.codes[changed])

    def _passes_guard(self, labels: Array, serials: Array, idle: bool) -> bool:
        state = self.state
        if len(unseen := ((labels["verdict"] == FRAUD) & (labels["why"] != PARKED)).nonzero()[0]):
            unseen = unseen[serials[unseen].argsort()]
            cached = self.cache.pick(serials[unseen])
            labels["surprise"][unseen] = surprises(cached.payments, cached.known)
        payers, firsts = np.unique(labels["surprise"], return_index=True)
        fate = state.guard.judge(serials[firsts[payers != 0]], state.payments, state.time.now_ms, idle)
        if fate is Fate.PARK:
            self._count("parked", int((labels["why"] != PARKED).sum()))
            self._wait(labels, PARKED, 0)
        elif fate is Fate.HOLD:
            self._count("suspect", len(labels))
            self._wait(labels, HELD, state.time.now_ms + self._rules.window_ms)
        return fate is Fate.APPLY

    def _wait(self, labels: Array, why: int, due_ms: Array | int) -> None:
        self._count("overflowed", self._labels.put(labels, why, due_ms))

    def _count(self, outcome: str, labels: int) -> None:
        if labels:
            self._outcome.counts["labels", outcome] += labels

    # Examples

    def _send(self, rows: Array, codes: Array) -> None:
        for start in range(0, len(rows), BLOCK_ROWS):
            block = rows[start : start + BLOCK_ROWS]
            sampled = codes[start : start + BLOCK_ROWS][block["sampled"] > 0]
            message = Examples(block, self._basis.names, sampled, rule_sets=tuple(self._rule_sets.values()))
            self._outcome.sends.append(Send(Stream.EXAMPLES, message))
            self._rule_sets.clear()

    def carried_over(self) -> Iterator[CarriedOver]:
        """The whole cache, for a warm start: reports on the history will keep coming for a window."""
        turn = self.cache.stop - self.state.waiting
        edges = self.cache.start, turn - self.state.between_turns, turn, self.cache.stop
        for turns, (first, stop) in zip((2, 1, 0), pairwise(edges), strict=True):
            for start in range(first, stop, BLOCK_ROWS):
                rows = self.cache.read(start, min(start + BLOCK_ROWS, stop))
                yield CarriedOver(rows.payments, self._basis.names, rows.codes, rows.known, turns)

    def waiting_labels(self) -> Array:
        return self._labels.rows()

    def status(self) -> dict[str, float]:
        state, now_ms = self.state, self.state.time.now_ms
        read_ms = state.watermark.at(now_ms)
        return {
            "cached_payments": self.cache.stop - self.cache.start,
            "waiting_payments": state.waiting,
            "suspect_labels": self._labels.count(HELD),
            "reports_stopped": state.outages.believed_until(read_ms) < read_ms,
            "label_lag_seconds": (now_ms - max(read_ms, state.began_ms or now_ms)) / 1000,
            "payment_time_seconds": now_ms / 1000,
        }

    # Recovery

    def checkpoint(self) -> bytes:
        return wire.encode(self.state)

    def committed(self) -> None:
        # Kafka commits before the disk: after a crash, a cache that lags can catch up, but one that leads
        # cannot.
        self._is_committed = True
        if self._unsaved >= _SNAPSHOT_ROWS:
            self._snapshot()

    def _snapshot(self) -> None:
        with self._folder.guarded():
            self._folder.write(
                JoinSnapshot(self._offset, self.state, self.cache.state(), self._labels.rows())
            )
            self.cache.settle(self._folder.snapshot_path, self._folder.casebook_path)
        self._unsaved = 0

    def redo_from(self, checkpoint: bytes) -> int:
        return self._offset

    def redo(self, messages: Sequence[Entry], offsets: Sequence[int]) -> None:
        self.step(messages, Turn(0, offsets[-1] + 1))
        self.committed()

    def resume(self, checkpoint: bytes) -> None:
        """The checkpoint is exact, while a rebuild may have begun after the ledger's start had expired."""
        rebuilt, self.state = self.state, wire.decode(checkpoint, JoinCheckpoint)
        self.state.fit(self.cache.stop - self.cache.start)
        self.state.time = self.state.time if self.state.time.now_ms else rebuilt.time  # format 1 had none

    def close(self) -> None:
        if self._is_committed and self._unsaved:
            with suppress(DamagedCache, PehraError):  # the ledger has all that this would have saved
                self._snapshot()
