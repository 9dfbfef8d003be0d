import numpy as np
import pytest

from pehra.model.basis import Basis
from pehra.model.committee import BLIND, FAST, PATIENT, Committee, pack_opinions
from pehra.model.relevance import step_scales
from pehra.model.votes import Hedge, charge_losses
from pehra.settings import Settings

BASIS = Basis(Settings().signals)


@pytest.fixture
def committee_and_codes():
    rng = np.random.default_rng(0)
    weights, exposure = rng.normal(0, 0.3, (3, BASIS.size)), rng.random(BASIS.size) / 100
    codes = rng.integers(0, 2**16, (50, len(BASIS.names))).astype(np.uint16)
    return Committee(BASIS, weights, np.array([0.6, 0.3, 0.1]), exposure), codes


def test_the_served_odds_are_the_members_odds_averaged_by_their_votes(committee_and_codes):
    committee, codes = committee_and_codes
    odds = np.exp([BASIS.margins(weights, codes) for weights in committee.weights])
    assert np.exp(committee.margins(codes)) == pytest.approx(committee.votes @ odds)


def test_the_base_and_the_shares_add_up_to_the_margin(committee_and_codes):
    committee, codes = committee_and_codes
    base, shares = committee.explain(codes)
    assert base + shares.sum(axis=1) == pytest.approx(committee.margins(codes), abs=1e-9)


def test_the_vote_follows_whoever_was_right_lately_and_the_blind_member_keeps_its_floor():
    hedge = Hedge(frauds=np.full(3, 100.0))
    for right in (PATIENT, FAST):
        opinions = pack_opinions(np.where(np.arange(3) == right, 2.0, -3.0)).astype(np.int8)
        for _ in range(80):
            charge_losses(hedge.excess_losses, opinions, 1.0, 1.0)
        assert hedge.votes()[right] > 0.85
        assert hedge.votes()[BLIND] == pytest.approx(0.1, abs=0.01)


def test_a_member_that_has_learnt_nothing_has_no_vote():
    assert Hedge().votes().tolist() == [1, 0, 0]


def test_a_curve_that_matters_takes_larger_steps_than_a_flat_one():
    weights, squares = np.full(BASIS.size, 0.5), np.ones(BASIS.size)
    weights[1:25] = np.linspace(-2, 2, 24)
    found = step_scales(BASIS, weights, squares)
    assert found["amount/24"] > 1 > found["hour/24"]
