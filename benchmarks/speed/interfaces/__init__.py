"""One table of every interface that users call, each on a small input and on large ones.

Every figure is from a single run, with code that is already compiled unless its row says otherwise.
"""

import tempfile
from itertools import chain
from pathlib import Path

from benchmarks.speed.commands import warm_up
from benchmarks.speed.interfaces import deployed, estimators, first_start, offline
from benchmarks.tables import column, note, table


def measure(options, broker):
    """Each part yields runs: dicts of `interface`, `size`, `unit`, `wall_s`, and perhaps more."""
    with tempfile.TemporaryDirectory(prefix="pehra-bench-") as name:
        folder, results = Path(name), {}
        warm_up(folder, "--report", folder / "report.html", "--save-model", folder / "warm-up.model")
        for run in chain(
            offline.runs(folder, options.sizes),
            deployed.runs(folder, broker, options.stored),
            first_start.runs(folder, broker),
            estimators.runs(),
        ):
            note(f"{run['interface']}: {_seconds(run['wall_s'])} s")
            results.setdefault(run["interface"], []).append(run)
    return results


def report(results):
    rows = [
        [
            interface,
            f"{_each(runs, 'size', '{:,}'.format)} {runs[0].get('unit', '')}".strip(),
            _each(runs, "wall_s", _seconds),
            _each(runs, "peak_mib", "{:,.0f}".format),
            _each(runs, "speed_up", "{:.1f}".format),
        ]
        for interface, runs in results.items()
    ]
    return table(
        "Interfaces", ["Interface", "Sizes", "Seconds", "Peak MiB", "Times scikit-learn's speed"], rows
    )


def _each(runs, name, written):
    return " / ".join(written(value) for value in column(runs, name) if value is not None)


def _seconds(seconds):
    """To two digits, and with no exponent."""
    return f"{seconds:.0f}" if seconds >= 10 else f"{float(f'{seconds:.2g}'):f}".rstrip("0").rstrip(".")
