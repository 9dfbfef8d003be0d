"""Pehra and the peers on public data, which `--data` names. docs/benchmarks.md gives the sources."""

from typing import NamedTuple

from benchmarks.learning.rivals import compete, peers
from benchmarks.learning.streams import days, precision, replayed
from benchmarks.tables import note, table
from pehra.replay.feed import choose_feed
from pehra.replay.files import read_payments
from pehra.settings import Settings
from pehra.units import DAY_MS

_OTHER_WAITS = ("6h", "3d", "8d")


class Protocol(NamedTuple):
    delay_days: int
    """How late every label is."""
    retrain_days: int
    window_days: int
    graded_days: int | None = None
    """At the end of the file. None grades its second half."""
    signals: tuple[str, ...] = ()


_USUAL = Protocol(delay_days=7, retrain_days=7, window_days=56, graded_days=31)
_PROTOCOLS = {
    "handbook": _USUAL,
    "bitcoin-otc": Protocol(1, 30, 2000),
    "sffsd": Protocol(1, 1, 56, signals=("location", "type")),
    "banksim": Protocol(1, 7, 56, signals=("category",)),
}


def public(options):
    files = [*options.data.glob("*.csv*")] if options.data else []
    files = sorted(files + [options.file] * bool(options.file))
    if not files:
        return "Give --data FOLDER, or --file, to compare on payments with a fraud column."
    columns = {file.name.partition(".")[0]: None for file in files}
    for name, file in zip(columns, files, strict=True):
        columns[name] = _grade(file, _PROTOCOLS.get(name, _USUAL), options.quick)
        note(f"{name}: {columns[name]}")
    rows = [[row, *(column[row] for column in columns.values())] for row in columns[name]]
    return table("Average precision on public data", ["Model", *columns], rows)


def _grade(file, protocol, quick):
    signals = {"categorical": protocol.signals}
    payments = read_payments(file, Settings(signals=signals))
    feed, graded = (
        choose_feed(payments, None, protocol.delay_days * DAY_MS),
        slice(len(payments) // 2, len(payments)),
    )
    if protocol.graded_days:
        graded = days(feed, payments.time_ms[-1] + 1, -protocol.graded_days, 0)
    run = replayed(feed, keep_features=True, signals=signals)
    by_wait = {"1d": precision(feed, run.scores, graded)}
    for wait in _OTHER_WAITS[-1:] if quick else _OTHER_WAITS:
        by_wait[wait] = precision(feed, replayed(feed, signals=signals, labels={"wait": wait}).scores, graded)
    best, truth = max(by_wait, key=by_wait.get), payments.fraud[graded]
    rivals = peers(protocol.retrain_days, [protocol.delay_days], [protocol.window_days], quick)
    return {
        "Pehra": f"{by_wait['1d']:.3f}",
        "Pehra, with its best `labels.wait`": f"{by_wait[best]:.3f} ({best})",
        **{name: f"{precision(feed, scores, graded):.3f}" for name, scores in compete(run, graded, rivals)},
        "Pehra's mean score over the fraud rate": f"{run.scores[graded].sum() / (truth == 1).sum():.2f}",
    }
