import pytest

from pehra.model.grades import Grades
from pehra.monitor.quality import figures


def test_a_batch_of_late_reports_cannot_push_a_share_past_one():
    """Ten alerts were graded as good two days ago, so count for 2.5. Today all ten are reported."""
    grades = Grades()
    cell = grades.rolling[0, -1]
    cell["payments"] = cell["alerts"] = 2.5
    cell["frauds"] = cell["caught"] = 10
    cell["errors"], cell["log_loss"], cell["scores"] = 2.5 - 10, 5, 15
    found = {(name, label): value for name, label, value in figures(grades)}
    assert found["rolling_precision", ""] == found["band_fraud_rate", "1"] == 1
    assert found["rolling_error", "served"] == 0
    assert (found["rolling_log_loss", ""], found["rolling_calibration", ""]) == pytest.approx((2, 1.5))
