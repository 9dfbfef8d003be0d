"""Traffic through scorers and learners that crash, freeze, come and go, on three brokers that do too.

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
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock

from pehra.units import MINUTE_MS
from tests.support.audit import audit
from tests.support.broker import Brokers
from tests.support.faulty import RELAY_STEPS, STEPS
from tests.support.trial import AGGREGATES, Trial

SERVICES = ("score", "learn")
FAULTS = (
    *itertools.product(("kill", "crash_in_commit", "freeze_in_commit", "add", "remove"), SERVICES),
    ("delete_cache", "learn"),
    *itertools.product(("kill_broker", "freeze_broker", "move_leaders"), [None]),
)
_MOST_MEMBERS = 3
_FROZEN_S = (4, 5, 6, 12)
"""Past the group's timeout of 3 s, and at times past the transaction's of 10 s."""

_BROKER_FROZEN_S = (2, 7)
"""Short of the cluster's timeout of 4 s, or past it."""


class Chaos:
    """Scorers, learners and brokers each suffer their own faults in turn, so the three kinds overlap."""

    def __init__(self, trial, brokers, seed):
        self.trial, self.brokers, self.random = trial, brokers, random.Random(seed)
        self.members = {service: [] for service in SERVICES}
        self.done = Counter()
        self._traffic, self._orders, self._starts = Lock(), Lock(), Lock()
        self._failed = False

    def begin(self):
        self.trial.cluster.prepare()
        for service in SERVICES:
            self._start(service)

    def run(self, payments, faults, say=lambda line: None):
        """Returns the audit."""
        self.begin()
        numbers = itertools.count(1)

        def suffer(victim):
            try:
                for fault in (fault for fault, service in faults if service == victim and not self._failed):
                    self._await(victim)
                    number = next(numbers)
                    self._play_to(payments * number // (len(faults) + 1))
                    say(f"{number:3} {len(self.trial.payments):10,} payments  {fault} {victim or ''}")
                    getattr(self, fault)(victim)
                    self.done[fault] += 1
                self._await(victim)
            except BaseException:
                self._failed = True
                raise

        with ThreadPoolExecutor() as threads:
            list(threads.map(suffer, [*SERVICES, None]))
        self._play_to(payments)
        self.trial.close_books()
        for service in SERVICES:
            self._await(service)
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
        self._trickle_for(self.random.choice(_FROZEN_S))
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

    def kill_broker(self, _, how="kill"):
        node = self.random.choice(self.brokers.nodes)
        getattr(node, how)()
        node.start()

    def freeze_broker(self, _):
        node = self.random.choice(self.brokers.nodes)
        node.signal(signal.SIGSTOP)
        time.sleep(self.random.uniform(*_BROKER_FROZEN_S))
        node.signal(signal.SIGCONT)

    def move_leaders(self, _):
        """If every leader is in its place, a clean restart moves some away first."""
        if not self.brokers.displaced():
            self.kill_broker(None, "stop")
            self.brokers.await_whole()
        self.brokers.move_leaders()

    def _start(self, service):
        with self._starts:
            self.members[service].append(self.trial.start_faulty(service))
        return self.members[service][-1]

    def _take(self, service):
        return self.members[service].pop(int(self.random.random() * len(self.members[service])))

    def _strike(self, service, signal_name, step=None):
        step = step or self.random.choice(STEPS + RELAY_STEPS * 2 * (service == "score"))
        with self._orders:
            struck = self.trial.strike(self.members[service], signal_name, step, self._trickle)
        self.members[service].remove(struck)
        return struck

    def _await(self, victim):
        """Until it has recovered. Also fails if a process has died of its own accord."""
        if victim is None:
            self.brokers.await_whole()
        for process in self.members.get(victim, ()):
            process.ready()

    def _play_to(self, payments):
        with self._traffic:
            while len(self.trial.payments) < payments:
                self.trial.play(240 * MINUTE_MS)

    def _trickle(self):
        with self._traffic:
            self.trial.play(5 * MINUTE_MS)
        time.sleep(0.1)

    def _trickle_for(self, seconds):
        until_s = time.monotonic() + seconds
        while time.monotonic() < until_s:
            self._trickle()


def shuffled_faults(count, seed):
    """Whole decks of FAULTS, so that each kind comes up."""
    chance = random.Random(seed)
    decks = (chance.sample(FAULTS, len(FAULTS)) for _ in itertools.count())
    return list(itertools.islice(itertools.chain.from_iterable(decks), count))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--payments", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--transactions", choices=["on", "off"], default="on", help="off must fail")
    given = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="pehra-chaos-"))
    with (
        Brokers() as brokers,
        Trial(
            brokers.bootstrap,
            "chaos.",
            folder,
            payers=10_000,
            hot_share=0.3,
            aggregates=AGGREGATES,
            seed=given.seed,
        ) as trial,
    ):
        trial.switches["TEST_TRANSACTIONS"] = given.transactions
        print(f"The logs are in {folder}", flush=True)
        chaos = Chaos(trial, brokers, given.seed)
        faults = shuffled_faults(given.faults, given.seed)
        wrong = chaos.run(given.payments, faults, lambda line: print(f"{line}\n", end="", flush=True))
    print(f"{len(trial.payments):,} payments, {chaos.done.total()} faults: {dict(chaos.done)}")
    if wrong:
        sys.exit(f"FAILED: {wrong}")
    print("Each payment was scored once and learnt once, and the features and weights are exact.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
