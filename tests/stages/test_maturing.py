"""When reports are slow, a payment matures later for the patient member than for the others."""

import pytest

from pehra.features.reputation import ROLES, Reputation
from pehra.messages.events import FRAUD, GOOD, UNKNOWN
from tests.support.events import label, payment, payments
from tests.support.ledger import Ledger


def with_reports_after(delay_hours):
    """Ten days in which a payment is reported every hour. Then three more payments are made."""
    ledger = Ledger()
    play(ledger, 240, delay_hours)
    ledger.pay(*(payment(id_, 240, payee="kiosk@bank") for id_ in ("silent", "reported", "very late")))
    return ledger


def play(ledger, until_hours, delay_hours):
    while ledger.hours < until_hours:
        ledger.pay(payment(f"fraud{ledger.hours}", ledger.hours))
        ledger.hours += 1
        if ledger.hours >= delay_hours:
            ledger.tell(label(f"fraud{ledger.hours - delay_hours}", hours=ledger.hours))
        ledger.mark()


@pytest.fixture(scope="module")
def slow():
    ledger = with_reports_after(72)
    ledger.pay(payment("next", 240.5, payee="kiosk@bank"))
    play(ledger, 300, 72)
    assert ledger.changes("silent", "updates_weights") and not ledger.changes("silent", "updates_patient")
    ledger.tell(label("reported", hours=300))
    play(ledger, 330, 72)
    return ledger


def test_with_prompt_reports_one_example_serves_every_member():
    ledger = with_reports_after(3)
    play(ledger, 270, 3)
    rows = ledger.rows()
    assert ledger.changes("silent", "updates_patient") == [(UNKNOWN, GOOD)]
    assert (rows["updates_patient"] == rows["updates_weights"]).all()


def test_the_patient_member_waits_for_a_slow_report_where_the_fast_one_is_corrected(slow):
    assert slow.changes("reported", "updates_weights") == [(UNKNOWN, GOOD), (GOOD, FRAUD)]
    assert slow.changes("reported", "updates_patient") == [(UNKNOWN, FRAUD)]
    assert slow.changes("silent", "updates_patient") == [(UNKNOWN, GOOD)]


def test_a_reputation_gets_the_good_payments_that_passed_before_its_first_report(slow):
    reputation = Reputation()
    reputation.learn(slow.rows())
    standings = reputation.standings(payments([payment("now", 330, payee="kiosk@bank")]).rows)
    assert standings[ROLES.index("payee")]["goods_since"] == 1


def test_a_report_on_a_fully_mature_payment_corrects_every_member(slow):
    slow.tell(label("very late", hours=330))
    for members in ("updates_weights", "updates_patient"):
        assert slow.changes("very late", members) == [(UNKNOWN, GOOD), (GOOD, FRAUD)]
