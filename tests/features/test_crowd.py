import numpy as np
import pytest

from pehra.features.crowd import Crowd
from pehra.messages.events import PAYMENT
from pehra.units import MINUTE_MS

DAY = 1440


def traffic(*stretches):
    """A payment a minute, from a number of payments and their median rupees for each stretch."""
    rng = np.random.default_rng(0)
    rupees = np.concatenate([rng.lognormal(np.log(median), 1, count) for count, median in stretches])
    rows = np.zeros(len(rupees), PAYMENT)
    rows["amount_paise"], rows["clock_ms"] = rupees * 100, np.arange(len(rows)) * MINUTE_MS
    return rows


def observe(rows, crowd=None):
    return (crowd or Crowd()).observe(rows, np.zeros(len(rows)))


def test_a_sort_of_payment_that_was_rare_surges_when_a_gang_takes_it_up():
    rows = traffic((10 * DAY, 300))
    rows["amount_paise"][-200::10] = 40_000_00
    views = observe(rows)
    assert views["share"][-200] < 0.001 and views["surge"][-200] == pytest.approx(1, abs=0.1)
    assert views["surge"][-10] > 4
    assert np.median(views["share"][-DAY:]) > 0.2 and np.median(views["surge"][-DAY:]) < 1.1


def test_in_a_festival_large_amounts_are_discounted_and_nothing_surges():
    rows = traffic((10 * DAY, 300), (DAY, 900))
    views, rupees = observe(rows), rows["amount_paise"][-500:] / 100
    assert np.isnan(views["festivity"][:-DAY]).all()
    assert (views["festivity"][-500:][rupees > 5000] > 4).all()
    assert np.isnan(views["festivity"][-500:][rupees < 300]).all()
    assert np.quantile(views["surge"][-500:], 0.95) < 1.5


def test_a_flood_of_tiny_payments_is_no_festival():
    assert np.isnan(observe(traffic((5 * DAY, 300), (DAY, 2)))["festivity"]).all()


def test_views_do_not_depend_on_batching():
    rows, crowd = traffic((DAY, 300), (DAY, 900)), Crowd()
    parts = [observe(part, crowd) for part in np.array_split(rows, 37)]
    assert np.concatenate(parts).tobytes() == observe(rows).tobytes()
