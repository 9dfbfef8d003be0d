"""A table whose columns have been matched to fields."""

from collections.abc import Collection, Iterator

import polars as pl

from pehra.errors import PehraError
from pehra.messages.fields import EventReader
from pehra.replay.files.chunk import Chunk, ColumnReaders
from pehra.replay.files.headers import find_columns, lacking
from pehra.replay.files.numbers import NumberColumn
from pehra.replay.files.rejects import Rejects, Tally
from pehra.replay.files.table import Table
from pehra.replay.files.times import TimeColumn

_MAY_NAME_A_UNIT = ("time", "date", "amount")


def wanted_names(reader: EventReader) -> set[str]:
    """The names that a header row is likely to have, by which it is told from a title above it."""
    return {
        name for field in reader.fields.values() for one in field.sources for name in (one, one.split(".")[0])
    }


class MappedTable:
    def __init__(
        self, name: str, table: Table, reader: EventReader, required: Collection[str], how_to_map: str
    ) -> None:
        self.name, self.table, self.tally = name, table, Tally()
        fields = reader.fields
        mapped = {key for key in fields if key in reader.sources or key.startswith("where ")}
        columns = {
            key: find_columns(name, table, field, key in mapped)
            for key, field in fields.items()
            if field.sources[0]
        }
        self.found = {key: paths for key, paths in columns.items() if paths}
        """The paths of each field that the headers show."""
        needed = {*required, *mapped} if table.has_header_row else required
        if missing := {
            key: fields[key].sources for key in columns if key in needed and key not in self.found
        }:
            raise lacking(name, table, missing, how_to_map)
        self._paths = dict(self.found)
        if not table.has_header_row:  # a key may first appear on the last line
            for key in columns.keys() - ({"id", "date"} - self.found.keys()):
                self._paths[key] = list(dict.fromkeys([*columns[key], *fields[key].paths]))
        self.titles = {
            key: ".".join(paths[0])
            for key, paths in self.found.items()
            if key in _MAY_NAME_A_UNIT and len(fields[key].sources) == 1
        }
        """Those of the headers that may name a zone or a currency, as "Time (UTC)" does."""

    def chunks(self, reader: EventReader, numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Each chunk, ready for the reader. The cells of the fields in `numbers` may look like ₹1,200.50."""

        def all_times() -> Iterator[pl.Series]:
            return (text for chunk in self.chunks(reader) if (text := chunk.time_text()) is not None)

        times = TimeColumn(self.name, reader.times, all_times)
        columns = ColumnReaders(
            self.name, self._paths, times, {name: NumberColumn(name == "amount") for name in numbers}
        )
        for cells in self.table.chunks([path for paths in self._paths.values() for path in paths]):
            chunk = Chunk(cells, columns)
            reader.screen(chunk)
            yield chunk

    def rejects(self) -> Rejects:
        """Call once every chunk is in the tally. Refuses a file of which no row could be read."""
        rejects = self.tally.rejects()
        if rejects and not self.tally.kept:
            raise PehraError("\n  ".join([f"No row of {self.name} can be read:", *rejects.commonest()]))
        return rejects
