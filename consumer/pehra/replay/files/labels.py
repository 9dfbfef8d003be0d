"""A file of labels, in order of time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from pehra.compiled import Array
from pehra.errors import PehraError
from pehra.features.local_time import local_ms
from pehra.messages.events import LABEL
from pehra.messages.fields import LabelReader
from pehra.messages.hashing import hash_ids
from pehra.replay.files.formats import opened
from pehra.replay.files.frames import table_of
from pehra.replay.files.headers import lacking
from pehra.replay.files.mapped_table import MappedTable, wanted_names
from pehra.replay.files.rejects import Rejects
from pehra.replay.files.table import Table, time_order
from pehra.settings import Settings
from pehra.settings.input import Input
from pehra.units import DAY_MS

_HOW_TO_MAP = "--label-column {}=HEADER"
_GUARDED_ID = r"""^(?:'(.+)|="(.*)"|(\d+)[.,]00?)$"""
_GROUPED_ID = r"^\d{1,3}(,\d{2,3})*,\d{3}$"


@dataclass(frozen=True)
class LabelFile:
    rows: Array
    """LABEL rows. Those with no time have 0, and so come first."""
    ids: pl.Series
    rejects: Rejects
    dates_only: bool
    """Whether most times were bare dates, and have been moved to the end of their day."""
    notes: list[str]
    trusted_sources: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.rows)

    def matched_to(self, payment_ids: Iterable[pl.Series], strays: Array) -> "LabelFile":
        """Mend each id that matches a payment only when a spreadsheet's marks are ignored; see `bare_ids`.

        `payment_ids` come some at a time. `strays` says which labels match no payment as they are written.
        """
        places = np.flatnonzero(strays)
        written = self.ids.gather(places)
        meant = _meant_ids(written, payment_ids)
        if meant.equals(written):
            return self
        rows = self.rows.copy()
        rows["id"][places] = hash_ids(meant.to_list())
        return replace(self, rows=rows, ids=self.ids.clone().scatter(places, meant))


def read_labels(path: Path, settings: Settings, all_fraud: bool = False) -> LabelFile:
    """`all_fraud` is for a plain list of reports, which has no column to say so."""
    with opened(path, wanted_names(_reader(settings, all_fraud))) as table:
        return _read(str(path), table, settings, all_fraud)


def labels_from_frame(frame: pl.DataFrame, settings: Settings) -> LabelFile:
    """From columns id, fraud and time_ms, and source if there is one."""
    labels = frame.lazy().select("id", "fraud", "^source$", time=pl.col("time_ms").replace(0, None))
    own_layout = settings.model_copy(update={"input": Input(time_format="epoch_ms")})
    return _read("the frame", table_of("the frame", labels), own_layout)


def _reader(settings: Settings, all_fraud: bool) -> LabelReader:
    reader = LabelReader(settings, all_fraud)
    reader.add("date", str)
    # Live, a label counts from when it arrives. Here only its time can say when that was.
    reader.fields["time"] = replace(reader.fields["time"], strict=True)
    return reader


def _read(name: str, table: Table, settings: Settings, all_fraud: bool = False) -> LabelFile:
    mapped = MappedTable(name, table, _reader(settings, all_fraud), {"id"}, _HOW_TO_MAP)
    if all_fraud and "fraud" in mapped.found:
        raise PehraError(f"{name} has a fraud column, so --all-fraud has no use. Leave it out.")
    if not (all_fraud or mapped.found.keys() & {"fraud", "outcome"}):
        how = f"{_HOW_TO_MAP}, or if every row is a fraud report, add --all-fraud"
        raise lacking(name, table, {"fraud": (settings.input.label_columns.get("fraud", "fraud"),)}, how)
    reader = _reader(
        settings.with_input(label_columns=settings.input.label_columns | mapped.titles), all_fraud
    )
    read, ids = bytearray(), pl.Series(dtype=pl.String)
    for chunk in mapped.chunks(reader):
        rows, its_ids, _ = reader.read(chunk)
        mapped.tally.add(chunk)
        read += rows.tobytes()
        ids.append(pl.Series(its_ids, dtype=pl.String))
    rows = np.frombuffer(read, LABEL)
    dated = _dated(rows["time_ms"], {settings.input.timezone or settings.timezone, ZoneInfo("UTC")})
    rows["time_ms"][dated] += DAY_MS - 1  # taken as midnight, a report would come before it was made
    if (order := time_order(rows["time_ms"])) is not None:
        ids = ids.gather(order)
        for field in LABEL.names or ():  # in place, which spares a second copy of all the rows
            rows[field] = rows[field][order]
    notes = [f"Labels: {note}" for note in mapped.tally.notes() + mapped.unused(["time"])]
    return LabelFile(rows, ids, mapped.rejects(), bool(dated.any()), notes, settings.labels.sources)


def _dated(times_ms: Array, zones: set[ZoneInfo]) -> Array:
    """Which times are bare dates. A spreadsheet or Parquet keeps a date as its midnight."""
    timed = times_ms != 0
    midnight: Array = timed & np.any([local_ms(times_ms, zone) % DAY_MS == 0 for zone in zones], axis=0)
    return midnight if 2 * midnight.sum() > timed.sum() else np.zeros_like(midnight)


def _meant_ids(written: pl.Series, payment_ids: Iterable[pl.Series]) -> pl.Series:
    """The payment that each id clearly stands for: the one with its bare form, or the only one like it."""
    wanted, id_, bare = bare_ids(written), pl.col("id"), pl.col("bare")
    parts = (pl.DataFrame({"id": ids, "bare": bare_ids(ids)}) for ids in payment_ids)
    alike = pl.concat(part.filter(bare.is_in(wanted.implode())) for part in parts).unique()
    clear = alike.filter((id_ == bare) | bare.is_unique())
    return wanted.replace_strict(clear["bare"], clear["id"], default=written)


def bare_ids(ids: pl.Series) -> pl.Series:
    """Without what a spreadsheet adds to an id.

    >>> bare_ids(pl.Series(["'002", '="003"', "4.0", "1,234", "T1.0"])).to_list()
    ['002', '003', '4', '1234', 'T1.0']
    """
    ids = ids.str.replace(_GUARDED_ID, "$1$2$3")
    return ids.str.replace_all(",", "", literal=True).zip_with(ids.str.contains(_GROUPED_ID), ids)
