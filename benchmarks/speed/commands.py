"""Commands, timed from launch to exit."""

import compileall
import json
import subprocess
import sys
from pathlib import Path

import pehra
import pehra_sim

PEHRA = [sys.executable, "-m", "pehra"]

# Linux counts a parent's memory into its child's peak, so a small process stands between this one and it.
_STOPWATCH = """
import json, resource, subprocess, sys, time
began_s = time.monotonic()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
wall_s, used = time.monotonic() - began_s, resource.getrusage(resource.RUSAGE_CHILDREN)
cpu_s, peak_mib = used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
print(json.dumps({"wall_s": wall_s, "cpu_s": cpu_s, "peak_mib": peak_mib}))
"""


def timed(*command, environment=None):
    stopwatch = [sys.executable, "-c", _STOPWATCH, *map(str, command)]
    return json.loads(subprocess.run(stopwatch, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def simulated(folder, *options):
    timed(*PEHRA, "simulate", *options, "--out", folder)
    return folder / "payments.csv"


def replay(file, *options):
    return [*PEHRA, "replay", file, "--label-delay", "7d", *options]


def warm_up(folder, *options):
    """Leave bytecode, as pip does, and machine code, as the first run on a machine does."""
    for package in (pehra, pehra_sim):
        compileall.compile_dir(Path(package.__file__).parent, quiet=1)
    timed(*replay(simulated(folder / "warm-up", "--days=12", "--payers=2000"), *options))
