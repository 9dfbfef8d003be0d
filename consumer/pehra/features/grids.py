"""Features that matter together. The model has a weight for each cell of their grid."""

from pehra.settings.input import Signals

_GRIDS: list[dict[str, int]] = [
    # A fraud tactic is a conjunction: this much, at this hour, to a stranger, by this channel. A sum of
    # curves would also flag every mix of two tactics. The grids' edges differ, which smooths their sum.
    {"amount": 8, "new_payee": 8},
    {"amount": 12, "hour": 8, "new_payee": 2},
    {"amount": 8, "new_device": 2, "new_payee": 2},
    {"amount_over_usual": 12, "new_payee": 2},
    {"channel": 4, "kind": 2, "new_payee": 2, "amount": 12},
    {"channel": 4, "kind": 2, "new_payee": 2, "hour": 12},
    {"channel": 4, "kind": 2, "new_payee": 2, "amount": 9, "hour": 5},
    {"channel": 4, "kind": 2, "new_payee": 2, "amount_over_usual": 6, "hour": 7},
    # How established are the payer and the payee?
    {"payee_age_days": 8, "new_payee": 8},
    {"payee_age_days": 6, "payer_age_days": 6},
    {"payee_usual_amount": 12, "amount_over_payee_usual": 12},
    # Is the payer being robbed?
    {"week_outliers": 4, "amount_over_usual": 24},
    {"payer_quiet_days": 8, "amount_over_usual": 24},
    {"payer_streak_over_usual": 6, "amount_over_usual": 12},
    # Is the payee bad, and still so?
    {"payee_fraud_rate": 8, "amount_over_payee_usual": 12},
    {"payee_streak": 4, "payee_streak_over_usual": 6},
    {"payee_streak": 4, "payee_goods_since": 17},
    {"payee_streak_days": 23, "payee_goods_since": 17},
    {"payee_streak_over_usual": 6, "payee_goods_since": 17},
]
"""Each names its features, with the number of bands into which each is cut."""


def grids_for(signals: Signals) -> list[dict[str, int]]:
    """A large amount in one category is small in another, so each categorical signal is crossed with it."""
    return _GRIDS + [{f"signal.{name}": 127, "amount": 16} for name in signals.categorical]
