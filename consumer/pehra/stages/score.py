"""SCORE: features, a score and an action for each payment of one partition's payers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field, structs

from pehra.compiled import Array
from pehra.decisions.blocking import Allowance
from pehra.decisions.policy import Policy
from pehra.decisions.serving import Batch
from pehra.features.catalogue import Seen
from pehra.features.crowd import Crowd
from pehra.features.local_time import local_hours, local_ms
from pehra.features.payee import PAYEE_VIEW
from pehra.features.payer import minutes_known
from pehra.messages import wire
from pehra.messages.events import FAILED, LABEL, TIMES, WENT_THROUGH, Payments
from pehra.messages.internal import BLOCK, REVIEW, SCORED, Scored
from pehra.messages.outgoing import Scores, score_of
from pehra.messages.remarks import attach_remarks
from pehra.messages.stream_time import StreamTime
from pehra.model.committee import pack_opinions
from pehra.settings import Settings
from pehra.stages.dealing import to_ledger
from pehra.stages.fold import BY_KEY, Count, Outcome, Send, Stage, Stream, Turn
from pehra.stages.memory import HopMessage, Memory, MemoryCheckpoint, Remembered
from pehra.stages.paging import Round
from pehra.stages.serving_state import ServingState

_COPIED = ("id", "payer", "payee", "device", "amount_paise", "failed", *(name for name, _ in TIMES))
_MAX_MARGIN = 30.0  # beyond it, a score would round to exactly 1


class Thresholds(Struct, frozen=True, tag="thresholds"):
    budget: Array
    crowd: Crowd | None = None
    """For a partition that has no checkpoint yet, after a warm start or a resize."""


Saved = Remembered | Thresholds


class ScoreCheckpoint(Struct, frozen=True):
    allowance: Allowance
    round: Round | None = None
    """What format 1 had in place of `memory`."""
    time: StreamTime = field(default_factory=StreamTime)
    memory: MemoryCheckpoint | None = None
    crowd: Crowd = field(default_factory=Crowd)


def let_through(rows: Array) -> None:
    """For SCORED rows whose blocks stopped nothing: each could be reported, so each is learnt from."""
    rows["action"][rows["action"] == BLOCK] = REVIEW
    rows["weight"] = 1


def _new_outcomes(repeats: Array) -> Array:
    """A gateway sends a payment again when it fails or goes through, which the learner must know."""
    settled = repeats[repeats["failed"] | repeats["went_through"]]
    labels = np.zeros(len(settled), LABEL)
    labels["id"], labels["arrived_ms"] = settled["id"], settled["arrived_ms"]
    labels["verdict"] = np.where(settled["failed"], FAILED, WENT_THROUGH)
    return labels


class Score(Stage[HopMessage]):
    def __init__(
        self,
        settings: Settings,
        serving_state: ServingState,
        partition: int = 0,
        partitions: int = 1,
        offset: int = 0,
    ) -> None:
        self.memory = Memory(settings, "payer", partition, offset)
        self.policy = Policy(settings, serving_state, partition, partitions)
        self.time, self.crowd = StreamTime(), Crowd()
        self._settings, self._serving_state, self._basis = settings, serving_state, serving_state.basis
        self._partition, self._partitions = partition, partitions

    def step(self, messages: Sequence[HopMessage], turn: Turn) -> Outcome:
        outcome = Outcome()
        for payments in self.memory.receive(messages):
            self._score(payments, turn, outcome)
        return outcome

    def _score(self, payments: Payments, turn: Turn, outcome: Outcome) -> None:
        serving = self._serving_state
        payments, repeats = self._observe(payments, outcome.counts)
        seen = self._seen(payments)
        values, codes = self._basis.measure(seen)
        margins, opinions = serving.committee.consult(codes)
        margins = margins.clip(-_MAX_MARGIN, _MAX_MARGIN)
        scores, rows = score_of(margins), self._rows(payments.rows, margins, values, turn)
        rows["opinions"] = pack_opinions(opinions)
        clock_ms = local_ms(self.time.follow(rows), self._settings.timezone)
        reasons = self.policy.decide(
            rows, Batch(payments, values, codes, margins, scores, clock_ms), outcome.counts
        )

        rule_set = serving.rules.set if serving.rules and rows["rule_set"].any() else None
        block = Scores(
            payments.ids,
            rows,
            scores,
            payments.rows["arrived_ms"],
            reasons,
            serving.version,
            rule_set,
            values,
        )
        outcome.sends += [
            Send(Stream.SCORES, block),
            Send(Stream.LEDGER, self._for_ledger(block, codes), BY_KEY),
        ]
        if len(repeats):
            outcome.sends += to_ledger(_new_outcomes(repeats), self._partitions)

    def _for_ledger(self, block: Scores, codes: Array) -> Scored:
        remarks, rows = attach_remarks(block), block.rows
        if self._settings.kafka.shadow:
            let_through(rows := rows.copy())
        return Scored(rows, self._basis.names, codes, rule_set=block.rule_set, remarks=remarks)

    def _observe(self, payments: Payments, counts: Counter[Count]) -> tuple[Payments, Array]:
        """Add the payments to their profiles. Returns those to score, and the rows that were sent before."""
        if (replayed := self.memory.replayed(payments)).any():
            counts["repeats", "warm_start"] += int(replayed.sum())
            payments = payments.take((~replayed).nonzero()[0])
        payments = structs.replace(payments, recalled=payments.recalled | self.memory.observe(payments))
        if len(repeats := payments.rows.compress(payments.rows["repeat"])):
            counts["repeats", "score"] += len(repeats)
            payments = payments.take((~payments.rows["repeat"]).nonzero()[0])
        return payments, repeats

    def _seen(self, payments: Payments) -> Seen:
        rows = payments.rows
        known = minutes_known(payments.recalled["payer"], rows)
        return Seen(
            payment=rows,
            rupees=rows["amount_paise"] / 100,
            hour=local_hours(rows["time_ms"], self._settings.timezone),
            payer=payments.recalled["payer"],
            minutes_known=known,
            crowd=self.crowd.observe(rows, known),
            payee=payments.recall("payee", PAYEE_VIEW),
            standings=self._serving_state.reputation.standings(rows),
            signals=payments.signals,
            recalled=payments.recalled,
        )

    def _rows(self, payments: Array, margins: Array, values: Array, turn: Turn) -> Array:
        rows = np.zeros(len(payments), SCORED)
        for name in _COPIED:
            rows[name] = payments[name]
        rows["margin"], rows["weight"], rows["warm"] = margins, 1, self._serving_state.warm
        rows["model"] = self._serving_state.version
        eighths = 8 * np.log2(values[self._basis.names.index("amount_over_usual")])
        rows["surprise"] = np.where(np.isnan(eighths), 0, eighths.round().clip(-127, 127))
        arrived_ms = payments["arrived_ms"]
        rows["late"] |= (arrived_ms > 0) & (arrived_ms < turn.now_ms - self._settings.decisions.late_after_ms)
        return rows

    def status(self) -> dict[str, float]:
        return {**self.memory.status(), **self.policy.status()}

    # Recovery

    def save(self, turn: Turn) -> list[Send]:
        if sends := self.memory.save(turn, self.time.settled_ms):
            thresholds = Thresholds(self.policy.budget.history.copy())
            sends.append(Send(Stream.PROFILES, thresholds, self._partition, "thresholds"))
        if outlook := self.policy.budget.post(turn.now_ms):
            sends.append(Send(Stream.OUTLOOKS, outlook, key=str(self._partition)))
        return sends

    def checkpoint(self) -> bytes:
        return wire.encode(
            ScoreCheckpoint(
                self.policy.blocker.allowance, None, self.time, self.memory.checkpoint(), self.crowd
            )
        )

    def load(self, saved: Saved) -> None:
        if isinstance(saved, Thresholds):
            self.policy.budget.load(saved.budget)
            self.crowd = saved.crowd or self.crowd
        else:
            self.memory.load(saved)

    def redo_from(self, checkpoint: bytes) -> int | None:
        saved: ScoreCheckpoint = wire.decode(checkpoint, ScoreCheckpoint)
        return self.memory.redo_from(saved.memory or MemoryCheckpoint({"payer": saved.round or Round()}))

    def redo(self, messages: Sequence[HopMessage], offsets: Sequence[int]) -> None:
        self.memory.redo(messages, offsets)

    def resume(self, checkpoint: bytes) -> None:
        saved: ScoreCheckpoint = wire.decode(checkpoint, ScoreCheckpoint)
        self.time, self.policy.blocker.allowance = saved.time, saved.allowance
        self.crowd = saved.crowd
