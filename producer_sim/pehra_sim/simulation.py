"""The simulation: a clock that is advanced, and the payments and labels that it passes."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from pehra_sim.attacks import Gang, Move
from pehra_sim.chance import Array
from pehra_sim.clock import DAY_MS, HOUR_MS, Span, local, midnight_ms
from pehra_sim.frames import label_frame, payment_frame
from pehra_sim.payments import PAYMENT
from pehra_sim.population import Population
from pehra_sim.reports import LABEL, Reporting
from pehra_sim.scenario import Scenario
from pehra_sim.spending import Spending
from pehra_sim.timeline import Timeline

_SPANS_MS = [HOUR_MS // parts for parts in (1, 2, 4, 10, 20, 40, 100, 400)]
_PAYMENTS_PER_SPAN = 2000
_STOPS_REMEMBERED = 1_000_000
_PEOPLE, _SPENDING, _FRAUD, _REPORTS = range(4)


class Tick(NamedTuple):
    payments: pl.DataFrame
    """id, time_ms, payer, payee, amount_paise, device, kind, channel, mcc; the truth in fraud, attack."""
    labels: pl.DataFrame
    """id, fraud, time_ms and source of the labels that arrived."""

    def head(self, payments: int) -> "Tick":
        """The tick cut short after so many payments."""
        if payments >= len(self.payments):
            return self
        cut_ms = self.payments["time_ms"][payments]
        return Tick(self.payments.head(payments), self.labels.filter(pl.col("time_ms") < cut_ms))


class Simulation:
    """Traffic is drawn in fixed spans of time, so it is the same whatever steps `advance` is given.

    >>> from pehra_sim import load_scenario
    >>> simulation = Simulation(load_scenario("ring"), seed=1)
    >>> 15_000 < len(simulation.advance(DAY_MS).payments) < 20_000
    True
    """

    def __init__(self, scenario: Scenario, seed: int = 0) -> None:
        self.scenario = scenario
        self.start_ms = self.now_ms = self._drawn_until_ms = midnight_ms(scenario.start)
        self.end_ms = self.start_ms + round(scenario.days * DAY_MS)
        self.moves: list[Move] = []
        self.id_prefix = f"T{scenario.start:%y%m%d}{seed % 10**10}-"
        population = Population(scenario.payers, np.random.default_rng([seed, _PEOPLE]))
        self._spending_rng, self._fraud_rng, self._reports_rng = (
            np.random.default_rng([seed, stream, self.start_ms]) for stream in (_SPENDING, _FRAUD, _REPORTS)
        )
        self._spending = Spending(scenario, population)
        self._gangs = [Gang(number, scenario, population) for number in range(len(scenario.attacks))]
        self._reporting = Reporting(scenario)
        self._planned, self._numbered, self._labels = Timeline(PAYMENT), Timeline(PAYMENT), Timeline(LABEL)
        self._next_serial = 0
        self._stopped: set[int] = set()

    @property
    def done(self) -> bool:
        """Whether the scenario's days have passed. `advance` can go on beyond them."""
        return self.now_ms >= self.end_ms

    def advance(self, ms: int) -> Tick:
        """Move the clock on, and return what happened from the old time until just before the new."""
        if ms < 0:
            raise ValueError("time cannot go backwards")
        self.now_ms += ms
        while self._drawn_until_ms < self.now_ms:
            self._draw(self._next_span())
        labels = self._without_stopped(self._labels.take_before(self.now_ms))
        attack_names = [attack.name for attack in self.scenario.attacks]
        return Tick(
            payment_frame(self._numbered.take_before(self.now_ms), self.id_prefix, attack_names),
            label_frame(labels, self.id_prefix, self._reporting.source_names),
        )

    def ticks(self, step_ms: int) -> Iterator[Tick]:
        """Advance in steps to the end of the scenario."""
        while not self.done:
            yield self.advance(min(step_ms, self.end_ms - self.now_ms))

    def ticks_of(self, payments: float, longest_ms: int = HOUR_MS) -> Iterator[Tick]:
        """The same, in steps that hold about this many payments at their hour of the day."""
        while not self.done:
            step_ms = min(self._time_for_ms(payments, self.now_ms), longest_ms)
            yield self.advance(min(step_ms, self.end_ms - self.now_ms))

    def serial_of(self, payment_id: str) -> int:
        """How many of this run's payments came before that one."""
        return int(payment_id.removeprefix(self.id_prefix))

    def stopped(self, ids: Iterable[str]) -> None:
        """These payments were blocked: no label comes for them, and their gang notices.

        Ids from other runs are ignored. Past a million stops, the older half is forgotten.
        """
        self._stopped.update(self.serial_of(id_) for id_ in ids if id_.startswith(self.id_prefix))
        if len(self._stopped) > _STOPS_REMEMBERED:
            self._stopped = set(sorted(self._stopped)[-_STOPS_REMEMBERED // 2 :])

    def _draw(self, span: Span) -> None:
        self._plan(span)
        payments = self._planned.take_before(span.end_ms)
        payments["serial"] = self._next_serial + np.arange(len(payments))
        self._next_serial += len(payments)
        for gang in self._gangs:
            gang.remember(payments)
        self._numbered.add(payments)
        self._labels.add(self._reporting.labels(self._reports_rng, payments))
        self._drawn_until_ms = span.end_ms

    def _plan(self, span: Span) -> None:
        good = self._spending.payments(self._spending_rng, span)
        for gang in self._gangs:
            if move := gang.reconsider(span.start_ms, self._stopped):
                self.moves.append(move)
            gang.mingle(self._fraud_rng, good)
            self._planned.add(gang.payments(self._fraud_rng, span))
        self._planned.add(good)

    def _without_stopped(self, labels: Array) -> Array:
        return labels.compress([serial not in self._stopped for serial in labels["serial"].tolist()])

    def _next_span(self) -> Span:
        """A span is short, so that drawing it never holds up a load test, and it divides its hour evenly."""
        start_ms = self._drawn_until_ms
        fitting_ms = self._time_for_ms(_PAYMENTS_PER_SPAN, start_ms)
        return Span(start_ms, start_ms + next((ms for ms in _SPANS_MS if ms <= fitting_ms), _SPANS_MS[-1]))

    def _time_for_ms(self, payments: float, at_ms: int) -> int:
        per_hour = self.scenario.payments_per_day * Population.share_of_day(local(at_ms).hour)
        return math.ceil(payments / per_hour * HOUR_MS)
