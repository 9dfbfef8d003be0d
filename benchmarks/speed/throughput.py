"""Payments for each CPU-second, while draining a backlog.

Each system first scores and learns a day of payments, so start-up is left out. The rest then appears at once.
It covers four label windows, so three quarters of it also expires before the clock stops. The last two days
follow once that is scored: partitions are read in turns, and old payments can wait behind newer ones until
time moves on. Pehra's scorer is measured beside its learner, and so serves a real model.
"""

from statistics import median

from benchmarks.speed import traffic
from benchmarks.speed.systems import TITLES, peak_mib, running
from benchmarks.tables import column, note, spread, table
from pehra.settings.labels import LabelSettings

_DAYS = 180
_QUIX_COMMIT_S = 1.0
_LEAST_WORK = 0.9
SCORER, BOTH = "Pehra, scorer", "Pehra, scorer and learner"
_RATIOS = [(BOTH, TITLES["river"], 5), (BOTH, TITLES["quix"], 15), (SCORER, TITLES["floor"], 0.25)]


def measure(options, broker):
    simulation = traffic.simulation(_DAYS, options.payments)
    parts = [traffic.next_days(simulation, days) for days in (1, _DAYS - 3, 2)]
    runs = {}
    for _ in range(options.repeats):
        for name in (name for name in options.systems if name not in ("echo", "pair")):
            for title, run in drain(name, broker, *parts).items():
                note(f"{title}: {run['per_cpu_s']:,.0f} payments a CPU-second")
                runs.setdefault(title, []).append(run)
    return runs


def drain(name, broker, first, backlog, last):
    count = len(backlog.payments) + len(last.payments)
    total = len(first.payments) + count
    with running(name, broker, _QUIX_COMMIT_S) as system, system.topics.counting_scores() as scores:
        system.topics.send(first)
        system.await_scores(scores, len(first.payments))
        system.settle(len(first.payments))
        with system.topics.holding(backlog):
            began_s = system.cpu_s()
        system.await_scores(scores, total - len(last.payments))
        system.topics.send(last)
        system.await_scores(scores, total)
        scoring_s = system.cpu_s()[0] - began_s[0]
        spent_s = [end - start for start, end in zip(began_s, system.settle(total), strict=True)]
        work, peaks = system.work(), [peak_mib(process) for process in system.processes]
        _check(name, work | {"scored": scores()}, total, backlog)
        disk_bytes, kafka_bytes = system.stop(), system.topics.written_bytes()
    whole = work | {
        "per_cpu_s": count / sum(spent_s),
        "cpu_s": spent_s,
        "peak_mib": sum(peaks),
        "disk_bytes": disk_bytes / (count - backlog.older_than(LabelSettings().window_ms)),
        "kafka_bytes": kafka_bytes and kafka_bytes / total,
    }
    if name == "pehra":
        return {SCORER: {"per_cpu_s": count / scoring_s, "peak_mib": peaks[0]}, BOTH: whole}
    return {TITLES[name]: whole}


def _check(name, work, total, backlog):
    """A system that skipped work has no speed."""
    rules = LabelSettings()
    due = {"learnt": backlog.older_than(rules.wait_ms), "expired": backlog.older_than(rules.window_ms)}
    if work["scored"] != total or any(work[w] < _LEAST_WORK * due[w] for w in due.keys() & work.keys()):
        raise RuntimeError(f"{TITLES[name]} did {work}, but of {total:,} payments {due} were due")


def report(results):
    header = ["System", "Payments a CPU-second", "Peak MiB", "Disk bytes a cached payment"]
    header += ["Kafka bytes a payment", "Learnt", "Expired"]
    names = ("per_cpu_s", "peak_mib", "disk_bytes", "kafka_bytes", "learnt", "expired")
    rows = [[title, *(spread(column(runs, name)) for name in names)] for title, runs in results.items()]
    speed = {title: median(column(runs, "per_cpu_s")) for title, runs in results.items()}
    ratios = [
        f"\n- {ours}: {speed[ours] / speed[theirs]:.2f} times the {theirs} (target: {target})"
        for ours, theirs, target in _RATIOS
        if ours in speed and theirs in speed
    ]
    return table("Throughput", header, rows) + "".join(ratios)
