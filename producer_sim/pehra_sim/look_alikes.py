"""Honest payees that look like mules: for a few days, many strangers pay them."""

import numpy as np

from pehra_sim.chance import Array, Rng, choose
from pehra_sim.clock import DAY_MS
from pehra_sim.payments import CHANNELS
from pehra_sim.population import Payees, Population
from pehra_sim.scenario import Scenario

_FIRST_POOL = 1


class LookAlikes:
    """Holds each setting as a column, so that one pass draws the payments of all the look-alikes."""

    def __init__(self, scenario: Scenario, population: Population) -> None:
        self._people = population
        self._kinds = kinds = scenario.look_alikes
        self._shares = np.array([kind.share for kind in kinds])
        self._lives_ms = np.array([round(kind.payee_days * DAY_MS) for kind in kinds])
        lives_per_day = self._shares * scenario.payments_per_day / [kind.payments_per_payee for kind in kinds]
        self._in_use = np.maximum(np.rint(lives_per_day * self._lives_ms / DAY_MS), 1).astype(np.int64)
        self._aged = np.array([kind.aged for kind in kinds])
        self._to_merchant = np.array([kind.kind == "p2m" for kind in kinds])
        self._medians_rupees = np.array([kind.median_rupees for kind in kinds])
        self._spreads = np.array([kind.spread for kind in kinds])

    def divert(self, rng: Rng, good: Array, rupees: Array) -> None:
        """Turn their share of these good payments, whose amounts are `rupees`, into payments to them."""
        chosen = np.flatnonzero(rng.random(len(good)) < self._shares.sum())
        if not len(chosen):
            return
        rows, kinds = good[chosen], choose(rng, self._shares, len(chosen))
        rows["to_merchant"] = self._to_merchant[kinds]
        channels = [self._kinds[kind].channels for kind in kinds.tolist()]
        rows["channel"] = [CHANNELS.index(names[rng.integers(len(names))]) for names in channels]
        payees = Payees(_FIRST_POOL + kinds, self._in_use[kinds], self._lives_ms[kinds], self._aged[kinds])
        rows["payee"] = self._people.passing_payees(rng, rows, payees)
        good[chosen] = rows
        rupees[chosen] = rng.lognormal(np.log(self._medians_rupees[kinds]), self._spreads[kinds])
