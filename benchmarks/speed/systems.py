"""The systems under test, as running processes whose CPU time, memory and work can be read. Linux only."""

import json
import os
import re
import signal
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.environments import python_of
from benchmarks.speed.topics import Topics
from tests.support.deployment import Deployment, Process

PEERS = Path(__file__).with_name("peers")
TITLES = {
    "floor": "Bare loop",
    "echo": "Transactional echo",
    "river": "River loop",
    "quix": "Quix with River",
    "pehra": "Pehra",
    "pair": "Pehra with two scorers",
}
_PEERS = {
    "floor": ("river", "floor"),
    "echo": ("river", "echo"),
    "river": ("river", "river_loop"),
    "quix": ("quix", "quix_app"),
}
_QUIET_S = 2.5
_LONGEST_DRAIN_S = 1800


def cpu_s(process):
    """User and system time, of all its threads."""
    fields = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mib(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.popen.pid}/status").read_text())[1]) / 1024


class System:
    """The first of its processes writes the scores."""

    def __init__(self, topics, deployment):
        self.topics, self.deployment, self.processes = topics, deployment, deployment.processes

    def work(self):
        """How many payments were joined, and if the system can tell, learnt and expired."""
        raise NotImplementedError

    def cpu_s(self):
        return [cpu_s(process) for process in self.processes]

    def await_scores(self, scores, count):
        self.processes[0].wait_for(lambda: scores() >= count, f"{count:,} scores", _LONGEST_DRAIN_S)

    def settle(self, payments):
        """Wait until all are joined and no more work is done. Returns the CPU times at the last change."""
        last, changed_s, spent_s = None, 0, None

        def quiet():
            nonlocal last, changed_s, spent_s
            if (work := self.work()) != last:
                last, changed_s, spent_s = work, time.monotonic(), self.cpu_s()
            time.sleep(0.4)  # Each look costs the system a little.
            return work["joined"] >= payments and time.monotonic() - changed_s > _QUIET_S

        self.processes[-1].wait_for(quiet, "learning to end", _LONGEST_DRAIN_S)
        return spent_s

    def stop(self):
        """Returns the bytes that it leaves on disk."""
        for process in self.processes:
            process.stop(signal.SIGTERM)
        return folder_bytes(self.deployment.folder / "state")


class Peer(System):
    def start(self, name, commit_s):
        (environment, script), folder = _PEERS[name], self.deployment.folder
        arguments = [self.topics.bootstrap, self.topics.prefix, folder, str(commit_s)]
        command = [python_of(environment), PEERS / f"{script}.py", *arguments]
        self.processes.append(Process(command, os.environ, folder / "peer.log"))

    def work(self):
        return json.loads(re.findall(r"^\{.*\}$", self.processes[0].log(), re.MULTILINE)[-1])


class Pehra(System):
    def start(self, name, commit_s):
        commands = ["score", "learn"] + ["score"] * (name == "pair")
        for process in [self.deployment.start(command) for command in commands]:
            process.ready()

    def work(self):
        metrics = _metrics(self.processes[1])
        joined, cached = metrics["joined_payments_total"], metrics["cached_payments"]
        work = {"joined": joined, "learnt": metrics["examples_total"], "expired": joined - cached}
        return {name: int(count) for name, count in work.items()}

    def lag(self):
        """Payments that are scored and not yet joined, and offsets that the trainer has yet to read."""
        metrics = [_metrics(process) for process in self.processes]
        scored, learner = sum(each["scores_total"] for each in metrics), metrics[1]
        unjoined = max(scored - learner["joined_payments_total"], 0)
        return {"payments": unjoined, "train_offsets": learner["lag_offsets", "train"]}


@contextmanager
def running(name, broker, commit_s, **settings):
    """A system on new topics. `commit_s` is Quix's commit interval, and `settings` are Pehra's."""
    with (
        tempfile.TemporaryDirectory(prefix="pehra-bench-") as folder,
        Topics(*broker) as topics,
        Deployment(topics.bootstrap, topics.prefix, Path(folder), **settings) as deployment,
    ):
        system = (Peer if name in _PEERS else Pehra)(topics, deployment)
        system.start(name, commit_s)
        yield system


def folder_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _metrics(process):
    """Sums by name, and by name and stage."""
    sums = Counter()
    for family in text_string_to_metric_families(process.get("/metrics")[1]):
        for sample in family.samples:
            name = sample.name.removeprefix("pehra_")
            sums[name] += sample.value
            sums[name, sample.labels.get("stage")] += sample.value
    return sums
