import os
import time

from pehra.storage.state_dir import StateDir


def test_only_the_cache_of_a_partition_that_left_over_a_day_ago_is_deleted(tmp_path):
    state_dir = StateDir(tmp_path, "learn")
    for partition, idle_hours in enumerate([25, 25, 23]):
        path, used_s = state_dir.cache_path(partition), time.time() - idle_hours * 3600
        path.mkdir()
        (path / "snapshot").touch()
        os.utime(path, (used_s, used_s))
    state_dir.drop_idle_caches(owned=[0])
    assert [state_dir.cache_path(partition).exists() for partition in range(3)] == [True, False, True]
