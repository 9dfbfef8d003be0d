"""The JOIN stage: one ledger partition's payments, labels and progress marks in; examples out.

A *mark* is a `LabelProgress` message: it says how far the labels have been read.

A payment's arrival makes no example. Only a block of labels or a mark does, and those have their places in
the ledger. So the output depends on the ledger alone, not on its batching or on when it was rebuilt.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from pehra.arrays import conformed, joined
from pehra.compiled import Array
from pehra.errors import DamagedCache, PehraError
from pehra.labels.rule import KNOWN
from pehra.labels.waiting import HELD, PENDING, WaitingLabels
from pehra.messages import wire
from pehra.messages.events import Labels
from pehra.messages.internal import (
    HALF_MATURE,
    IMMATURE,
    MATURE,
    CarriedOver,
    LabelProgress,
    Scored,
    Suspects,
)
from pehra.model.basis import Basis
from pehra.settings import Settings
from pehra.stages.fold import BLOCK_ROWS, Outcome, Stage, Turn
from pehra.stages.join_output import JoinOutput
from pehra.stages.label_matcher import LabelMatcher
from pehra.stages.maturing import mature
from pehra.storage.cache import BUFFER_ROWS, SEGMENTS_A_WINDOW, Cache
from pehra.storage.folder import CacheFolder
from pehra.storage.join_state import CarriedLabels, JoinCheckpoint, JoinSnapshot
from pehra.storage.pages import Cached
from pehra.units import MINUTE_MS, SECOND_MS

Entry = Scored | CarriedOver | CarriedLabels | Labels | LabelProgress | Suspects

_IDLE_MS = 10 * SECOND_MS
"""After this long with no payment, the guard stops waiting for payments to explain the parked reports."""

_SNAPSHOT_ROWS, _MESSAGE_COST_ROWS = 250_000, 50
"""A snapshot is taken once a redo would have this many rows to go over. Each message counts as 50 more.

