"""Latency against offered load, by `pehra simulate --rate`.

Pehra first takes in a whole label window of payments, so that every step trains and expires. The peers would
need minutes for that; they start nearly empty, which favours them.
"""

import json
import subprocess
import sys
import time
from statistics import median

from benchmarks.speed import traffic
from benchmarks.speed.systems import TITLES, Pehra, running
from benchmarks.tables import note, table

BUDGET_MS = 200
_QUIX_COMMIT_S = 0.05
_PEER_HISTORY_DAYS = 0.5
_SAMPLE_EVERY_S = 2
_IDLE_S = 10


def measure(options, broker):
    return {TITLES[name]: _steps(name, options, broker) for name in options.systems}


def _steps(name, options, broker):
    ladders = {"pehra": options.ladder, "pair": [], "echo": []}
    with running(name, broker, _QUIX_COMMIT_S) as system:
        ours = isinstance(system, Pehra)
        days = options.history_days if ours else _PEER_HISTORY_DAYS
        take_in(system, traffic.next_days(traffic.simulation(days), days))
        steps = [load(name, system, *step) for step in (options.steps if name in ladders else ())]
        steps += [_idle(system)] if ours and options.steps else []
        for rate in ladders.get(name, options.peer_ladder):
            steps.append(load(name, system, rate, options.rung_seconds))
            if not holds(steps[-1]):
                break
    return steps


def _idle(system):
    began_s = sum(system.cpu_s())
    time.sleep(_IDLE_S)
    return {"rate": 0, "seconds": _IDLE_S, "cpu_s": sum(system.cpu_s()) - began_s}


def take_in(system, history):
    system.topics.send(history)
    with system.topics.counting_scores() as scores:
        system.await_scores(scores, len(history.payments))
    system.settle(len(history.payments))


def load(name, system, rate, seconds):
    work, began_s, lags = system.work(), sum(system.cpu_s()), []
    command = [sys.executable, "-m", "pehra", "simulate", "--json", f"--rate={rate}", f"--seconds={seconds}"]
    with subprocess.Popen(command, env=system.deployment.environment(), stdout=subprocess.PIPE) as simulator:
        while (output := _output(simulator)) is None:
            if isinstance(system, Pehra):
                lags.append(system.lag())
    step = json.loads(output) | {"seconds": seconds, "cpu_s": sum(system.cpu_s()) - began_s, "lags": lags}
    if not step["missing"]:
        system.settle(work["joined"] + step["sent"])
    step |= {kind: count - work[kind] for kind, count in system.work().items()}
    note(f"{TITLES[name]} at {rate:,} a second: {step['latency_ms']} ms; {step['usual_p99_ms']}")
    return step


def _output(simulator):
    try:
        output, _ = simulator.communicate(timeout=_SAMPLE_EVERY_S)
    except subprocess.TimeoutExpired:
        return None
    if simulator.returncode:
        raise subprocess.CalledProcessError(simulator.returncode, simulator.args)
    return output


def holds(step):
    whole = step["kept_rate"] and not step["missing"] and not step["doubled"]
    return whole and step["latency_ms"]["p99"] < BUDGET_MS


def report(results):
    header = ["System", "Rate", "Seconds", "p50 ms", "Usual p99 ms", "p99 ms", "Max ms", "Kept rate", "Cores"]
    header += ["Missing", "Doubled", "Payments a CPU-second", "Learnt", "Expired"]
    header += ["Unjoined payments", "Trainer's lag"]
    idle = {
        title: s["cpu_s"] / s["seconds"] for title, steps in results.items() for s in steps if not s["rate"]
    }
    results = {title: [step for step in steps if step["rate"]] for title, steps in results.items()}
    rows = [[title, *_cells(step)] for title, steps in results.items() for step in steps]
    highest = {
        title: max((s["rate"] for s in steps if holds(s)), default=0) for title, steps in results.items()
    }
    return (
        table("Latency", header, rows)
        + "\nThe usual p99 is the median of each two seconds'. Lags are medians of each third of a step.\n"
        + "".join(_against_echo(results))
        + "".join(f"{title}, with no traffic: {cores:.3f} cores.\n" for title, cores in idle.items())
        + f"Highest rate that held p99 under {BUDGET_MS} ms: "
        + "; ".join(f"{title} {rate:,.0f}" if rate else f"{title} none" for title, rate in highest.items())
    )


def _against_echo(results):
    for ours, echo in zip(results.get(TITLES["pehra"], ()), results.get(TITLES["echo"], ()), strict=False):
        usual, whole = (
            ours["usual_p99_ms"] / echo["usual_p99_ms"],
            ours["latency_ms"]["p99"] / echo["latency_ms"]["p99"],
        )
        yield f"At {ours['rate']:,.0f} a second, over the echo: usual p99 {usual:.2f}, p99 {whole:.2f}.\n"


def _cells(step):
    p50, p99, worst = (step["latency_ms"].get(name) for name in ("p50", "p99", "max"))
    latencies = [p50, step["usual_p99_ms"], p99, worst]
    counts = [step["missing"], step["doubled"], step["scored"] / step["cpu_s"]]
    return [
        *map(_number, [step["rate"], step["seconds"], *latencies]),
        "yes" if step["kept_rate"] else "NO",
        f"{step['cpu_s'] / step['seconds']:.2f}",
        *map(_number, [*counts, step.get("learnt"), step.get("expired")]),
        *(_thirds([lag[name] for lag in step["lags"]]) for name in ("payments", "train_offsets")),
    ]


def _number(value):
    return "–" if value is None else f"{value:,.0f}"


def _thirds(samples):
    if (third := len(samples) // 3) == 0:
        return "–"
    return " / ".join(
        _number(median(part)) for part in (samples[:third], samples[third:-third], samples[-third:])
    )
