"""Seconds from the launch of `pehra score` to the read of its first score, on topics that it must create.

It runs from a copy of the package with no right to write, and a kernel cache that starts empty.
Root ignores such rights, so the copy is also checked to be unchanged.
"""

import compileall
import shutil
import sys
import time
from pathlib import Path

import pehra
from benchmarks.speed import traffic
from benchmarks.speed.systems import peak_mib
from benchmarks.speed.topics import Topics
from tests.support.deployment import Deployment, Process


def runs(folder, broker):
    payments = traffic.next_days(traffic.simulation(1), 0.05)
    install = _read_only_copy(folder / "install")
    before = _listing(install)
    elsewhere = {"PYTHONPATH": str(install), "NUMBA_CACHE_DIR": str(folder / "kernels")}
    for interface in ("`pehra score` to its first score, compiling", "`pehra score` to its first score"):
        yield {"interface": interface} | _launch(broker, payments, folder, elsewhere)
    if _listing(install) != before:
        raise RuntimeError("The scorer wrote to its install")


def _launch(broker, payments, folder, variables):
    with (
        Topics(*broker) as topics,
        Deployment(topics.bootstrap, topics.prefix, folder) as deployment,
        topics.counting_scores() as scores,
    ):
        topics.send(payments)
        command, began_s = [sys.executable, "-m", "pehra", "score"], time.monotonic()
        scorer = Process(command, deployment.environment() | variables, folder / "score.log")
        deployment.processes.append(scorer)
        scorer.wait_for(scores, "the first score", 600)
        return {"wall_s": time.monotonic() - began_s, "peak_mib": peak_mib(scorer)}


def _read_only_copy(install):
    """With bytecode, as pip leaves it."""
    shutil.copytree(
        Path(pehra.__file__).parent, install / "pehra", ignore=shutil.ignore_patterns("__pycache__")
    )
    compileall.compile_dir(install, quiet=1)
    for path in (*install.rglob("*"), install):
        path.chmod(0o555 if path.is_dir() else 0o444)
    return install


def _listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