Marks are messages, so snapshots are taken even with no traffic. Only then are expired segments deleted.
"""


class Join(Stage[Entry]):
    _buffer_rows = BUFFER_ROWS

    def __init__(self, settings: Settings, basis: Basis, folder: CacheFolder, start: int = 0) -> None:
        """`start` is the ledger offset at which an empty cache begins."""
        self._settings, self._basis, self._folder = settings.labels, basis, folder
        with folder.guarded():
            snapshot: JoinSnapshot = folder.read(JoinSnapshot) or JoinSnapshot(start)
            self.cache = Cache(folder.path, basis, snapshot.cache, self._buffer_rows)
        self.state, self._offset = snapshot.state, snapshot.offset
        self._waiting = WaitingLabels(snapshot.labels)
        self._unsaved_rows, self._is_committed = 0, True

    def step(self, messages: Sequence[Entry], turn: Turn) -> Outcome:
        # No commit follows an idle step, so it must not keep `close` from saving the cache.
        self._is_committed &= not messages and turn.offset == self._offset
        output = JoinOutput(self._basis.names, self.state)
        labels = LabelMatcher(self._settings, self.cache, self._waiting, self.state)
        with self._folder.guarded():
            for kind, grouped in groupby(messages, type):
                run: list[Any] = list(grouped)
                if kind is Scored:
                    self._take_payments(run, output)
                else:
                    for message in run:
                        self._take(message, labels, output)
        self._offset = turn.offset
        self._unsaved_rows += _MESSAGE_COST_ROWS * len(messages)
        return output.finish()

    def _take(self, message: Entry, labels: LabelMatcher, output: JoinOutput) -> None:
        state = self.state
        match message:
            case LabelProgress():
                self._take_mark(message, labels, output)
            case Labels():
                output.add_labels(labels.take(message.rows))
                self._unsaved_rows += len(message.rows)
            case Suspects():
                output.add_labels(labels.end_hold(message.release))
            case CarriedOver():
                self._take_carried_over(message, output)
            case CarriedLabels():
                state.outages, state.delays = message.outages, message.delays
                output.add_labels(labels.adopt(conformed(message.rows, PENDING)))

    def _take_carried_over(self, block: CarriedOver, output: JoinOutput) -> None:
        """What was learnt before the warm start or the resize must not mature again."""
        known = conformed(block.known, KNOWN)
        fresh = self._take_payments([block], output, known)
        self.state.immature -= fresh if block.maturity != IMMATURE else 0
        self.state.half_mature += fresh if block.maturity == HALF_MATURE else 0
        self.state.note_earlier_labels(known["label_ms"])

    def _take_payments(self, blocks: Sequence[Scored], output: JoinOutput, known: Array | None = None) -> int:
        """Returns how many of them were not in the cache yet."""
        payments = joined([block.rows for block in blocks])
        codes = np.concatenate([self._basis.adopt_codes(block.features, block.codes) for block in blocks])
        self.state.rule_sets |= {block.rule_set.id: block.rule_set for block in blocks if block.rule_set}
        if known is None:
            known = np.zeros(len(payments), KNOWN)
            known["failed"] = payments["failed"]
        fresh = self.cache.append(Cached(payments, codes, known))
        self._waiting.match(payments["id"])
        self.state.note_payments(payments, fresh)
        output.count_repeats(len(payments) - fresh)
        self._unsaved_rows += len(payments)
        return fresh

    def _take_mark(self, mark: LabelProgress, labels: LabelMatcher, output: JoinOutput) -> None:
        state = self.state
        state.note_mark(mark, self._settings.window_ms)
        output.add_labels(labels.match(idle=mark.written_ms - state.idle_since_ms > _IDLE_MS))
        read_ms = state.watermark.at(state.time.now_ms)
        alive_until_ms = state.outages.alive_until(read_ms)
        for changes in mature(self.cache, state, self._settings, alive_until_ms):
            output.add(changes)
        if state.in_backlog:
            state.progress_ms = state.time.now_ms
        # In a backlog one scorer may be ahead of another, so a payment that seems overdue may yet come.
        output.add_labels(labels.expire(payments_may_lag=mark.written_ms - state.backlog_ms <= MINUTE_MS))
        self._expire_payments(read_ms, reports_stopped=alive_until_ms < read_ms)

    def _expire_payments(self, read_ms: int, reports_stopped: bool) -> None:
        state, window_ms = self.state, self._settings.window_ms
        self.cache.age(state.time.now_ms, window_ms)
        # Payments that are not mature yet leave only if the reports have stopped for a whole window.
        keep_from = self.cache.stop - (0 if reports_stopped else state.immature + state.half_mature)
        if self.cache.expire(min(state.time.settled_ms, read_ms) - window_ms, state.time.now_ms, keep_from):
            state.forget_expired(self.cache.stop - self.cache.start)
            self._unsaved_rows += _SNAPSHOT_ROWS // SEGMENTS_A_WINDOW  # so that expired files do not pile up

    def carried_over(self) -> Iterator[CarriedOver]:
        """The whole cache, for a warm start or a resize, since reports on it keep coming for a window."""
        first_immature = self.cache.stop - self.state.immature
        edges = self.cache.start, first_immature - self.state.half_mature, first_immature, self.cache.stop
        for maturity, (first, stop) in zip((MATURE, HALF_MATURE, IMMATURE), pairwise(edges), strict=True):
            for start in range(first, stop, BLOCK_ROWS):
                with self._folder.guarded():
                    rows = self.cache.read(start, min(start + BLOCK_ROWS, stop))
                yield CarriedOver(rows.payments, self._basis.names, rows.codes, rows.known, maturity)

    def waiting_labels(self) -> Array:
        return self._waiting.rows()

    def status(self) -> dict[str, float]:
        state, now_ms = self.state, self.state.time.now_ms
        read_ms = state.watermark.at(now_ms)
        return {
            "cached_payments": self.cache.stop - self.cache.start,
            "waiting_payments": state.immature,
            "suspect_labels": self._waiting.count(HELD),
            "reports_stopped": state.outages.alive_until(read_ms) < read_ms,
            "label_lag_seconds": (now_ms - max(read_ms, state.began_ms or now_ms)) / 1000,
            "payment_time_seconds": now_ms / 1000,
        }

    # Recovery

    def checkpoint(self) -> bytes:
        return wire.encode(self.state)

    def committed(self) -> None:
        # Kafka commits before the disk: a cache that lags after a crash can catch up, one that leads cannot.
        self._is_committed = True
        if self._unsaved_rows >= _SNAPSHOT_ROWS:
            self._snapshot()

    def _snapshot(self) -> None:
        with self._folder.guarded():
            self._folder.write(
                JoinSnapshot(self._offset, self.state, self.cache.flush(), self._waiting.rows())
            )
            self.cache.tidy(self._folder.snapshot_path, self._folder.casebook_path)
        self._unsaved_rows = 0

    def redo_from(self, checkpoint: bytes) -> int:
        return self._offset

    def redo(self, messages: Sequence[Entry], offsets: Sequence[int]) -> None:
        self.step(messages, Turn(0, offsets[-1] + 1))
        self.committed()

    def resume(self, checkpoint: bytes) -> None:
        """The checkpoint replaces the rebuilt state, which lacks any of the ledger that has expired."""
        rebuilt, self.state = self.state, wire.decode(checkpoint, JoinCheckpoint)
        self.state.forget_expired(self.cache.stop - self.cache.start)
        self.state.time = self.state.time if self.state.time.now_ms else rebuilt.time  # format 1 had none

    def close(self) -> None:
        if self._is_committed and self._unsaved_rows:
            with suppress(DamagedCache, PehraError):  # the ledger has all that this would have saved
                self._snapshot()


class ReplayJoin(Join):
    """JOIN for a run that is never resumed. With no snapshots, only what overflows memory is written."""

    _buffer_rows = 2**19  # 140 MB with the default features

    def _snapshot(self) -> None:
        with self._folder.guarded():
            self.cache.tidy(sync=False)
        self._unsaved_rows = 0
