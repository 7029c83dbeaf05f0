import numpy as np
import pytest

import perpend
from perpend._base import memory


@pytest.fixture
def limits(tmp_path):
    """Lays out what a container shows in /proc and /sys, and reads the limits from it."""

    def read(groups, mounts, files):
        lines = [
            f"3 2 0:2 {root} {tmp_path / at} rw shared:9 - {kind}" for root, at, kind in mounts
        ]
        for name, text in (files | {"cgroup": groups, "mountinfo": "\n".join(lines)}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(f"{text}\n".encode())
        return sorted(memory.group_limits(tmp_path))

    return read


def test_every_group_above_the_process_counts(limits):
    mounts = [("/", "disk", "ext4 /dev/sda rw"), ("/", "all", "cgroup2 cgroup2 rw")]
    files = {"all/pod/memory.max": 70, "all/pod/job/memory.max": "max", "all/b/memory.max": 1}
    assert limits("0::/pod/job", mounts, files) == [70]


def test_a_group_of_version_1_is_found_inside_a_container(limits):
    mounts = [("/docker/a", name, f"cgroup cgroup rw,{name}") for name in ("cpu", "memory")]
    folders = {"memory": 90, "memory/job": 50, "memory/other": 1, "cpu/job": 2}
    files = {f"{folder}/memory.limit_in_bytes": size for folder, size in folders.items()}
    assert limits("5:cpu:/docker/a/other\n4:memory:/docker/a/job", mounts, files) == [50, 90]


def test_a_group_outside_the_mount_has_the_limit_of_the_mount(limits):
    assert limits("0::/", [("/a", "all", "cgroup2 cgroup2 rw")], {"all/memory.max": 30}) == [30]


def test_a_system_without_groups_has_its_installed_memory(tmp_path):
    assert not list(memory.group_limits(tmp_path))
    assert 2**28 < memory.usable_memory() < 2**48


def test_a_factor_beyond_a_containers_limit_is_refused(monkeypatch, request):
    monkeypatch.setattr(memory, "group_limits", lambda _: [2**20])
    memory.usable_memory.cache_clear()
    request.addfinalizer(memory.usable_memory.cache_clear)
    with pytest.raises(MemoryError, match="columns"):
        perpend.solve(np.eye(3000), np.ones(3000))
