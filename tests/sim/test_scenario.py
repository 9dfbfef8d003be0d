import pytest

from pehra_sim import SimulatorError, load_scenario
from pehra_sim.scenario import SCENARIOS

RING_TEXT = SCENARIOS["ring"].read_text()


def test_a_copy_saved_on_windows_loads_like_the_original(tmp_path):
    copy = tmp_path / "mine.toml"
    copy.write_text(RING_TEXT, encoding="utf-8-sig", newline="\r\n")
    assert load_scenario(copy) == load_scenario("Ring")


def test_a_scenario_can_spell_out_a_tactic(tmp_path):
    copy = tmp_path / "mine.toml"
    own = '{ description = "lunch", hours = [13, 14], median_rupees = 900 }'
    copy.write_text(RING_TEXT.replace('"night-probes"', own))
    assert load_scenario(copy).attacks[0].tactics[0].hours == (13, 14)


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("payers =", "players =", "players is not a setting"),
        ("0.004", "4", "fraud_rate: Input should be less than or equal to 0.2"),
        ("days = 28", "days = nan", "days: Input should be a finite number"),
        ("night-probes", "probes", "attacks.0.tactics.0: 'probes' is not a tactic.*night-probes"),
        ("fraud_only", "all", "reports.feed: Input should be 'fraud_only'"),
        ("[14]", "[14", "as TOML.*line"),
    ],
)
def test_a_mistake_is_named(tmp_path, right, wrong, complaint):
    copy = tmp_path / "mine.toml"
    copy.write_text(RING_TEXT.replace(right, wrong))
    with pytest.raises(SimulatorError, match=complaint):
        load_scenario(copy)


def test_an_unknown_name_lists_the_scenarios():
    with pytest.raises(SimulatorError, match="festival, mixed, mules, qr-phishing, ring, sim-swap, steady"):
        load_scenario("rign")


def test_changes_are_validated_and_keep_the_rest():
    scenario = load_scenario("ring").changed(reports={"share": 0.5}).changed(reports={"delay_hours": 6})
    assert (scenario.reports.share, scenario.reports.delay_hours, scenario.move_days) == (0.5, 6, (14,))
    with pytest.raises(SimulatorError, match="payers"):
        scenario.changed(payers=0)
