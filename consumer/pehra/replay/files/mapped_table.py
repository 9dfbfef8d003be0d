"""A table whose columns have been matched to fields."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from pehra.errors import PehraError
from pehra.messages.fields import EventReader
from pehra.replay.files.chunk import Chunk, ColumnReaders
from pehra.replay.files.headers import find_columns, lacking, unused_note
from pehra.replay.files.numbers import NumberColumn
from pehra.replay.files.rejects import Rejects, Tally
from pehra.replay.files.table import Table
from pehra.replay.files.times import TimeColumn
from pehra.replay.words import listed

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
        self._how_to_map = how_to_map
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
        self._refuse_other_files(required)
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

    def _refuse_other_files(self, required: Collection[str]) -> None:
        """A folder of payments may also hold their labels, or the scores of an earlier run."""
        needed = {
            name: {path[:1] for path in paths} for name, paths in self.found.items() if name in required
        }
        for part, headers in self.table.parts.items():
            if absent := [name for name, columns in needed.items() if columns.isdisjoint(headers)]:
                raise PehraError(
                    f"In {self.name}, {part} has no column for {listed(absent, 'or')}, as others there have. "
                    "Name one file, or keep only the parts of one table in the folder."
                )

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

    def unused(self, optional: Sequence[str]) -> list[str]:
        """A note, if a column was not used while one of these fields was not found."""
        used = {path[:1] for paths in self.found.values() for path in paths}
        headers = [header for header in self.table.headers if header not in used and header[0]]
        fields = [name for name in optional if name not in self.found]
        worth_saying = self.table.has_header_row and headers and fields
        return [unused_note(headers, fields, self._how_to_map)] if worth_saying else []

    def rejects(self) -> Rejects:
        """Call once every chunk is in the tally. Refuses a file of which no row could be read."""
        rejects = self.tally.rejects()
        if rejects and not self.tally.kept:
            raise PehraError("\n  ".join([f"No row of {self.name} can be read:", *rejects.commonest()]))
        return rejects
