"""Gangs: their victims and mules, and when they change their ways."""

from collections import deque
from collections.abc import Set
from typing import Literal, NamedTuple

import numpy as np

from pehra_sim.chance import Array, Rng, hashed
from pehra_sim.clock import DAY_MS, MINUTE_MS, Span, midnight_ms
from pehra_sim.payments import CHANNELS, PAYMENT, in_runs, set_amounts
from pehra_sim.population import Payees, Population
from pehra_sim.scenario import Scenario, Tactic

_OFF_HOURS_SHARE = 0.06
_PASSED_ON_AFTER_MS = 15 * MINUTE_MS
_COMMISSION = 0.05
_NEXT_ACCOUNTS_POOL = 1000
_GOOD_PAYMENTS_PER_FRAUD = 0.5
"""How many good payments go to mules."""
_REMEMBERED_PAYMENTS = 100
_FEWEST_STOPS_NOTICED = 5

Cause = Literal["blocked", "schedule"]


class Move(NamedTuple):
    time_ms: int
    cause: Cause
    description: str


class Gang:
    def __init__(self, number: int, scenario: Scenario, population: Population) -> None:
        self.number = number
        self._attack = attack = scenario.attacks[number]
        self._people = population
        self._fraud_rate = scenario.fraud_rate * attack.weight / sum(a.weight for a in scenario.attacks)
        self._frauds_per_day = self._fraud_rate * scenario.payments_per_day
        self._moves = 0
        self._moved_ms = midnight_ms(scenario.start)
        self._begins_ms = self._moved_ms + round(attack.from_day * DAY_MS)
        move_days = sorted(scenario.move_days) if len(attack.tactics) > 1 else []
        self._schedule_ms = [self._moved_ms + round(day * DAY_MS) for day in move_days]
        self._recent: deque[int] = deque(maxlen=_REMEMBERED_PAYMENTS)

    @property
    def _tactic(self) -> Tactic:
        return self._attack.tactics[self._moves % len(self._attack.tactics)]

    @property
    def _victims_per_day(self) -> float:
        return self._frauds_per_day / self._tactic.payments_per_victim

    def remember(self, payments: Array) -> None:
        """Note which of these numbered payments are the gang's, to see later whether they got through."""
        self._recent.extend(payments["serial"][payments["gang"] == self.number].tolist())

    def reconsider(self, now_ms: int, stopped: Set[int]) -> Move | None:
        """Take up the next tactic, with new mules, if there is cause."""
        cause = self._cause_to_move(now_ms, stopped)
        if cause is None:
            return None
        old = self._tactic
        self._moves += 1
        self._moved_ms = now_ms
        self._recent.clear()
        new = self._tactic
        change = "to new mules" if new == old else f"from {old.description} to {new.description}"
        return Move(now_ms, cause, f"The {self._attack.name} moved {change}")

    def payments(self, rng: Rng, span: Span) -> Array:
        """The frauds that begin in the span, and what follows from them, which may fall after it."""
        tactic = self._tactic
        count = rng.poisson(self._victims_per_day * _share_of_day(tactic, span.hour_of_day) * span.hours)
        if not count or span.start_ms < self._begins_ms:
            return np.empty(0, PAYMENT)
        rows = self._people.start_payments(rng, span, self._people.anyone(rng, count), tactic.new_device)
        rows["gang"], rows["to_merchant"] = self.number, tactic.kind == "p2m"
        rows["channel"] = rng.choice([CHANNELS.index(name) for name in tactic.channels], count)
        rows["payee"] = self._mules(rng, rows)
        rows = in_runs(rng, rows, tactic.payments_per_victim, tactic.gap_minutes)
        set_amounts(rng, rows, rng.lognormal(np.log(tactic.median_rupees), tactic.spread, len(rows)))
        return np.concatenate([rows, self._passed_on(rng, span, rows)]) if tactic.passes_on else rows

    def mingle(self, rng: Rng, good: Array) -> None:
        """Send a few of the good payments to mules, who have ordinary lives too."""
        alike = np.flatnonzero(good["to_merchant"] == (self._tactic.kind == "p2m"))
        count = rng.binomial(len(good), self._fraud_rate * _GOOD_PAYMENTS_PER_FRAUD)
        if count and len(alike):
            chosen = rng.choice(alike, count)
            chosen = chosen[good["time_ms"][chosen] >= self._begins_ms]
            good["payee"][chosen] = self._mules(rng, good[chosen])

    def _cause_to_move(self, now_ms: int, stopped: Set[int]) -> Cause | None:
        stops = sum(serial in stopped for serial in self._recent)
        hurt = stops >= max(_FEWEST_STOPS_NOTICED, self._attack.flees_at * len(self._recent))
        if hurt and now_ms - self._moved_ms >= self._attack.stays_days * DAY_MS:
            return "blocked"
        moves_due = sum(time_ms <= now_ms for time_ms in self._schedule_ms)
        return "schedule" if self._moves < moves_due else None

    def _mules(self, rng: Rng, rows: Array) -> Array:
        """Accounts that are used for a while and dropped: newly opened, or rented from payers."""
        tactic = self._tactic
        in_use = max(1, round(self._victims_per_day * tactic.mule_days / tactic.victims_per_mule))
        pool = int(hashed(self.number, self._moves)[0])
        mules = Payees(pool, in_use, round(tactic.mule_days * DAY_MS), tactic.aged)
        return self._people.passing_payees(rng, rows, mules)

    def _passed_on(self, rng: Rng, span: Span, frauds: Array) -> Array:
        """The mules' own payments to the gang's next accounts. They have no victim, so they are not fraud."""
        rows = self._people.start_payments(rng, span, frauds["payee"], new_device=0)
        rows["time_ms"] = frauds["time_ms"] + 1 + rng.exponential(_PASSED_ON_AFTER_MS, len(rows))
        rows["payee"] = self._people.short_lived(_NEXT_ACCOUNTS_POOL, rows["payer"], rows["time_ms"], DAY_MS)
        rows["channel"] = CHANNELS.index("contact")
        set_amounts(rng, rows, frauds["amount_paise"] / 100 * (1 - _COMMISSION))
        return rows


def _share_of_day(tactic: Tactic, hour: int) -> float:
    first, last = tactic.hours
    length = (last - first) % 24 or 24
    at_work = (hour - first) % 24 < length
    return _OFF_HOURS_SHARE / 24 + (1 - _OFF_HOURS_SHARE) * at_work / length
