"""Payments and labels to learn from, and Pehra's run over them."""

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score

from pehra.replay.feed import choose_feed
from pehra.replay.files import labels_from_frame, payments_from_frame
from pehra.replay.pipeline import Pipeline
from pehra.replay.run import run_backtest
from pehra.settings import Settings
from pehra.units import DAY_MS
from pehra_sim import Simulation, load_scenario


def simulated(name, seed, **changes):
    """A feed, and the time at which its first day begins."""
    return simulated_with_attacks(name, seed, **changes)[:2]


def simulated_with_attacks(name, seed, **changes):
    """The same, and the name of the attack behind each payment."""
    simulation, settings = Simulation(load_scenario(name).changed(**changes), seed), Settings()
    payments, labels = map(pl.concat, zip(*simulation.ticks_of(50_000, DAY_MS), strict=True))
    feed = choose_feed(payments_from_frame(payments, settings), labels_from_frame(labels, settings))
    return feed, simulation.start_ms, payments["attack"].to_numpy()


def replayed(feed, keep_features=False, **settings):
    settings = Settings(**settings)
    return run_backtest(Pipeline(settings), feed, settings, keep_features)


def days(feed, start_ms, first, last):
    """The positions of the payments from one day until another."""
    return slice(*feed.payments.time_ms.searchsorted(start_ms + np.array([first, last]) * DAY_MS))


def precision(feed, scores, part):
    """Average precision against the truth, reported or not. Payments whose truth is unknown are left out."""
    truth = feed.payments.fraud[part]
    return average_precision_score(truth[truth >= 0] == 1, scores[part][truth >= 0])
