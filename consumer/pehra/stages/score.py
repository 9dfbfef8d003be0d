"""SCORE: features, a score and an action for each payment of one partition's payers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field, structs

from pehra.compiled import Array, kernel
from pehra.decisions.blocking import Allowance, let_through
from pehra.decisions.policy import Policy
from pehra.decisions.serving import ScoredBatch
from pehra.features.catalogue import BUILT_IN
from pehra.features.crowd import Crowd
from pehra.features.local_time import local_ms
from pehra.features.measure import measure
from pehra.features.report_history import pack_ratio
from pehra.messages import wire
from pehra.messages.events import FAILED, LABEL, WENT_THROUGH, Payments
from pehra.messages.internal import SCORED, Scored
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

_MAX_MARGIN = 30.0  # beyond it, a score would round to exactly 1
_AMOUNT_OVER_USUAL = [feature.name for feature in BUILT_IN].index("amount_over_usual")


class Thresholds(Struct, frozen=True, tag="thresholds"):
    """The alert budget's history, which is too large for every checkpoint."""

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


def _new_outcomes(repeats: Array) -> Array:
    """A gateway sends a payment again when it fails or goes through, which the learner must know."""
    settled = repeats[repeats["failed"] | repeats["went_through"]]
    labels = np.zeros(len(settled), LABEL)
    labels["id"], labels["arrived_ms"] = settled["id"], settled["arrived_ms"]
    labels["verdict"] = np.where(settled["failed"], FAILED, WENT_THROUGH)
    return labels


@kernel
def _fill(
    rows: Array, payments: Array, margins: Array, opinions: Array, values: Array, model: int, warm: bool
) -> None:
    """Write all of each SCORED row but its decision. It also clips `margins`."""
    for i, row in enumerate(rows):
        payment = payments[i]
        row.id[0], row.id[1], row.amount_paise = payment.id[0], payment.id[1], payment.amount_paise
        row.payer, row.payee, row.device = payment.payer, payment.payee, payment.device
        row.time_ms, row.stated_ms, row.clock_ms = payment.time_ms, payment.stated_ms, payment.clock_ms
        row.clock_in_doubt, row.backlog, row.failed = payment.clock_in_doubt, payment.backlog, payment.failed
        row.margin = margins[i] = min(max(margins[i], -_MAX_MARGIN), _MAX_MARGIN)
        row.weight, row.model, row.warm = 1, model, warm
        for member in range(len(row.opinions)):
            row.opinions[member] = pack_opinions(opinions[i, member])
        row.surprise = pack_ratio(values[i, _AMOUNT_OVER_USUAL])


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
            fresh, repeats = self._observe(payments, outcome.counts)
            outcome.sends += self._score(fresh, turn, outcome.counts)
            if len(repeats):
                outcome.sends += to_ledger(_new_outcomes(repeats), self._partitions)
        return outcome

    def _score(self, payments: Payments, turn: Turn, counts: Counter[Count]) -> list[Send]:
        serving, zone = self._serving_state, self._settings.timezone
        values = measure(self._basis.features, payments, self.crowd, serving.reputation, zone)
        codes = self._basis.encoder.encode(values)
        margins, opinions = serving.committee.consult(codes)
        rows = np.zeros(len(payments), SCORED)
        _fill(rows, payments.rows, margins, opinions, values, serving.version, serving.warm)

        scores, clock_ms = score_of(margins), local_ms(self.time.follow(rows), zone)
        batch = ScoredBatch(payments, values.T, codes, margins, scores, clock_ms, turn.now_ms)
        reasons = self.policy.decide(rows, batch, counts)

        rule_set = serving.rules.set if serving.rules and np.count_nonzero(rows["rule_set"]) else None
        arrived_ms = payments.rows["arrived_ms"]
        block = Scores(payments.ids, rows, scores, arrived_ms, reasons, serving.version, rule_set, values.T)
        return [Send(Stream.SCORES, block), Send(Stream.LEDGER, self._for_ledger(block, codes), BY_KEY)]

    def _for_ledger(self, block: Scores, codes: Array) -> Scored:
        remarks, rows = attach_remarks(block), block.rows
        if self._settings.kafka.shadow:
            let_through(rows := rows.copy())
        return Scored(rows, self._basis.names, codes, rule_set=block.rule_set, remarks=remarks)

    def _observe(self, payments: Payments, counts: Counter[Count]) -> tuple[Payments, Array]:
        """Add the payments to their profiles. Returns those to score, and the rows that were sent before."""
        if count := np.count_nonzero(replayed := self.memory.replayed(payments)):
            counts["repeats", "warm_start"] += int(count)
            payments = payments.take((~replayed).nonzero()[0])
        payments = structs.replace(payments, recalled=payments.recalled | self.memory.observe(payments))
        if len(repeats := payments.rows.take(payments.rows["repeat"].nonzero()[0])):
            counts["repeats", "score"] += len(repeats)
            payments = payments.take((~payments.rows["repeat"]).nonzero()[0])
        return payments, repeats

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
