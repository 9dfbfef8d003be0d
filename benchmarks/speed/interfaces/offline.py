"""The commands that need no Kafka.

Each file is the simulator's `ring` over 60 days, with as many payers as its size takes, so that the larger
one has larger tables too. Every payment has a label, 7 days late.
"""

from benchmarks.speed.commands import PEHRA, replay, timed
from pehra_sim import load_scenario

_DAYS = 60
_FEWEST_PAYERS = 100


def runs(folder, sizes):
    for command in ("--help", "replay --help", "topics"):
        yield {"interface": f"`pehra {command}`"} | timed(*PEHRA, *command.split())
    for size in sizes:
        options = simulation_of(size, _DAYS)
        file, page = folder / "payments.csv", folder / "report.html"
        commands = {
            "simulate --out": [*PEHRA, "simulate", *options, "--out", folder],
            "replay --scores": replay(file, "--scores", folder / "scores.csv"),
            "replay --report": replay(file, "--report", page),
        }
        for name, command in commands.items():
            yield {"interface": f"`pehra {name}`", "size": size, "unit": "payments"} | timed(*command)


def simulation_of(payments, days):
    """The options of `pehra simulate` for about so many payments. A very few take fewer days."""
    payer_days = payments / load_scenario("ring").payments_per_payer_day
    payers = max(round(payer_days / days), _FEWEST_PAYERS)
    return f"--payers={payers}", f"--days={payer_days / payers}"
