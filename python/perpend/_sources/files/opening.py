"""From paths and globs to an opened source."""

import glob
import os
from collections.abc import Sequence

from perpend._base.errors import InputError
from perpend._sources.files.csv import CsvSource
from perpend._sources.files.options import File, Path
from perpend._sources.files.parquet import ParquetSource
from perpend._sources.files.source import Source, StampedFile

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".feather", ".json")


def open_source(file: File | Path | Sequence[Path]) -> Source:
    """Find the files and read their headers."""
    options = file if isinstance(file, File) else File(file)
    files = [StampedFile(name) for pattern in options.patterns for name in matching_files(pattern)]
    observations = set()
    for each in files:
        if each.path in observations:
            raise InputError(f"path names {each.name} twice, which would count its rows twice")
        observations.add(each.path)
    is_parquet = _is_parquet(files[0])
    for other in files[1:]:
        if _is_parquet(other) != is_parquet:
            raise InputError(
                f"{files[0].name} and {other.name} are of different formats: "
                "read either Parquet files or text files"
            )
    return (ParquetSource if is_parquet else CsvSource)(files, options)


def matching_files(pattern: str) -> list[str]:
    """The readable files that a path or a glob names, in sorted order."""
    if "://" in pattern:
        raise InputError(f"{pattern} is an address, but only local files are read: download it")
    path = os.path.expanduser(pattern)
    # A file whose name merely looks like a glob is taken literally.
    names = [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))
    files = [name for name in names if not os.path.isdir(name)]
    if not names:
        raise InputError(f"no file matches {pattern}: check the path and the working folder")
    if not files:
        example = os.path.join(names[0], "*.parquet")
        raise InputError(f"{names[0]} is a folder: give a file, or a glob such as {example}")
    for name in files:
        if not (os.path.isfile(name) and os.access(name, os.R_OK)):
            raise InputError(f"{name} is not a regular file that may be read: save it as one")
        if name.lower().endswith(_OTHER_FORMATS):
            raise InputError(f"{name} is not CSV, TSV or Parquet: save it as one of those")
    return files


def _is_parquet(file: StampedFile) -> bool:
    if file.name.lower().endswith((".parquet", ".pq")):
        return True
    with open(file.path, "rb") as stream:
        # The fifth byte opens the first page's header, and cannot be part of a column's name.
        return stream.read(5) == b"PAR1\x15"
