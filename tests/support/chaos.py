"""Traffic through scorers and learners that crash, freeze, come and go, on a broker that restarts.

`python -m tests.support.chaos` exits 1 unless each payment was scored once and learnt once. The seed
fixes the traffic and the faults, though not the instant at which each one lands.
"""

import argparse
import itertools
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from pehra.units import MINUTE_MS
from tests.support.audit import audit
from tests.support.broker import Broker
from tests.support.faulty import STEPS
from tests.support.trial import Trial

SERVICES = ("score", "learn")
FAULTS = (
    *itertools.product(("kill", "crash_in_commit", "freeze_in_commit", "add", "remove"), SERVICES),
    ("delete_cache", "learn"),
    ("restart_broker", None),
)
_MOST_MEMBERS = 3
_FROZEN_S = (4.5, 13)
"""Past the group's timeout of 3 s, and at times past the transaction's of 10 s."""


class Chaos:
    def __init__(self, trial, broker, seed):
        self.trial, self.broker, self.random = trial, broker, random.Random(seed)
        self.members = {service: [] for service in SERVICES}
        self.done = Counter()

    def begin(self):
        self.trial.cluster.prepare()
        for service in SERVICES:
            self._start(service)

    def run(self, payments, faults, say=lambda line: None):
        """Returns the audit."""
        self.begin()
        for number, (fault, service) in enumerate(faults, 1):
            self._await_members()
            self._play_to(payments * number // (len(faults) + 1))
            say(f"{number:3} {len(self.trial.payments):10,} payments  {fault} {service or ''}")
            getattr(self, fault)(service)
            self.done[fault] += 1
        self._await_members()
        self._play_to(payments)
        self.trial.close_books()
        self._await_members()
        return audit(self.trial)

    def kill(self, service):
        self._take(service).stop(signal.SIGKILL)
        self._start(service)

    def crash_in_commit(self, service, step=None):
        self._strike(service, "SIGKILL", step).popen.wait(60)
        self._start(service)

    def freeze_in_commit(self, service):
        """A rival takes over meanwhile, and the sleeper wakes with work in hand that is no longer its own."""
        if len(self.members[service]) == 1:
            self._start(service).ready()
        sleeper = self._strike(service, "SIGSTOP")
        wake_s = time.monotonic() + self.random.uniform(*_FROZEN_S)
        while time.monotonic() < wake_s:
            self._trickle()
        sleeper.popen.send_signal(signal.SIGCONT)
        self.members[service].append(sleeper)

    def add(self, service):
        if len(self.members[service]) == _MOST_MEMBERS:
            self.remove(service)
        self._start(service)

    def remove(self, service):
        process = self._take(service)
        assert process.stop() == 0, process.log()
        if not self.members[service]:
            self._start(service)

    def delete_cache(self, service):
        for folder in self.trial.settings["state_dir"].glob(f"*.{service}-*"):
            shutil.rmtree(folder, ignore_errors=True)

    def restart_broker(self, _):
        self.random.choice([self.broker.kill, self.broker.stop])()
        self.broker.start()

    def _start(self, service):
        self.members[service].append(self.trial.start_faulty(service))
        return self.members[service][-1]

    def _take(self, service):
        return self.members[service].pop(int(self.random.random() * len(self.members[service])))

    def _strike(self, service, signal_name, step=None):
        step = step or self.random.choice(STEPS)
        struck = self.trial.strike(self.members[service], signal_name, step, self._trickle)
        self.members[service].remove(struck)
        return struck

    def _await_members(self):
        """Also fails if one has died of its own accord."""
        for process in itertools.chain(*self.members.values()):
            process.ready()

    def _play_to(self, payments):
        while len(self.trial.payments) < payments:
            self.trial.play(240 * MINUTE_MS)

    def _trickle(self):
        self.trial.play(5 * MINUTE_MS)
        time.sleep(0.1)


def shuffled_faults(count, seed):
    """Whole decks of FAULTS, so that each kind comes up."""
    chance = random.Random(seed)
    decks = (chance.sample(FAULTS, len(FAULTS)) for _ in itertools.count())
    return list(itertools.islice(itertools.chain.from_iterable(decks), count))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--payments", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--transactions", choices=["on", "off"], default="on", help="off must fail")
    given = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="pehra-chaos-"))
    with (
        Broker() as broker,
        Trial(broker.bootstrap, "chaos.", folder, payers=10_000, hot_share=0.3, seed=given.seed) as trial,
    ):
        trial.switches["TEST_TRANSACTIONS"] = given.transactions
        print(f"The logs are in {folder}", flush=True)
        chaos = Chaos(trial, broker, given.seed)
        faults = shuffled_faults(given.faults, given.seed)
        wrong = chaos.run(given.payments, faults, lambda line: print(line, flush=True))
    print(f"{len(trial.payments):,} payments, {chaos.done.total()} faults: {dict(chaos.done)}")
    if wrong:
        sys.exit(f"FAILED: {wrong}")
    print("Each payment was scored once and learnt once, and the features and weights are exact.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
