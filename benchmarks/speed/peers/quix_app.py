"""What the team moves to: Quix Streams and River, exactly once, with state in RocksDB and changelogs.

It is spared three things that Pehra does. Payments must already be keyed by payer, so that one repartition,
by payee, is enough. The model and the reputations live in this one process, and go to a file now and then.
And as Quix has no timers, a payment is learnt as good at once, and as fraud if a report comes.
"""

import pickle
from datetime import timedelta
from pathlib import Path

from habits import new_profile, observe
from model import WINDOW_S, Model, answer
from payees import new_payee
from plumbing import CONSUMER, PRODUCER, arguments, keep_reporting
from quixstreams import Application

_WINDOW = timedelta(seconds=WINDOW_S)
_SAVE_EVERY = 50_000
_PASSED_ON = ("id", "time", "payer", "payee", "device", "amount")


class Steps:
    def __init__(self, file):
        self.work = {"joined": 0, "learnt": 0}
        self._file, self._now_ms = file, 0
        self._model = pickle.loads(file.read_bytes()) if file.exists() else Model()

    def observe_payer(self, payment, state):
        profile = state.get("profile") or new_profile()
        time_s, x = observe(profile, payment)
        state.set("profile", profile)
        return {name: payment.get(name) for name in _PASSED_ON} | {"time_s": time_s, "x": x}

    def score(self, payment, state):
        payee = state.get("payee") or new_payee()
        scored = self._model.score(payee, payment, payment["time_s"], payment["x"])
        state.set("payee", payee)
        return scored | {"id": payment["id"], "time": payment["time"]}

    def time_ms(self, entry, *_):
        """State expires by the payments' time, which a label that is read early must not move."""
        if "time_s" in entry:
            self._now_ms = int(entry["time_s"] * 1000)
        return self._now_ms

    def join(self, entry, state):
        kept = state.get("entry")
        if "x" in entry:
            self._take_payment(entry, reported=kept is not None and "fraud" in kept)
            state.set("entry", entry, ttl=_WINDOW)
        elif kept is None:
            state.set("entry", entry, ttl=None)
        elif "x" in kept:
            self._model.learn_fraud(kept)

    def _take_payment(self, scored, reported):
        (self._model.learn_fraud if reported else self._model.learn_good)(scored)
        self.work["joined"] = self.work["learnt"] = self.work["joined"] + 1
        if self.work["joined"] % _SAVE_EVERY == 0:
            self._file.write_bytes(pickle.dumps(self._model))


def main():
    options = arguments()
    app = Application(
        options.bootstrap,
        consumer_group=f"{options.prefix}peer",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=options.commit_s,
        consumer_poll_timeout=min(options.commit_s, 0.1),
        consumer_extra_config=CONSUMER,
        producer_extra_config=PRODUCER | {"retry.backoff.ms": 2},
        state_dir=Path(options.folder, "state"),
        loglevel="WARNING",
    )
    steps = Steps(Path(options.folder, "model.pickle"))
    payments, labels, scores = (app.topic(options.prefix + n) for n in ("transactions", "labels", "scores"))
    ledger = app.topic(
        f"{options.prefix}ledger", config=payments.broker_config, timestamp_extractor=steps.time_ms
    )

    by_payee = app.dataframe(payments).apply(steps.observe_payer, stateful=True).group_by("payee")
    scored = by_payee.apply(steps.score, stateful=True).to_topic(ledger, key=_id)
    scored.apply(lambda entry: answer(entry, entry["score"])).to_topic(scores, key=_id)
    app.dataframe(labels).filter(lambda label: label["fraud"]).to_topic(ledger, key=_id)
    app.dataframe(ledger).update(steps.join, stateful=True)
    keep_reporting(steps.work)
    app.run()


def _id(entry):
    return entry["id"]


if __name__ == "__main__":
    main()
