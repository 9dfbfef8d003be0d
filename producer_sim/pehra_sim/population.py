"""The payers: when they pay, how much, whom and from which phone."""

from typing import NamedTuple

import numpy as np

from pehra_sim.chance import Array, Rng, around_one, choose, hashed, unit
from pehra_sim.clock import DAY_MS, Span
from pehra_sim.payments import NO_GANG, PAYMENT, TRADES, in_trade

ACCOUNTS = 4_000_000_000
"""As many as there are Indian mobile numbers."""
_FIRST_NEW_ACCOUNT = 20_000_000
_PHONE_LIFE_MS = 300 * DAY_MS
_NO_DEVICE_SHARE = 0.06
_PAYERS_PER_MERCHANT = 8

# Early risers, office workers, evening shoppers and night owls; their activity in each hour from midnight.
_RHYTHM_SHARES = (0.2, 0.45, 0.29, 0.06)
_RHYTHMS = np.array(
    [
        [2, 1, 1, 1, 4, 16, 40, 60, 70, 75, 95, 95, 85, 55, 45, 45, 50, 65, 65, 55, 40, 20, 8, 3],
        [6, 3, 1, 1, 1, 2, 7, 18, 36, 55, 88, 95, 92, 62, 52, 52, 58, 82, 92, 92, 80, 55, 26, 12],
        [14, 5, 2, 1, 1, 1, 2, 6, 14, 28, 52, 62, 64, 48, 44, 46, 54, 84, 105, 115, 110, 90, 52, 28],
        [80, 70, 60, 42, 22, 10, 5, 5, 8, 14, 25, 34, 40, 40, 40, 42, 46, 56, 66, 76, 84, 90, 92, 90],
    ],
    dtype=float,
)
_RHYTHMS /= _RHYTHMS.sum(axis=1, keepdims=True)

_PHONE, _APP, _CONTACT, _SHOP, _CHURN, _SALTS = range(6)


class Payees(NamedTuple):
    """A pool of accounts that are each paid for a while. A field may have a value for each payment."""

    pool: Array | int
    in_use: Array | int
    life_ms: Array | int
    aged: Array | float
    """The share of the personal accounts that belong to payers, and so have a past. The rest are new."""


class Population:
    def __init__(self, payers: int, rng: Rng) -> None:
        self.size = payers
        self.wealth = around_one(rng, 0.6, payers)
        self._activity_edges = np.cumsum(around_one(rng, 0.7, payers))
        self._shops_per_trade = max(5, payers // _PAYERS_PER_MERCHANT // len(TRADES))
        self._salts: list[int] = rng.integers(2**63, size=_SALTS).tolist()

    @staticmethod
    def share_of_day(hour: int) -> float:
        return float(_RHYTHMS[:, hour] @ _RHYTHM_SHARES)

    def awake(self, rng: Rng, hour: int, count: int) -> Array:
        """Payers, drawn by how much they pay at this hour. Each daily rhythm has a range of payer numbers."""
        shares = np.array(_RHYTHM_SHARES)
        rhythms = choose(rng, _RHYTHMS[:, hour] * shares, count)
        return self._payers_at(np.cumsum(shares)[rhythms] - rng.random(count) * shares[rhythms])

    def anyone(self, rng: Rng, count: int) -> Array:
        """Payers, drawn by how much they pay at all."""
        return self._payers_at(rng.random(count))

    def start_payments(self, rng: Rng, span: Span, payers: Array, new_device: float) -> Array:
        """A payment for each payer, with its time and device."""
        rows = np.zeros(len(payers), PAYMENT)
        rows["payer"], rows["gang"] = payers, NO_GANG
        rows["time_ms"] = rng.integers(span.start_ms, span.end_ms, len(rows))
        app = hashed(self._salts[_APP], payers)
        phones = hashed(self._salts[_PHONE], payers, (rows["time_ms"] + app % 2**40) // _PHONE_LIFE_MS)
        devices = np.where(rng.random(len(rows)) < new_device, rng.integers(2**63, size=len(rows)), phones)
        rows["device"] = np.where(unit(app) < _NO_DEVICE_SHARE, 0, 10**14 + devices % (9 * 10**14))
        return rows

    def contacts(self, payers: Array, choices: Array) -> Array:
        """Each payer's contact of that number, who is another payer."""
        others: Array = payers + 1 + hashed(self._salts[_CONTACT], payers, choices) % (self.size - 1)
        return others % self.size

    def shops(self, payers: Array, choices: Array, trades: Array) -> Array:
        """Each payer's shop of that number. A few shops in each trade draw much of its custom."""
        rank = unit(hashed(self._salts[_SHOP], payers, choices, trades)) ** 3 * self._shops_per_trade
        shops: Array = rank.astype(np.int64) * len(TRADES) + trades
        return shops

    def passing_payees(self, rng: Rng, rows: Array, payees: Payees) -> Array:
        """For each payment, one of the accounts that the pool is using at its time."""
        slots = rng.integers(payees.in_use, size=len(rows))
        accounts = self.short_lived(payees.pool, slots, rows["time_ms"], payees.life_ms)
        luck = unit(hashed(self._salts[_CHURN], accounts))
        shops = in_trade(accounts, np.searchsorted(np.cumsum(TRADES["share"])[:-1], luck))
        aged = (luck < payees.aged) & (accounts % self.size != rows["payer"])
        return np.where(rows["to_merchant"], shops, np.where(aged, accounts % self.size, accounts))

    def short_lived(self, pool: Array | int, slots: Array, times_ms: Array, life_ms: Array | int) -> Array:
        """The brand-new account in each slot of a pool. The slots turn over at different times."""
        phase_ms = hashed(self._salts[_CHURN], pool, slots) % life_ms
        accounts = hashed(self._salts[_CHURN], pool, slots, (times_ms + phase_ms) // life_ms)
        unused: Array = _FIRST_NEW_ACCOUNT + accounts % (ACCOUNTS - 2 * _FIRST_NEW_ACCOUNT)
        return unused

    def _payers_at(self, places: Array) -> Array:
        payers: Array = np.searchsorted(self._activity_edges[:-1], places * self._activity_edges[-1])
        return payers
