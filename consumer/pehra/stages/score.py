"""SCORE: features, a score and an action for each payment of one partition's payers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field, structs

from pehra.arrays import conformed, shards
from pehra.compiled import Array
from pehra.decisions.blocking import Allowance
from pehra.decisions.budget import BUDGET
from pehra.decisions.policy import Policy, obey_lists
from pehra.decisions.reasons import explain, top_reasons
from pehra.features.catalogue import PAYEE_REPUTATION, Seen
from pehra.features.local_time import local_hours, local_ms
from pehra.features.payee import PAYEE_VIEW
from pehra.features.scales import MISSING
from pehra.messages import wire
from pehra.messages.events import TIMES, Payments
from pehra.messages.internal import ACTIONS, ALLOW, REVIEW, SCORED, Scored
from pehra.messages.outgoing import Reason, Scores
from pehra.messages.stream_time import StreamTime
from pehra.settings import Settings
from pehra.stages.fold import BLOCK_ROWS, Count, Outcome, Send, Stage, Stream, Turn
from pehra.stages.memory import Memory, Remembered
from pehra.stages.paging import Round
from pehra.stages.serving_state import ServingState

_COPIED = ("id", "payer", "payee", "device", "amount_paise", "failed", *(name for name, _ in TIMES))
_MAX_MARGIN = 30.0  # beyond it, a score would round to exactly 1


class Thresholds(Struct, frozen=True, tag="thresholds"):
    budget: Array


Saved = Remembered | Thresholds


class ScoreCheckpoint(Struct, frozen=True):
    allowance: Allowance
    round: Round
    """Of the payers' profiles."""
    time: StreamTime = field(default_factory=StreamTime)
    other_rounds: dict[str, Round] = {}


