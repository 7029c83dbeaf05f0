"""Finds the files that paths, folders and globs name."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import PurePath
from urllib.parse import unquote

from perpend._base.errors import InputError

#: Spark and its kin write such files beside the data, and Excel locks a workbook with "~$".
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|~\$.*")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def matching_files(pattern: str) -> list[str]:
    """The readable files that a path, a folder or a glob names, in sorted order."""
    if "://" in pattern:
        raise InputError(f"{pattern} is an address, but only local files are read: download it")
    path = os.path.expanduser(pattern)
    # A file whose name merely looks like a glob is taken literally.
    if os.path.exists(path):
        names = [path]
    else:
        matches = sorted(glob.glob(path, recursive=True))
        names = [name for name in matches if not _MARKER.fullmatch(os.path.basename(name))]
    if not names:
        raise InputError(f"no file matches {pattern}: check the path and the working folder")
    files = [name for name in names if not os.path.isdir(name)]
    files = files or sorted({file for folder in names for file in _files_in(folder)})
    if not files:
        raise InputError(f"{names[0]} is a folder with no data files: check the path")
    for name in files:
        if not (os.path.isfile(name) and os.access(name, os.R_OK)):
            raise InputError(f"{name} is not a regular file that may be read: save it as one")
    return files


def partition_values(name: str) -> dict[str, str | None]:
    """The keys and values of the folders named like ``year=2024`` in the path of a file."""
    pairs = (folder.partition("=") for folder in PurePath(name).parent.parts)
    return {
        unquote(key): None if value == _NULL_PARTITION else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def fixed_partition_keys(patterns: Sequence[str]) -> set[str]:
    """The keys of the partition folders that all the patterns spell out with one value."""
    spelled = []
    for path in map(os.path.expanduser, patterns):
        parts = PurePath(path, "_" if os.path.isdir(path) else "").parts
        literal = takewhile(lambda part: not re.search(r"[*?[]", part), parts[:-1])
        spelled.append(set(partition_values(os.path.join(*literal, "_")).items()))
    return {key for key, _ in set.intersection(*spelled)}


def _files_in(folder: str) -> Iterator[str]:
    for entry in os.listdir(folder):
        path = os.path.join(folder, entry)
        if entry.startswith((".", "~$")) or (entry.startswith("_") and "=" not in entry):
            continue
        if os.path.isdir(path):
            yield from _files_in(path)
        else:
            yield path
