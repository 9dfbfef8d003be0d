"""Good traffic, with all the oddities that make it hard to tell from fraud."""

import numpy as np

from pehra_sim.chance import Array, Rng, around_one, choose
from pehra_sim.clock import DAY_MS, Span, local, midnight_ms
from pehra_sim.look_alikes import LookAlikes
from pehra_sim.payments import TRADES, in_runs, in_trade, set_amounts, trade_of
from pehra_sim.population import Population
from pehra_sim.scenario import Festival, Scenario

_MERCHANT_SHARE = 0.59
_PERSON_MEAN_RUPEES = 2666
_WEEKDAY_FACTORS = (0.97, 0.97, 0.98, 0.99, 1.04, 1.10, 0.95)
_MERCHANT_CHANNELS = (0.62, 0.30, 0.08, 0)  # in the order of CHANNELS
_PERSON_CHANNELS = (0.2, 0.25, 0, 0.55)
_BORROWED_PHONE_SHARE = 0.01
_RUN_LENGTH, _RUN_GAP_MINUTES = 1.06, 6
_STRANGER_SHARE = 0.12
_NEWCOMER_SHARE = 0.04
_NEWCOMER_POOL, _NEWCOMER_LIFE_MS = 0, 3 * DAY_MS
_ORDINARY_DAY = Festival(day=0, payments_factor=1, amount_factor=1)


class Spending:
    def __init__(self, scenario: Scenario, population: Population) -> None:
        self._scenario = scenario
        self._people = population
        self._look_alikes = LookAlikes(scenario, population)

    def payments(self, rng: Rng, span: Span) -> Array:
        """The good payments that begin in the span. Their repeats may fall after it."""
        season = self._season(span)
        count = rng.poisson(self._expected(span) * season.payments_factor / _RUN_LENGTH)
        payers = self._people.awake(rng, span.hour_of_day, count)
        rows = self._people.start_payments(rng, span, payers, _BORROWED_PHONE_SHARE)
        rows["to_merchant"] = rng.random(count) < _MERCHANT_SHARE
        rows["channel"] = np.where(
            rows["to_merchant"], choose(rng, _MERCHANT_CHANNELS, count), choose(rng, _PERSON_CHANNELS, count)
        )
        trades = choose(rng, TRADES["share"], count)
        rows["payee"] = self._payees(rng, rows, trades, _STRANGER_SHARE * season.payments_factor)
        rows = in_runs(rng, rows, _RUN_LENGTH, _RUN_GAP_MINUTES)
        rupees = self._rupees(rng, rows)
        self._look_alikes.divert(rng, rows, rupees)
        set_amounts(rng, rows, rupees * season.amount_factor)
        return rows

    def _expected(self, span: Span) -> float:
        daily = self._scenario.payments_per_day * (1 - self._scenario.fraud_rate)
        weekday = _WEEKDAY_FACTORS[local(span.start_ms).weekday()]
        return daily * weekday * self._people.share_of_day(span.hour_of_day) * span.hours

    def _season(self, span: Span) -> Festival:
        festival = self._scenario.festival
        day = (span.start_ms - midnight_ms(self._scenario.start)) / DAY_MS
        return festival if festival and 0 <= day - festival.day < festival.days else _ORDINARY_DAY

    def _payees(self, rng: Rng, rows: Array, trades: Array, stranger_share: float) -> Array:
        """The payee is mostly a favourite, sometimes a stranger, and now and then a new account."""
        count, people = len(rows), self._people
        favourites = rng.geometric(np.where(rows["to_merchant"], 0.8, 0.4))
        choices = np.where(rng.random(count) < stranger_share, rng.integers(2**62, size=count), favourites)
        slots = (rng.random(count) ** 3 * people.size / 10).astype(np.int64)
        newcomers = people.short_lived(_NEWCOMER_POOL, slots, rows["time_ms"], _NEWCOMER_LIFE_MS)
        to_newcomer = rng.random(count) < _NEWCOMER_SHARE
        shops = np.where(
            to_newcomer, in_trade(newcomers, trades), people.shops(rows["payer"], choices, trades)
        )
        persons = np.where(to_newcomer, newcomers, people.contacts(rows["payer"], choices))
        return np.where(rows["to_merchant"], shops, persons)

    def _rupees(self, rng: Rng, rows: Array) -> Array:
        at_shops = TRADES["mean_rupees"][trade_of(rows["payee"])] * around_one(rng, 0.9, len(rows))
        to_people = _PERSON_MEAN_RUPEES * around_one(rng, 1.35, len(rows))
        rupees: Array = (
            np.where(rows["to_merchant"], at_shops, to_people) * self._people.wealth[rows["payer"]]
        )
        return rupees