class Score(Stage[Payments]):
    def __init__(
        self,
        settings: Settings,
        serving_state: ServingState,
        partition: int = 0,
        partitions: int = 1,
        offset: int = 0,
    ) -> None:
        self.memory = Memory(settings, "payer", partition, offset)
        self.policy = Policy(settings, partitions)
        self.time = StreamTime()
        self._settings, self._serving_state, self._basis = settings, serving_state, serving_state.basis
        self._partition, self._partitions = partition, partitions

    def step(self, messages: Sequence[Payments], turn: Turn) -> Outcome:
        outcome = Outcome()
        if not messages:
            return outcome
        payments, seen = self._observe(Payments.join(messages), outcome.counts)
        values, codes = self._basis.measure(seen)
        margins = self._basis.margins(self._serving_state.weights, codes).clip(-_MAX_MARGIN, _MAX_MARGIN)
        rows = self._rows(payments.rows, margins, values, turn)
        reasons = self._decide(rows, margins, values, codes, outcome.counts)

        scores = 1 / (1 + np.exp(-margins))
        block = Scores(
            payments.ids, rows, scores, payments.rows["arrived_ms"], reasons, self._serving_state.version
        )
        outcome.sends.append(Send(Stream.SCORES, block))
        for partition, which in shards(rows["id"][:, 0], self._partitions, BLOCK_ROWS):
            scored = Scored(rows.take(which), self._basis.names, codes.take(which, axis=0))
            outcome.sends.append(Send(Stream.LEDGER, scored, partition))
        return outcome

    def _observe(self, payments: Payments, counts: Counter[Count]) -> tuple[Payments, Seen]:
        """Add the payments to their profiles, and leave out those that were sent before."""
        payments = self.memory.admit(payments, counts)
        payments = structs.replace(payments, recalled=payments.recalled | self.memory.observe(payments))
        if (repeats := payments.rows["repeat"]).any():
            counts["repeats", "score"] += int(repeats.sum())
            payments = payments.take((~repeats).nonzero()[0])
        rows = payments.rows
        return payments, Seen(
            payment=rows,
            rupees=rows["amount_paise"] / 100,
            hour=local_hours(rows["time_ms"], self._settings.timezone),
            payer=payments.recalled["payer"],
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
        eighths = 8 * np.log2(values[self._basis.names.index("amount_over_usual")])
        rows["surprise"] = np.where(np.isnan(eighths), 0, eighths.round().clip(-127, 127))
        arrived_ms = payments["arrived_ms"]
        rows["late"] |= (arrived_ms > 0) & (arrived_ms < turn.now_ms - self._settings.decisions.late_after_ms)
        return rows

    def _decide(
        self, rows: Array, margins: Array, values: Array, codes: Array, counts: Counter[Count]
    ) -> dict[int, list[Reason]]:
        clock_ms = local_ms(self.time.follow(rows), self._settings.timezone)
        listed = self._serving_state.lists.find(rows)
        if self._serving_state.warm:
            alerts, rows["ordinary"] = self.policy.alerts(margins, clock_ms)
            rows["action"][alerts] = REVIEW
            if self._settings.blocking.enabled:
                over = np.setdiff1d((margins > self.policy.block_margin).nonzero()[0], list(listed))
                for why, count in self._block(rows, over, values, codes, clock_ms).items():
                    counts["blocks_spared", why] += count
        obey_lists(rows, listed, self._settings.blocking.enabled and self._serving_state.blocking)

        for action, count in zip(ACTIONS, np.bincount(rows["action"], minlength=3).tolist(), strict=True):
            counts["scores", action] += count
        reasons = self._reasons((rows["action"] != ALLOW).nonzero()[0], values, codes)
        for i, (name, role) in listed.items():
            reasons[i] = [Reason(f"{name}_list", f"{role} is on the {name} list", None), *reasons.get(i, ())]
        return reasons

    def _block(self, rows: Array, over: Array, values: Array, codes: Array, clock_ms: Array) -> Counter[str]:
        """Block the payments over the threshold, or review those that are spared. Counts the spared."""
        rows["action"][over] = REVIEW
        if not self._serving_state.blocking:
            return Counter(switched_off=len(over))
        wanted = self._worth_blocking(over, values, codes)
        return self.policy.block(rows, wanted, clock_ms) + Counter(one_report=len(over) - len(wanted))

    def _worth_blocking(self, over: Array, values: Array, codes: Array) -> Array:
        """These positions over the block threshold, but for those put there by a lone report on the payee."""
        if not len(over):
            return over
        lone = values[self._basis.names.index("payee_streak"), over] == 1
        without = codes[over]
        without[:, [name in PAYEE_REPUTATION for name in self._basis.names]] = MISSING
        still_over = self._basis.margins(self._serving_state.weights, without) > self.policy.block_margin
        worth: Array = over[~lone | still_over]
        return worth

    def _reasons(self, flagged: Array, values: Array, codes: Array) -> dict[int, list[Reason]]:
        if not len(flagged):
            return {}
        _, shares = explain(
            self._basis, self._serving_state.weights, self._serving_state.exposure, codes[flagged]
        )
        return {
            i: top_reasons(self._basis, own, values[:, i], codes[i])
            for i, own in zip(flagged.tolist(), shares, strict=True)
        }

    def status(self) -> dict[str, float]:
        return {
            "profiles": len(self.memory),
            "review_threshold": 1 / (1 + np.exp(-self.policy.review_margin)),
            "alert_budget": float(self.policy.budget["share"][0]),
        }

    # Recovery

    def save(self, turn: Turn) -> list[Send]:
        if not (pages := self.memory.save(turn, self.time.settled_ms)):
            return []
        thresholds = Thresholds(self.policy.budget.copy())
        return [*pages, Send(Stream.PROFILES, thresholds, self._partition, "thresholds")]

    def checkpoint(self) -> bytes:
        rounds = self.memory.rounds()
        return wire.encode(ScoreCheckpoint(self.policy.allowance, rounds.pop("payer"), self.time, rounds))

    def load(self, saved: Saved) -> None:
        if isinstance(saved, Thresholds):
            self.policy.budget = conformed(saved.budget, BUDGET)
        else:
            self.memory.load(saved)

    def redo_from(self, checkpoint: bytes) -> int | None:
        saved: ScoreCheckpoint = wire.decode(checkpoint, ScoreCheckpoint)
        return self.memory.redo_from({"payer": saved.round, **saved.other_rounds})

    def redo(self, messages: Sequence[Payments], offsets: Sequence[int]) -> None:
        self.memory.redo(messages, offsets)

    def resume(self, checkpoint: bytes) -> None:
        saved: ScoreCheckpoint = wire.decode(checkpoint, ScoreCheckpoint)
        self.time, self.policy.allowance = saved.time, saved.allowance
