"""Scoring, the label join and learning, with all state in dicts."""

from collections import defaultdict, deque

from habits import new_profile, observe
from model import WAIT_S, WINDOW_S, Model
from payees import new_payee


class InMemory:
    def __init__(self):
        self.work = {"joined": 0, "learnt": 0, "expired": 0}
        self._model, self._payers, self._payees = Model(), defaultdict(new_profile), defaultdict(new_payee)
        self._cache, self._early_frauds = {}, set()
        self._waiting, self._learnt = deque(), deque()
        self._now_s = 0

    def score(self, payment):
        id_ = payment["id"]
        time_s, x = observe(self._payers[payment["payer"]], payment)
        scored = self._cache[id_] = self._model.score(self._payees[payment["payee"]], payment, time_s, x)
        self._waiting.append((id_, scored))
        self.work["joined"] += 1
        if id_ in self._early_frauds:
            self._early_frauds.remove(id_)
            self.report_fraud(id_)
        self._now_s = max(self._now_s, time_s)
        self._pass_time(self._now_s)
        return scored["score"]

    def report_fraud(self, id_):
        if (scored := self._cache.get(id_)) is None:
            self._early_frauds.add(id_)
        elif "fraud" not in scored:
            scored["fraud"] = True
            self._model.learn_fraud(scored)

    def _pass_time(self, now_s):
        while self._waiting and self._waiting[0][1]["time_s"] < now_s - WAIT_S:
            _, scored = entry = self._waiting.popleft()
            if "fraud" not in scored:
                self._model.learn_good(scored)
            self._learnt.append(entry)
            self.work["learnt"] += 1
        while self._learnt and self._learnt[0][1]["time_s"] < now_s - WINDOW_S:
            self._cache.pop(self._learnt.popleft()[0], None)
            self.work["expired"] += 1
