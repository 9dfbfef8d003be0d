"""The cache gives back what it was given, and when damaged it says so rather than lie."""

import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from pehra.errors import DamagedCache, FormatError
from pehra.index import ABSENT
from pehra.labels.rule import KNOWN, SHARED_ID
from pehra.messages.internal import SCORED
from pehra.replay.pipeline import Pipeline
from pehra.settings import Settings
from pehra.storage.cache import SEGMENTS_A_WINDOW, Cache, CacheState
from pehra.storage.folder import CacheFolder
from pehra.storage.pages import PAGE_ROWS, Cached
from pehra.units import DAY_MS

BASIS = Pipeline(Settings()).basis
WINDOW_MS = 45 * DAY_MS


def made_up(count, day=0):
    rng, rows = np.random.default_rng(day), np.zeros(count, SCORED)
    rows["id"], rows["amount_paise"] = rng.integers(1, 2**64, (count, 2), np.uint64), np.arange(count)
    rows["clock_ms"] = day * DAY_MS + 1
    return Cached(rows, rng.integers(0, 2**16, (count, len(BASIS.names)), np.uint16), np.zeros(count, KNOWN))


ROWS = made_up(3000)
ROWS.payments["clock_ms"] = (np.arange(3000) // 300 + 1) * DAY_MS
ROWS.known["label_ms"][::7] = 5


def save(cache, folder):
    folder.write(cache.flush())
    cache.tidy(folder.snapshot_path)


def assert_whole(folder):
    with folder.guarded():
        cache = Cache(folder.path, BASIS, folder.read(CacheState))
        if cache.stop:
            assert cache.find(ROWS.payments["id"]).tolist() == list(range(3000))
            assert [part.tobytes() for part in cache.read(0, 3000)] == [part.tobytes() for part in ROWS]
    return cache


@pytest.fixture
def folder(tmp_path):
    """Sealed segments, an open one and a tail, with labels that came after the pages were written."""
    folder = CacheFolder(tmp_path / "cache", "one")
    cache = Cache(folder.path, BASIS)
    for day, start in enumerate(range(0, 3000, 300)):
        cache.append(ROWS.part(start, start + 300)._replace(known=np.zeros(300, KNOWN)))
        cache.age((day + 1) * DAY_MS, 2 * WINDOW_MS)
    cache.update(np.arange(0, 3000, 7), ROWS.known[::7])
    save(cache, folder)
    save(cache, folder)
    return folder


def test_it_opens_whole_and_takes_no_payment_twice(folder):
    cache, new = assert_whole(folder), made_up(500, day=1)
    assert (cache.find(new.payments["id"]) == ABSENT).all()
    assert cache.append(Cached.join([new.part(0, 300), ROWS, new])) == 500
    assert cache.find(new.payments["id"]).tolist() == list(range(3000, 3500))


def test_a_shared_id_leads_to_its_latest_payment_in_whichever_segment(folder):
    cache = assert_whole(folder)
    for day in (11, 30, 50):
        again = Cached.join([ROWS.part(0, 300)] * 2)
        again.payments["payee"], again.known[:] = day + np.arange(600) // 300, 0
        assert cache.append(again) == 600
        cache.age(day * DAY_MS, WINDOW_MS)
        save(cache, folder)
        cache = Cache(folder.path, BASIS, folder.read(CacheState))
        assert cache.find(ROWS.payments["id"][:301]).tolist() == [*range(cache.stop - 300, cache.stop), 300]
    shared = cache.read(0, cache.stop).known["label"] == SHARED_ID
    assert shared.nonzero()[0].tolist() == [*range(300), *range(3000, cache.stop)]


def test_a_full_segment_is_sealed_without_waiting_for_time_to_pass(tmp_path, monkeypatch):
    monkeypatch.setattr("pehra.storage.cache.MAX_SEGMENT_ROWS", 2 * PAGE_ROWS)
    folder = CacheFolder(tmp_path, "one")
    cache = Cache(folder.path, BASIS)
    cache.append(ROWS)
    save(cache, folder)
    assert len(list(tmp_path.glob("*.ids"))) == 3000 // (2 * PAGE_ROWS)
    assert assert_whole(folder).stop == 3000


def test_payments_and_labels_survive_leaving_the_write_buffer(tmp_path):
    folder, rng = CacheFolder(tmp_path, "one"), np.random.default_rng(0)
    cache, days = Cache(folder.path, BASIS, buffer_rows=2**14), [made_up(3001, day) for day in range(1, 21)]
    known = np.zeros(20 * 3001, KNOWN)
    for day, rows in enumerate(days, 1):
        cache.append(rows)
        serials = np.unique(rng.integers(cache.start, cache.stop, 300))
        known["label_ms"][serials] = day
        cache.update(serials, known[serials])
        cache.age(day * DAY_MS, 2 * SEGMENTS_A_WINDOW * DAY_MS)
        cache.expire((day - 14) * DAY_MS, day * DAY_MS, cache.stop)
        if day % 9 == 0:
            save(cache, folder)
    expected = Cached.join(days)._replace(known=known).part(cache.start)
    assert 0 < cache.start < cache.stop - 2 * 2**14
    for _ in ("as it ran", "after a restart"):
        assert [part.tobytes() for part in cache.read(cache.start, cache.stop)] == [
            p.tobytes() for p in expected
        ]
        assert cache.find(expected.payments["id"]).tolist() == list(range(cache.start, cache.stop))
        save(cache, folder)
        cache = Cache(folder.path, BASIS, folder.read(CacheState))


def test_files_stay_few_over_200_days(tmp_path):
    folder, open_before = CacheFolder(tmp_path, "one"), len(list(Path("/dev/fd").iterdir()))
    cache = Cache(folder.path, BASIS)
    for day in range(1, 201):
        cache.append(made_up(600, day=day))
        cache.age(day * DAY_MS, WINDOW_MS)
        if cache.expire(day * DAY_MS - WINDOW_MS, day * DAY_MS, cache.stop):
            save(cache, folder)
    assert 45 * 600 <= cache.stop - cache.start < 50 * 600
    assert len(list(Path("/dev/fd").iterdir())) - open_before <= SEGMENTS_A_WINDOW + 2
    assert len(list(tmp_path.iterdir())) <= 2 * (SEGMENTS_A_WINDOW + 3)


def flip(path, chance):
    data = bytearray(path.read_bytes())
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    path.write_bytes(data)


def truncate(path, chance):
    os.truncate(path, chance.randrange(path.stat().st_size))


def delete(path, chance):
    path.unlink()


@pytest.mark.parametrize("damage", [flip, truncate, delete])
def test_damage_to_any_file_is_noticed(folder, tmp_path, damage):
    chance = random.Random(0)
    for name in sorted(path.name for path in folder.path.iterdir()) * 3:
        copy = CacheFolder(shutil.copytree(folder.path, tmp_path / "copy", dirs_exist_ok=True), "one")
        damage(copy.path / name, chance)
        if (name, damage) == ("snapshot", delete):
            assert assert_whole(copy).stop == 0
        else:
            with pytest.raises(DamagedCache, match="rebuilding it"):
                assert_whole(copy)
            assert not copy.path.exists()


def test_a_newer_releases_cache_is_left_alone_and_that_of_other_topics_is_discarded(folder, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("pehra.storage.folder.VERSION", 1)
        with pytest.raises(FormatError, match="newer Pehra"):
            assert_whole(folder)
    assert assert_whole(folder).stop == 3000
    with pytest.raises(DamagedCache, match="belongs to other topics"):
        assert_whole(CacheFolder(folder.path, "two"))
