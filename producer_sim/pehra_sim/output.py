"""Ticks as the public JSON messages, and as CSV files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from pehra_sim.clock import IST_OFFSET_MS
from pehra_sim.errors import SimulatorError
from pehra_sim.simulation import Tick

_TIME = (
    (pl.col("time_ms") + IST_OFFSET_MS).cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.3f+05:30")
).alias("time")
_RUPEES = (pl.col("amount_paise").cast(pl.Decimal(18, 2)) / 100).alias("amount")
_PAYMENT_FIELDS = ("id", _TIME, "payer", "payee", _RUPEES, "device", "kind", "channel", "mcc")
_LABEL_FIELDS = ("id", "fraud", _TIME, "source")


class Totals(NamedTuple):
    payments: int = 0
    frauds: int = 0
    labels: int = 0

    def plus(self, tick: Tick) -> "Totals":
        frauds = int(tick.payments["fraud"].sum())
        return Totals(
            self.payments + len(tick.payments), self.frauds + frauds, self.labels + len(tick.labels)
        )


def payment_messages(payments: pl.DataFrame) -> list[bytes]:
    """One JSON message for each payment, without the truth."""
    return _json(payments.select(_PAYMENT_FIELDS).with_columns(pl.col("amount").cast(pl.Float64)))


def label_messages(labels: pl.DataFrame) -> list[bytes]:
    return _json(labels.select(_LABEL_FIELDS))


def write_files(ticks: Iterable[Tick], folder: Path) -> Totals:
    """Write payments.csv, with the truth in its `fraud` column, and labels.csv, a tick at a time."""
    totals = Totals()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _whole(folder / "payments.csv") as payments, _whole(folder / "labels.csv") as labels:
            for number, tick in enumerate(ticks):
                tick.payments.select(*_PAYMENT_FIELDS, "fraud").write_csv(payments, include_header=not number)
                tick.labels.select(_LABEL_FIELDS).write_csv(labels, include_header=not number)
                totals = totals.plus(tick)
    except OSError as error:
        cause = error.strerror or error  # polars gives no strerror
        raise SimulatorError(f"Cannot write to {folder}: {cause}. Choose another folder.") from None
    return totals


@contextmanager
def _whole(path: Path) -> Iterator[BinaryIO]:
    """A file that takes this name only once it is complete."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _json(frame: pl.DataFrame) -> list[bytes]:
    return frame.write_ndjson().encode().splitlines()
