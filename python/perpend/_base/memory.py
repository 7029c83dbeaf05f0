"""How much memory this process may have."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

#: The file that holds a group's limit, and the controller's name, in each version of cgroups.
_LIMIT_FILES = {"cgroup2": ("memory.max", ""), "cgroup": ("memory.limit_in_bytes", "memory")}


@cache
def usable_memory() -> int:
    """The machine's memory in bytes or, if that is less, the limit of a container."""
    return min([_installed_memory(), *group_limits(Path("/proc/self"))])


def group_limits(process: Path) -> Iterator[int]:
    """The limits of the control groups that hold a process, which is given by its /proc folder."""
    groups = [line.split(":", 2) for line in _lines(process / "cgroup")]
    for line in _lines(process / "mountinfo"):
        *_, kind, _, options = fields = line.split(" ")
        if kind not in _LIMIT_FILES:
            continue
        name, controller = _LIMIT_FILES[kind]
        # A container mounts only its own part of the hierarchy, which starts at `root`.
        root, mount_point = fields[3:5]
        for _, controllers, path in groups:
            if controller in controllers.split(",") and controller in ["", *options.split(",")]:
                group = PurePosixPath(path)
                inside = group.relative_to(root if group.is_relative_to(root) else group)
                for folder in (inside, *inside.parents):
                    limits = _lines(Path(mount_point, folder, name))
                    yield from (int(limit) for limit in limits if limit.isdigit())


def _lines(path: Path) -> list[str]:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes()).split("\n")[:-1]
    return []


def _installed_memory() -> int:
    if sys.platform == "win32":
        import ctypes

        # MEMORYSTATUSEX has eight words. The first holds its size, and the second the memory.
        status = (ctypes.c_uint64 * 8)(64)
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return int(status[1])
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
