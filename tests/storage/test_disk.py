"""The disk cache behaves as the store in memory does, and when damaged it says so rather than lie."""

import random
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rocksdict import Rdict

from pehra.errors import DamagedCache, FormatError
from pehra.index import ABSENT
from pehra.storage.disk import DiskStore
from pehra.storage.store import MemoryStore

IDS = np.random.default_rng(0).integers(1, 2**63, (3000, 2)).astype("<u8")
IDS[0, 1] = 0  # a key that ends in zero bytes
NAMES = ("stored", "page/1", "page/2")

SOME = st.lists(st.integers(0, 7), unique=True, min_size=1)
CALLS = st.one_of(
    st.tuples(st.just("point"), SOME, st.integers(-(2**62), 2**62).filter(lambda value: value != ABSENT)),
    st.tuples(st.just("forget"), SOME),
    st.tuples(st.just("put"), st.sampled_from(NAMES), st.none() | st.binary()),
    st.tuples(st.just("flush")),
)


@pytest.mark.parametrize("on_disk", [False, True])
@settings(max_examples=20)
@given(calls=st.lists(CALLS, max_size=25))
def test_a_store_reads_back_what_was_written(tmp_path_factory, on_disk, calls):
    store = DiskStore(tmp_path_factory.mktemp("cache"), "one") if on_disk else MemoryStore()
    entries, blobs = {}, {}
    for call in calls:
        match call:
            case "point", which, value:
                store.point(IDS[which], np.full(len(which), value))
                entries |= dict.fromkeys(which, value)
            case "forget", which:
                store.forget(IDS[which])
                entries |= dict.fromkeys(which, ABSENT)
            case "put", name, blob:
                store.put(name, blob)
                blobs[name] = blob
            case _:
                store.flush()
        assert store.find(IDS[:8]).tolist() == [entries.get(i, ABSENT) for i in range(8)]
        assert [store.get(name) for name in NAMES] == [blobs.get(name) for name in NAMES]
    assert len(store.find(IDS[:0])) == 0
    store.close()


def write(store, number):
    store.point(IDS[100 * number : 100 * number + 100], np.full(100, number))
    store.put(f"page/{number}", random.Random(number).randbytes(300_000 if number < 20 else 300))
    store.put("stored", bytes([number]))
    store.flush()


def assert_whole(store):
    """It may be old, but it must hold exactly the writes up to the one that it names."""
    count = (store.get("stored") or b"\xff")[0] + 1 & 0xFF
    assert store.find(IDS).tolist() == [n // 100 if n // 100 < count else ABSENT for n in range(len(IDS))]
    for number in range(30):
        page = random.Random(number).randbytes(300_000 if number < 20 else 300)
        assert store.get(f"page/{number}") == (page if number < count else None)
    return count


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """A cache as a crash leaves it: some in tables, and some only in two logs."""
    folder = tmp_path_factory.mktemp("crashed")
    store = DiskStore(folder / "live", "one")
    for family in (store._db, store._ids):  # or files would go while they are being copied
        family.set_options({"disable_auto_compactions": "true"})
    for number in range(30):
        write(store, number)
        if number == 20:
            store._db.flush()  # the pages alone, as when their buffer fills
    shutil.copytree(folder / "live", folder / "copy")
    store.close()
    return folder / "copy"


def flip(path, chance):
    data = bytearray(path.read_bytes() or b"\0")
    data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
    path.write_bytes(data)


def truncate(path, chance):
    path.write_bytes(path.read_bytes()[: chance.randrange(path.stat().st_size + 1)])


def delete(path, chance):
    path.unlink()


@pytest.mark.parametrize("damage", [flip, truncate, delete])
def test_damage_to_any_file_is_noticed_or_only_makes_the_cache_older(crashed, tmp_path, damage):
    chance, noticed = random.Random(0), 0
    for name in sorted(path.name for path in crashed.iterdir()) * 2:
        copy = shutil.copytree(crashed, tmp_path / "cache")
        damage(copy / name, chance)
        try:
            store = DiskStore(copy, "one")
            assert_whole(store)
            store.close()
            shutil.rmtree(copy)
        except DamagedCache:
            noticed += 1
            assert not copy.exists()
    assert noticed


def test_a_crash_keeps_every_flushed_write(crashed, tmp_path):
    store = DiskStore(shutil.copytree(crashed, tmp_path / "cache"), "one")
    assert assert_whole(store) == 30
    store.close()


def test_the_cache_of_other_topics_is_discarded_and_that_of_a_newer_release_is_left_alone(crashed, tmp_path):
    with pytest.raises(DamagedCache, match="belongs to other topics"):
        DiskStore(shutil.copytree(crashed, tmp_path / "cache"), "two")
    store = DiskStore(tmp_path / "cache", "two")
    store.put("format", b"99 two")
    store.flush()
    store.close()
    with pytest.raises(FormatError, match="newer Pehra"):
        DiskStore(tmp_path / "cache", "two")
    assert "ids" in Rdict.list_cf(str(tmp_path / "cache"))
