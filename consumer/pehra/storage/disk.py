"""JOIN's store on RocksDB. It is only a cache of the ledger: it may lag Kafka, never lead it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from rocksdict import (
    BlockBasedIndexType,
    BlockBasedOptions,
    Cache,
    DBCompressionType,
    Options,
    Rdict,
    WriteBatch,
)

from pehra.compiled import Array
from pehra.errors import DamagedCache, FormatError, PehraError
from pehra.index import ABSENT, Index

VERSION = 1
_MIB = 2**20
_ABSENT = ABSENT.to_bytes(8, "little", signed=True)
_FORGOTTEN = -(2**63)
_BLOCK_CACHE = Cache(48 * _MIB)
_LINK = b"\xff" * 16
"""Sorts after every other key."""

_NOT_DAMAGE = (
    "No space left",
    "quota exceeded",
    "Permission denied",
    "Read-only file",
    "Too many open files",
)


class DiskStore:
    def __init__(self, path: Path, deployment: str) -> None:
        self._path = path
        self._pending, self._pending_ids = Index(), [np.empty((0, 2), np.uint64)]
        self._blobs: dict[bytes, bytes | None] = {}
        self._db: Any = None
        with self._guarded():
            path.mkdir(parents=True, exist_ok=True)
            self._db = Rdict(str(path), _page_options(), {"ids": _id_options()})
            self._ids = self._db.get_column_family("ids")
            self._ids_handle = self._db.get_column_family_handle("ids")
            stamp = self._db.get(b"format")
            links = [list(family.keys(from_key=_LINK)) for family in (self._db, self._ids)]
        ours = f"{VERSION} {deployment}".encode()
        if stamp and int(stamp.split()[0]) > VERSION:
            self.close()
            raise FormatError(
                f"A newer Pehra wrote the cache in {path}. Upgrade this one, or delete the folder."
            )
        if links[0] != links[1] or len(links[0]) != (2 if stamp else 0):
            raise self.discard("has lost some of its files")
        if stamp not in (None, ours):
            raise self.discard("belongs to other topics")
        self._flushes = int.from_bytes(links[0][1].removeprefix(_LINK)) if stamp else 0
        if not stamp:
            self.put("format", ours)

    def find(self, ids: Array) -> Array:
        with self._guarded():
            stored = self._ids.get(_keys(ids))
        found = np.frombuffer(bytearray().join([value or _ABSENT for value in stored]), "<i8")
        pending = self._pending.find(ids[:, 0])
        return np.where(pending == ABSENT, found, np.where(pending == _FORGOTTEN, ABSENT, pending))

    def point(self, ids: Array, values: Array) -> None:
        self._pending.put(ids[:, 0], values.astype(np.int64))
        self._pending_ids.append(ids.copy())

    def forget(self, ids: Array) -> None:
        self.point(ids, np.full(len(ids), _FORGOTTEN))

    def get(self, name: str) -> bytes | None:
        if (key := name.encode()) in self._blobs:
            return self._blobs[key]
        with self._guarded():
            blob: bytes | None = self._db.get(key)
        return blob

    def put(self, name: str, blob: bytes | None) -> None:
        self._blobs[name.encode()] = blob

    def flush(self) -> None:
        """One atomic write, so the cache always holds the ledger up to some offset, and says which."""
        batch = WriteBatch(raw_mode=True)
        for key, blob in self._blobs.items():
            batch.delete(key) if blob is None else batch.put(key, blob)
        self._link(batch)
        batch.set_default_column_family(self._ids_handle)
        ids = np.concatenate(self._pending_ids)
        ids = ids[ids[:, 0].byteswap().argsort()]  # RocksDB takes keys fastest in their order
        values = self._pending.find(ids[:, 0])
        kept = values != _FORGOTTEN
        for key, value in zip(_keys(ids[kept]), values[kept].view("V8").tolist(), strict=True):
            batch.put(key, value)
        for key in _keys(ids[~kept]):
            batch.delete(key)
        self._link(batch)
        with self._guarded():
            self._db.write(batch)
        self._pending, self._pending_ids = Index(), [ids[:0]]
        self._blobs, self._flushes = {}, self._flushes + 1

    def _link(self, batch: WriteBatch) -> None:
        """RocksDB checks every byte that it reads, but does not miss a log file that is gone.

        So the first write leaves a root, and each one swaps the previous write's link for its own. After
        a gap, a family has no root, or two links, or an older link than the other family.
        """
        if not self._flushes:
            batch.put(_LINK, b"")
        batch.delete(_LINK + self._flushes.to_bytes(8))
        batch.put(_LINK + (self._flushes + 1).to_bytes(8), b"")

    def close(self) -> None:
        db, self._db, self._ids, self._ids_handle = self._db, None, None, None
        if db is not None:
            with suppress(Exception):  # a failed flush loses nothing that the ledger does not have
                db.close()

    def discard(self, why: str) -> DamagedCache:
        self.close()
        shutil.rmtree(self._path, ignore_errors=True)
        if self._path.exists():
            raise PehraError(f"The disk cache {self._path} {why}, and cannot be deleted. Delete it by hand.")
        return DamagedCache(f"The disk cache {self._path} {why}; rebuilding it from the ledger.")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing more exact
            if any(cause in str(error) for cause in _NOT_DAMAGE):
                raise PehraError(
                    f"Cannot use the disk cache {self._path}: {error}. Mend that and restart."
                ) from None
            raise self.discard(f"is damaged ({error})") from None


def _keys(ids: Array) -> list[bytes]:
    keys: list[bytes] = np.ascontiguousarray(ids).view("V16").ravel().tolist()
    return keys


def _page_options() -> Options:
    """Pages leave in the order in which they came. In blob files, no compaction ever rewrites them."""
    options = _options(_table())
    options.set_compression_type(DBCompressionType.lz4())
    options.set_level_zero_file_num_compaction_trigger(2)
    options.set_enable_blob_files(True)
    options.set_min_blob_size(1024)
    options.set_blob_compression_type(DBCompressionType.zstd())
    options.set_compression_options(-14, 1, 0, 0)  # the default window, and the fastest level
    options.set_write_buffer_size(4 * _MIB)
    options.set_max_bytes_for_level_base(_MIB)
    return options


def _id_options() -> Options:
    """Ids are random, and most lookups miss."""
    table = _table()
    table.set_bloom_filter(10, False)
    table.set_metadata_block_size(16 * 1024)
    options = _options(table)
    options.set_compression_type(DBCompressionType.none())  # only the last level holds enough to gain by it
    options.set_level_zero_file_num_compaction_trigger(4)
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_memtable_whole_key_filtering(True)
    options.set_write_buffer_size(8 * _MIB)
    options.set_max_bytes_for_level_base(48 * _MIB)
    options.set_target_file_size_base(8 * _MIB)
    return options


def _table() -> BlockBasedOptions:
    table = BlockBasedOptions()
    table.set_block_cache(_BLOCK_CACHE)
    # Otherwise every file's index and filter stay in memory, which then grows with the label window.
    table.set_cache_index_and_filter_blocks(True)
    table.set_index_type(BlockBasedIndexType.two_level_index_search())
    table.set_partition_filters(True)
    table.set_pin_top_level_index_and_filter(True)
    table.set_pin_l0_filter_and_index_blocks_in_cache(True)
    return table


def _options(table: BlockBasedOptions) -> Options:
    options = Options(raw_mode=True)
    options.set_block_based_table_factory(table)
    options.create_if_missing(True)
    options.create_missing_column_families(True)
    options.set_bottommost_compression_type(DBCompressionType.lz4())
    options.set_allow_concurrent_memtable_write(False)
    options.set_max_total_wal_size(24 * _MIB)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(_MIB)
    return options
