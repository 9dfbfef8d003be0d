"""Pehra's features of a payee, in plain Python. A payee's profile is a dict that JSON can hold."""

from math import exp, log1p, sqrt

from habits import DAY_S, MEMORY, MIN_VARIANCE

_HOUR_S = 3600
_PAYERS_KEPT = 64


def new_payee():
    counts = ("payments_1h", "payments_1d", "payments_7d", "newcomers_1h", "newcomers_1d")
    averages = ("log_mean", "log_variance", "follow_up_share")
    profile = {"payments": 0, "first_s": 0, "last_s": 0, "last_payer": "", "payers": {}}
    return profile | dict.fromkeys(counts + averages, 0.0)


def observe_payee(x, payee, payment, time_s):
    """Add the payee's features to `x`, and the payment to the payee's profile."""
    log_amount, elapsed_s = log1p(payment["amount"]), max(time_s - payee["last_s"], 0)
    if payee["payments"]:
        _past(x, payee, log_amount, time_s, elapsed_s)
    else:
        payee["first_s"] = time_s
    _fan_in(x, payee, _is_newcomer(payee["payers"], payment["payer"]), elapsed_s)
    _absorb(payee, log_amount, payment["payer"] == payee["last_payer"] and elapsed_s < _HOUR_S)
    payee["last_s"], payee["last_payer"] = max(time_s, payee["last_s"]), payment["payer"]


def _past(x, payee, log_amount, time_s, elapsed_s):
    x["payee_payments"] = log1p(payee["payments"]) - 3
    x["payee_age_days"] = log1p(max(time_s - payee["first_s"], 0) / DAY_S) - 3
    x["payee_minutes_since_last"] = log1p(elapsed_s / 60) - 5
    x["payee_usual_amount"] = payee["log_mean"] - 5
    x["amount_over_payee_usual"] = gap = log_amount - payee["log_mean"]
    x["payee_follow_up_share"] = payee["follow_up_share"]
    if payee["payments"] >= 3:
        x["amount_payee_z"] = max(min(gap / sqrt(payee["log_variance"] + MIN_VARIANCE), 6), -6)


def _is_newcomer(payers, payer):
    if payer in payers:
        return False
    payers[payer] = 1
    if len(payers) > _PAYERS_KEPT:
        del payers[next(iter(payers))]
    return True


def _fan_in(x, payee, newcomer, elapsed_s):
    keep_1h, keep_1d = exp(-elapsed_s / _HOUR_S), exp(-elapsed_s / DAY_S)
    payee["payments_1h"] = payments_1h = payee["payments_1h"] * keep_1h + 1
    payee["payments_1d"] = payments_1d = payee["payments_1d"] * keep_1d + 1
    payee["payments_7d"] = payee["payments_7d"] * exp(-elapsed_s / (7 * DAY_S)) + 1
    payee["newcomers_1h"] = newcomers_1h = payee["newcomers_1h"] * keep_1h + newcomer
    payee["newcomers_1d"] = newcomers_1d = payee["newcomers_1d"] * keep_1d + newcomer
    x["payee_payments_1h"], x["payee_newcomers_1h"] = log1p(payments_1h), log1p(newcomers_1h)
    x["payee_payments_1d"], x["payee_newcomers_1d"] = log1p(payments_1d), log1p(newcomers_1d)
    x["payee_newcomer_share"] = newcomers_1d / payments_1d


def _absorb(payee, log_amount, follow_up):
    payee["payments"] += 1
    share, gap = 1 / min(payee["payments"], MEMORY), log_amount - payee["log_mean"]
    payee["log_mean"] += share * gap
    payee["log_variance"] = (1 - share) * (payee["log_variance"] + share * gap * gap)
    payee["follow_up_share"] += share * (follow_up - payee["follow_up_share"])
