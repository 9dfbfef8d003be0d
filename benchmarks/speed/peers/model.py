"""River's logistic regression, with reputations and Pehra's sampling of good payments."""

from dataclasses import dataclass
from math import exp, log1p
from random import Random

from habits import DAY_S
from payees import observe_payee
from river import linear_model, optim

WAIT_S, WINDOW_S = DAY_S, 45 * DAY_S
_ROLES = ("payer", "payee", "device")
_MEMORY_S = 14 * DAY_S


@dataclass(slots=True)
class Reputation:
    first_s: float = 0
    last_s: float = 0
    frauds: float = 0
    goods: int = 0
    streak: int = 0
    goods_since: int = 0
    over_usual: float = 0

    def add_fraud(self, time_s, over_usual):
        if self.goods_since or not self.streak:
            self.first_s, self.streak, self.goods_since = time_s, 0, 0
        self.frauds = self.frauds_at(time_s) + 1
        self.last_s, self.streak = max(time_s, self.last_s), self.streak + 1
        self.over_usual += (over_usual - self.over_usual) / self.streak

    def add_good(self, time_s):
        self.goods += 1
        self.goods_since += time_s > self.last_s

    def frauds_at(self, time_s):
        return self.frauds * exp(-max(time_s - self.last_s, 0) / _MEMORY_S)

    def features(self, role, time_s):
        frauds = self.frauds_at(time_s)
        return {
            f"{role}_frauds": log1p(frauds),
            f"{role}_fraud_share": frauds / (frauds + self.goods + 1),
            f"{role}_streak": log1p(self.streak),
            f"{role}_streak_days": log1p(max(time_s - self.first_s, 0) / DAY_S),
            f"{role}_quiet_days": log1p(max(time_s - self.last_s, 0) / DAY_S),
            f"{role}_goods_since": log1p(min(self.goods_since, 16)),
            f"{role}_streak_over_usual": self.over_usual,
        }


class Model:
    def __init__(self):
        self._regression = linear_model.LogisticRegression(optim.AdaGrad(0.1), intercept_init=-5)
        self._reputations = {role: {} for role in _ROLES}
        self._random = Random(0)

    def score(self, payee, payment, time_s, x):
        """Given the payer's features in `x`, returns what must be kept until the payment's label comes."""
        observe_payee(x, payee, payment, time_s)
        parties = [payment.get(role) for role in _ROLES]
        for role, party in zip(_ROLES, parties, strict=True):
            if reputation := self._reputations[role].get(party):
                x |= reputation.features(role, time_s)
        if "payee_frauds" in x:
            x["payee_fraud_rate"] = x["payee_frauds"] / payee["payments_7d"]
        score = self._regression.predict_proba_one(x)[True]
        return {"time_s": time_s, "parties": parties, "x": x, "score": score}

    def learn_good(self, scored):
        for role, party in zip(_ROLES, scored["parties"], strict=True):
            if reputation := self._reputations[role].get(party):
                reputation.add_good(scored["time_s"])
        chance = min(0.05 + 10 * scored["score"], 1)
        if self._random.random() < chance:
            self._regression.learn_one(scored["x"], False, w=1 / chance)

    def learn_fraud(self, scored):
        for role, party in zip(_ROLES, scored["parties"], strict=True):
            if party:
                reputation = self._reputations[role].setdefault(party, Reputation())
                reputation.add_fraud(scored["time_s"], scored["x"].get("amount_over_usual", 0))
        self._regression.learn_one(scored["x"], True)


def answer(payment, score):
    action = "review" if score > 0.5 else "allow"
    return {"id": payment["id"], "time": payment["time"], "score": score, "action": action}
