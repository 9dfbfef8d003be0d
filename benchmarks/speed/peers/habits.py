"""Pehra's features of a payment and its payer, in plain Python. A profile is a dict that JSON can hold."""

from datetime import datetime
from math import atan2, cos, exp, expm1, log, log1p, pi, sin, sqrt, tau

DAY_S = 86_400
SPANS_S = {"10m": 600, "1h": 3600, "1d": DAY_S, "7d": 7 * DAY_S, "30d": 30 * DAY_S}
_COUNTS = [(f"payments_{name}", span_s) for name, span_s in SPANS_S.items()]
_IST_S = 19_800
MEMORY = 50
MIN_VARIANCE = 0.15**2


def new_profile():
    averages = ("usual", "log_mean", "log_variance", "hour_x", "hour_y", "day_rupees", "day_new_payees")
    profile = {"payments": 0, "last_s": 0, "device_since_s": 0, "payees": [], "devices": []}
    return profile | dict.fromkeys(averages, 0.0) | {name: 0.0 for name, _ in _COUNTS}


def observe(profile, payment):
    """The payment's time and features. It is then added to the profile."""
    time_s = datetime.fromisoformat(payment["time"]).timestamp()
    log_amount, angle = log1p(payment["amount"]), (time_s + _IST_S) % DAY_S * (tau / DAY_S)
    x = {"amount": log_amount - 5, f"hour={int(angle * (24 / tau))}": 1}
    for name in ("kind", "channel", "mcc"):
        if value := payment.get(name):
            x[f"{name}={value}"] = 1
    _velocity(x, profile, payment, time_s)
    _novelty(x, profile, payment, time_s)
    if profile["payments"]:
        _surprise(x, profile, log_amount, angle)
    _absorb(profile, log_amount, angle)
    return time_s, x


def _velocity(x, profile, payment, time_s):
    elapsed_s = max(time_s - profile["last_s"], 0)
    for name, span_s in _COUNTS:
        count = profile[name] * exp(-elapsed_s / span_s)
        x[name], profile[name] = log1p(count), count + 1
    keep = exp(-elapsed_s / DAY_S)
    profile["day_rupees"] *= keep
    profile["day_new_payees"] *= keep
    if profile["payments"]:
        x["minutes_since_last"] = log1p(elapsed_s / 60) - 5
        x["day_spend"] = log1p(profile["day_rupees"] / (profile["usual"] + 1))
        x["day_new_payees"] = log1p(profile["day_new_payees"])
    profile["day_rupees"] += payment["amount"]
    profile["last_s"] = time_s


def _novelty(x, profile, payment, time_s):
    if _is_new(profile["payees"], payment["payee"], 16):
        x["new_payee"] = 1
        profile["day_new_payees"] += 1
    if profile["device_since_s"]:
        x["days_since_new_device"] = exp(-max(time_s - profile["device_since_s"], 0) / DAY_S)
    if (device := payment.get("device")) and _is_new(profile["devices"], device, 3) and profile["payments"]:
        x["new_device"], profile["device_since_s"] = 1, time_s


def _is_new(recent, item, most):
    new = item not in recent
    if not new:
        recent.remove(item)
    recent.insert(0, item)
    del recent[most:]
    return new


def _surprise(x, profile, log_amount, angle):
    x["history"] = log1p(min(profile["payments"], 256)) - 3
    x["amount_over_usual"] = log_amount - log1p(profile["usual"])
    if profile["payments"] >= 3:
        z = (log_amount - profile["log_mean"]) / sqrt(profile["log_variance"] + MIN_VARIANCE)
        x["amount_z"] = max(min(z, 6), -6)
        mean_x, mean_y = profile["hour_x"], profile["hour_y"]
        spread = sqrt((tau / 24) ** 2 - log(min(mean_x**2 + mean_y**2 + 1e-9, 1)))
        x["hour_z"] = min(abs((angle - atan2(mean_y, mean_x) + pi) % tau - pi) / spread, 6)


def _absorb(profile, log_amount, angle):
    profile["payments"] += 1
    share, gap = 1 / min(profile["payments"], MEMORY), log_amount - profile["log_mean"]
    profile["log_mean"] += share * gap
    profile["log_variance"] = (1 - share) * (profile["log_variance"] + share * gap * gap)
    profile["usual"] += share * (expm1(log_amount) - profile["usual"])
    profile["hour_x"] += share * (cos(angle) - profile["hour_x"])
    profile["hour_y"] += share * (sin(angle) - profile["hour_y"])
