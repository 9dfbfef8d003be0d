"""A table whose columns have been matched to fields."""

from collections.abc import Collection, Iterator

import polars as pl

from pehra.errors import PehraError
from pehra.messages.fields import EventReader
from pehra.replay.files.chunk import Chunk, Columns
from pehra.replay.files.headers import find_columns, lacking
from pehra.replay.files.numbers import NumberColumn
from pehra.replay.files.rejects import Rejects, Tally
from pehra.replay.files.table import Table
from pehra.replay.files.times import TimeColumn
from pehra.settings import Settings


def with_input(settings: Settings, **changes: object) -> Settings:
    return settings.model_copy(update={"input": settings.input.model_copy(update=changes)})


def wanted_names(reader: EventReader) -> set[str]:
    """What the header row is known by."""
    return {
        name for field in reader.fields.values() for one in field.sources for name in (one, one.split(".")[0])
    }


class Sheet:
    def __init__(
        self, name: str, table: Table, reader: EventReader, required: Collection[str], how_to_map: str
    ) -> None:
        self.name, self.table, self.tally = name, table, Tally()
        sources = {name: field.sources for name, field in reader.fields.items()}
        named = {
            name
            for name, its in sources.items()
            if its[0] and (name in reader.sources or name.startswith("where "))
        }
        self.found = find_columns(name, table, sources, {*named, *reader.sources})
        """The path of each field that the headers show."""
        needed = {*required, *named} if table.has_header_row else required
        if missing := {
            name: its for name, its in sources.items() if name in needed and name not in self.found
        }:
            raise lacking(name, table, missing, how_to_map)
        later = {name: field.paths[0] for name, field in reader.fields.items() if name not in ("id", "date")}
        self.paths = self.found if table.has_header_row else later | self.found
        self.titles = {
            name: ".".join(path) for name, path in self.found.items() if name in ("time", "date", "amount")
        }
        """The headers that may name a zone or a currency."""

    def chunks(self, reader: EventReader, numbers: Collection[str] = ()) -> Iterator[Chunk]:
        """Each chunk, ready for the reader. `numbers` are the fields that people may have written as such."""

        def all_times() -> Iterator[pl.Series]:
            return (text for chunk in self.chunks(reader) if (text := chunk.time_text()) is not None)

        times = TimeColumn(self.name, reader.times, all_times)
        columns = Columns(
            self.name, self.paths, times, {name: NumberColumn(name == "amount") for name in numbers}
        )
        for cells in self.table.chunks(list(self.paths.values())):
            chunk = Chunk(cells, columns)
            reader.screen(chunk)
            yield chunk

    def rejects(self) -> Rejects:
        """Call once every chunk is in the tally. Refuses a file of which no row could be read."""
        rejects = self.tally.rejects()
        if rejects and not self.tally.kept:
            raise PehraError("\n  ".join([f"No row of {self.name} can be read:", *rejects.commonest()]))
        return rejects
