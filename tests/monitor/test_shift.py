import pytest

from pehra.model.basis import Basis
from pehra.monitor.shift import FeatureShift
from pehra.settings import Settings
from pehra_sim import load_scenario
from tests.support.graded import stream


@pytest.mark.parametrize(("festival", "shifted"), [(None, False), ({"day": 8, "amount_factor": 5}, True)])
def test_amounts_that_change_are_seen_without_labels(festival, shifted):
    shift = FeatureShift(Basis(Settings().signals))
    for scored, _ in stream(
        load_scenario("steady").changed(days=9.5, payers=3000, festival=festival), Settings()
    ):
        for block in scored:
            shift.add(block)
    figures = shift.figures()
    assert figures["hour"] < 0.1
    assert (figures["amount"] > 0.25) == (figures["amount"] > 0.1) == shifted
