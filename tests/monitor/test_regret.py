import numpy as np
import pytest

from pehra.model.basis import Basis
from pehra.monitor.regret import Comparator, Evidence, LiveRegret
from pehra.settings import Settings
from pehra.units import DAY_MS
from pehra_sim import load_scenario
from tests.support.graded import stream, unsampled_rows
from tests.support.wait import wait_until

BASIS = Basis(Settings().signals)


@pytest.fixture(scope="module")
def steps():
    return list(stream(load_scenario("mixed").changed(days=14), Settings()))


def feed(steps, to):
    for _, blocks in steps:
        for block in blocks:
            to.add(block)
    return to


def test_the_live_estimate_is_near_the_exact_losses(steps):
    exact = Comparator(BASIS).losses(unsampled_rows(steps))
    live = Comparator(BASIS).losses(feed(steps, Evidence(BASIS)).spans()["total"])
    assert tuple(live) == pytest.approx(tuple(exact), rel=0.05)


def test_a_full_sample_keeps_its_size_and_still_stands_for_every_payment(steps):
    spans = feed(steps, Evidence(BASIS, capacity=7000)).spans()
    assert len(spans["total"]) <= 7000
    assert spans["total"]["weight"].sum() == pytest.approx(len(unsampled_rows(steps)), rel=0.1)
    assert 7 <= np.ptp(spans["recent"]["time_ms"]) / DAY_MS <= 9


def test_its_thread_keeps_both_spans_up_to_date(steps):
    regret = feed(steps, LiveRegret(BASIS, cpu_share=1))
    spans = feed(steps, Evidence(BASIS)).spans()
    served = {span: Comparator(BASIS).losses(rows).served for span, rows in spans.items()}
    assert 0 < served["recent"] < served["total"]
    wait_until(
        lambda: {span: losses.served for span, losses in regret.latest.items()} == pytest.approx(served),
        "both spans to cover all the examples",
    )
    regret.stop()
