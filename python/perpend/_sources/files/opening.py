"""From paths, folders and globs to an opened source."""

from collections.abc import Callable, Sequence

from perpend._base.errors import InputError
from perpend._sources.files.csv import CsvSource
from perpend._sources.files.excel import ExcelSource
from perpend._sources.files.formats import Format, format_of
from perpend._sources.files.options import File, Path, inapplicable
from perpend._sources.files.parquet import ParquetSource
from perpend._sources.files.paths import matching_files
from perpend._sources.files.source import Source, StampedFile
from perpend._sources.files.stata_spss import SpssSource, StataSource

_READERS: dict[Format, Callable[[Sequence[StampedFile], File], Source]] = {
    "text": CsvSource,
    "Parquet": ParquetSource,
    "Excel": ExcelSource,
    "Stata": StataSource,
    "SPSS": SpssSource,
}


def open_source(file: File | Path | Sequence[Path]) -> Source:
    """Find the files and read their headers."""
    options = file if isinstance(file, File) else File(file)
    files = [StampedFile(name) for pattern in options.patterns for name in matching_files(pattern)]
    seen = set()
    for each in files:
        if each.path in seen:
            raise InputError(f"path names {each.name} twice, which would count its rows twice")
        seen.add(each.path)
    first = format_of(files[0])
    for other in files[1:]:
        if (found := format_of(other)) != first:
            raise InputError(
                f"{files[0].name} and {other.name} are of different formats ({first} and "
                f"{found}): give a glob or a list that names files of one format"
            )
    if first == "text" and options.sheet is not None:
        raise inapplicable("sheet", files[0].name, "a text file")
    return _READERS[first](files, options)
