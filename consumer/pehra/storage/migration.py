"""Converts a disk cache of format 1, which was a RocksDB database, into segments."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from pehra.arrays import conformed
from pehra.compiled import Array
from pehra.errors import DamagedCache
from pehra.index import ABSENT
from pehra.labels.rule import KNOWN
from pehra.labels.waiting import EARLY, HELD, PARKED, PENDING, WaitingLabels
from pehra.messages import wire
from pehra.messages.internal import Scored
from pehra.model.basis import Basis
from pehra.storage.cache import Cache
from pehra.storage.folder import CacheFolder
from pehra.storage.join_state import JoinCheckpoint, JoinSnapshot
from pehra.storage.pages import Cached
from pehra.units import HOUR_MS

_PAGE_ROWS = 64
_LABEL = np.dtype([("id", "<u8", 2), ("time_ms", "<i8"), ("verdict", "u1")])
_KNOWN = np.dtype([("label", "u1"), ("failed", "?"), ("label_ms", "<i8")])
_SCORED = np.dtype(
    [
        ("id", "<u8", 2),
        *((name, "<u8") for name in ("payer", "payee", "device")),
        *((name, "<i8") for name in ("time_ms", "amount_paise")),
        *((name, "<f4") for name in ("margin", "weight")),
        ("surprise", "i1"),
        ("action", "u1"),
        *((name, "?") for name in ("failed", "late", "warm", "ordinary")),
    ]
)


class _Extent(Struct):
    start: int
    end: int
    layouts: list[tuple[str, ...]]


class _Stored(Struct):
    offset: int
    state: JoinCheckpoint
    extent: _Extent
    early: dict[int, int]
    """Like the next two: for each hour at which labels are due, how many blobs hold them."""
    parked: dict[int, int]
    suspects: dict[int, int]


def migrate(folder: CacheFolder, basis: Basis, window_ms: int) -> None:
    """The snapshot is written last, so a conversion that is cut short begins again."""
    if folder.snapshot_path.exists() or not (folder.path / "CURRENT").exists():
        return
    with folder.guarded():
        database = _open(folder.path)
        try:
            if _get(database, "format") != f"1 {folder.deployment}".encode():
                raise DamagedCache("belongs to other topics")
            stored: _Stored = wire.decode(_get(database, "stored"), _Stored)
            cache = Cache(folder.path, basis)
            for scored, known in _pages(database, stored.extent):
                cache.append(Cached(scored.rows, basis.adopt_codes(scored.features, scored.codes), known))
                # Format 1 kept wrong dates, and a page's median leaves them out.
                stored.state.time.now_ms = int(np.median(scored.rows["time_ms"]))
                cache.age(stored.state.time.now_ms, window_ms)
            labels = _waiting_labels(database, stored, cache)
        finally:
            database.close()
        folder.casebook_path.touch()  # an empty one, since format 1 kept no reasons
        folder.write(JoinSnapshot(stored.offset, stored.state, cache.flush(), labels.rows()))
        cache.tidy(folder.snapshot_path, folder.casebook_path)


def _open(path: Path) -> Any:
    from rocksdict import Options, Rdict

    try:
        return Rdict(str(path), Options(raw_mode=True), {"ids": Options(raw_mode=True)})
    except Exception as error:  # rocksdict raises nothing more exact
        raise DamagedCache(f"of format 1 cannot be opened ({error})") from None


def _get(database: Any, key: str, missing: bytes | None = None) -> bytes:
    try:
        value: bytes | None = database.get(key.encode(), missing)
    except Exception as error:
        raise DamagedCache(f"of format 1 is damaged ({error})") from None
    if value is None:
        raise DamagedCache("of format 1 has lost some of its files")
    return value


def _pages(database: Any, extent: _Extent) -> Iterator[tuple[Scored, Array]]:
    for number in range(extent.start // _PAGE_ROWS, -(-extent.end // _PAGE_ROWS)):
        page = _get(database, f"page/{number:012}")
        features = extent.layouts[int.from_bytes(page[:2])]
        row_type = [("payment", _SCORED), ("known", _KNOWN), ("codes", "<u2", (len(features),))]
        rows = np.frombuffer(page, row_type, offset=2).copy()
        edited = np.frombuffer(_get(database, f"known/{number:012}", b""), _KNOWN)
        rows["known"][: len(edited)] = edited
        yield Scored(rows["payment"].copy(), features, rows["codes"].copy()), conformed(rows["known"], KNOWN)


def _waiting_labels(database: Any, stored: _Stored, cache: Cache) -> WaitingLabels:
    waiting = WaitingLabels()
    for name, why in (("early", EARLY), ("parked", PARKED), ("suspects", HELD)):
        for hour, blobs in sorted(getattr(stored, name).items()):
            data = b"".join(_get(database, f"{name}/{hour}/{number + 1}") for number in range(blobs))
            labels = conformed(np.frombuffer(data, _LABEL), PENDING)
            labels["time_ms"][labels["time_ms"] == 0] = stored.state.time.now_ms
            # An early label stayed in its blob after its payment had come and it had been applied.
            waiting.put(labels[(cache.find(labels["id"]) == ABSENT) | (why != EARLY)], why, hour * HOUR_MS)
    return waiting
