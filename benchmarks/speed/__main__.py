"""Pehra's speed beside its Python peers, on a real broker. Run it on a quiet Linux machine.

    make bench ARGS="--file payments.csv"
    make bench ARGS="throughput --systems pehra --repeats 1"
    make bench ARGS="latency --systems pehra --steps 8600:30 --ladder"

Each part's module gives its method. Tables show the median of the repeats, then the least and the most.
"""

import argparse
import json
import os
import platform
import signal
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path

from benchmarks.speed import (
    explain,
    interfaces,
    latency,
    plot,
    reading,
    replay,
    rules,
    scale,
    serve,
    throughput,
)
from benchmarks.speed.systems import TITLES
from benchmarks.tables import note
from tests.support.broker import Broker

_PARTS = {
    "throughput": throughput,
    "latency": latency,
    "serve": serve,
    "explain": explain,
    "rules": rules,
    "interfaces": interfaces,
    "reading": reading,
    "replay": replay,
    "scale": scale,
}
_ON_KAFKA = {"throughput", "latency", "serve", "explain", "rules", "interfaces"}
_RESULTS = Path(__file__).parents[1] / "results"


class _Help(argparse.RawDescriptionHelpFormatter, argparse.ArgumentDefaultsHelpFormatter):
    pass


def _options():
    parser = argparse.ArgumentParser("make bench", description=__doc__, formatter_class=_Help)
    add = parser.add_argument

    def numbers(name, default, about):
        add(name, nargs="*", type=int, default=default, metavar="N", help=about)

    add("parts", nargs="*", default=list(_PARTS), help="what to measure")
    add("--systems", nargs="+", choices=TITLES, default=list(TITLES), help="whom to measure")
    add("--repeats", type=int, default=3, help="runs behind each median")
    add("--bootstrap", help="use this broker, and do not start one")
    add("--broker-data", type=Path, help="that broker's log.dirs, to measure bytes in Kafka")
    add("--payments", type=int, default=300_000, help="throughput, scale: payments in a run")
    add("--steps", nargs="*", type=_step, default=[(8600, 300), (1000, 30)], help="latency: RATE:SECONDS")
    numbers("--ladder", [16_000, 25_000, 32_000, 40_000, 50_000], "latency: rates, until one fails")
    numbers("--peer-ladder", [1000, 2000, 4000, 8600, 16_000], "latency: the same for the peers")
    add("--rung-seconds", type=float, default=10, help="latency: the time at each rate of a ladder")
    add("--history-days", type=float, default=46, help="latency: days that Pehra takes in first")
    add("--request-seconds", type=float, default=30, help="serve: the time at 1,000 requests a second")
    numbers(
        "--request-ladder", [2000, 3000, 4000, 6000, 8000, 12_000, 16_000], "serve: rates, until one fails"
    )
    numbers("--rule-rates", [1000, 8600], "rules: rates, each for --rung-seconds")
    numbers("--sizes", [100, 1_000_000, 10_000_000], "interfaces: payments in a file")
    numbers("--stored", [100, 1_000_000], "interfaces: payments that a deployment holds")
    numbers("--rows", [10_000, 10_000_000], "reading: rows in a file")
    add("--file", type=Path, help="replay: payments with a fraud column; without it, simulated ones")
    add("--river-replays", type=int, default=1, help="replay: runs of River, which take minutes")
    numbers("--payers", [100_000, 1_000_000], "scale: payers")
    numbers("--cached", [1_000_000, 10_000_000], "scale: cached payments; explain takes the largest")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(_PARTS):
        parser.error(f"{', '.join(unknown)} is not one of {', '.join(_PARTS)}")
    if options.file and not options.file.is_file():
        parser.error(f"there is no file {options.file}")
    return options


def _step(text):
    rate, seconds = text.split(":")
    return int(rate), float(seconds)


@contextmanager
def _own_broker():
    """With the JVM's full compiler, warmed by many small transactions. Yields its address and data folder."""
    os.environ["_JAVA_OPTIONS"] = "-XX:TieredStopAtLevel=4"
    with tempfile.TemporaryDirectory(prefix="pehra-bench-") as data, Broker({"log.dirs": data}) as started:
        broker = started.bootstrap, Path(data)
        note("Warming the broker")
        load = argparse.Namespace(
            systems=["pehra"], history_days=5, steps=[(8600, 20)], ladder=[], peer_ladder=[]
        )
        latency.measure(load, broker)
        yield broker


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options, stem = _options(), _RESULTS / f"speed-{datetime.now():%Y%m%d-%H%M%S}"
    machine = {"cores": os.cpu_count(), "python": platform.python_version(), "load": os.getloadavg()[0]}
    results, broker = {"options": vars(options), "machine": machine}, (options.bootstrap, options.broker_data)
    _RESULTS.mkdir(exist_ok=True)
    with ExitStack() as stack:
        if _ON_KAFKA & set(options.parts) and not options.bootstrap:
            broker = stack.enter_context(_own_broker())
        for name in options.parts:
            results[name] = _PARTS[name].measure(options, broker)
            stem.with_suffix(".json").write_text(json.dumps(results, indent=1, default=str))
            print(_PARTS[name].report(results[name]), end="\n\n", flush=True)
    drawn = plot.draw(results, stem.with_suffix(".png"))
    note(f"Saved {stem}.json{' and .png' * drawn}")


if __name__ == "__main__":
    main()
