"""Snapshots of the model, and a bounded history of them that thins with age."""

from collections.abc import Iterable

from msgspec import Struct

from pehra.compiled import Array
from pehra.messages import wire
from pehra.model.learner import LearnerState
from pehra.units import HOUR_MS, SECOND_MS

MAX_VERSIONS = 32
_PART_BYTES = 900_000


class Snapshot(Struct, frozen=True, tag="snapshot"):
    learner: LearnerState
    reputations: Array


class Part(Struct, frozen=True, tag="part"):
    """A piece of an encoded snapshot, which may be too large for one message.

    `kafka/large_values.py` splits other values, but could not delete a dropped version's pieces, or read one
    version without unpacking all the others.
    """

    name: str
    index: int
    count: int
    data: bytes


class Version(Struct, frozen=True):
    number: int
    written_ms: int
    payment_hour: int
    frauds: int
    reputations: int
    parts: int
    origin: str
    """Empty, or what it was rolled back to or imported from."""


def split(snapshot: Snapshot, name: str) -> list[Part]:
    data = wire.encode(snapshot)
    starts = range(0, len(data), _PART_BYTES)
    return [Part(name, i, len(starts), data[at : at + _PART_BYTES]) for i, at in enumerate(starts)]


def assemble(parts: Iterable[Part]) -> Snapshot:
    snapshot: Snapshot = wire.decode(b"".join(p.data for p in sorted(parts, key=lambda p: p.index)), Snapshot)
    return snapshot


class History(Struct):
    versions: list[Version] = []

    def find(self, number: int) -> Version | None:
        return next((version for version in self.versions if version.number == number), None)

    def due(self, payment_hour: int, now_ms: int) -> bool:
        """Hourly by either clock, though not many times a second when payment time runs fast."""
        if not self.versions:
            return True
        elapsed_ms = now_ms - self.versions[-1].written_ms
        later = payment_hour > self.versions[-1].payment_hour
        return elapsed_ms > (2 * SECOND_MS if later else HOUR_MS)

    def keep(self, number: int, snapshot: Snapshot, now_ms: int, origin: str) -> dict[str, Part | None]:
        """The records to write, by key. None deletes a part of a version that is no longer kept."""
        parts, tally = split(snapshot, str(number)), snapshot.learner.tally
        reputations = len(snapshot.reputations)
        self.versions.append(
            Version(number, now_ms, tally.hour, round(tally.frauds), reputations, len(parts), origin)
        )
        records: dict[str, Part | None] = {f"{number}/{part.index}": part for part in parts}
        if len(self.versions) > MAX_VERSIONS:
            dropped = self.versions.pop(self._first_to_drop())
            records |= {f"{dropped.number}/{i}": None for i in range(dropped.parts)}
        return records

    def _first_to_drop(self) -> int:
        """The version whose loss leaves the smallest gap for its age, or one from more than a month ago."""
        ages_ms = [self.versions[-1].written_ms - version.written_ms for version in self.versions]
        if ages_ms[1] > 30 * 24 * HOUR_MS:
            return 0
        return min(range(1, len(ages_ms) - 1), key=lambda i: (ages_ms[i - 1] + 1) / (ages_ms[i + 1] + 1))
