"""Parquet files. pyarrow streams them several times as fast as DuckDB, and in less memory."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from perpend._base.errors import InputError
from perpend._sources.files.engine import batch_rows, library
from perpend._sources.files.options import File
from perpend._sources.files.source import Source, StampedFile

#: pandas stores unnamed row labels under such a name. They are not data.
_ROW_LABELS = re.compile(r"__index_level_\d+__")


class ParquetSource(Source):
    """Columns keep their stored types, widened where the files differ."""

    def __init__(self, files: Sequence[StampedFile], options: File) -> None:
        self._schemas, self._row_counts = zip(*map(_read_footer, files), strict=True)
        self._types: dict[str, Any] = {}
        names = [
            [name for name in schema.names if not _ROW_LABELS.fullmatch(name)]
            for schema in self._schemas
        ]
        super().__init__(files, names, sum(self._row_counts), options)

    def _prepare(self, names: Sequence[str]) -> None:
        self._types |= {name: self._common_type(name) for name in names if name not in self._types}

    def _stream(self, part: int, names: Sequence[str]) -> Iterator[Any]:
        schema = library("pyarrow").schema([(name, self._types[name]) for name in names])
        with _opened(self._files[part]) as reader:
            for batch in reader.iter_batches(batch_rows(len(names)), columns=names):
                chosen = batch.select(names)
                yield chosen if chosen.schema == schema else chosen.cast(schema)

    def _count_rows(self, part: int) -> int:
        return int(self._row_counts[part])

    def _common_type(self, name: str) -> Any:
        arrow = library("pyarrow")
        stored = {
            _with_wide_codes(schema.field(name).type): file.name
            for schema, file in zip(self._schemas, self._files, strict=True)
        }
        types = set(stored) - {arrow.null()} or {arrow.float64()}
        widest = types if len(types) == 1 else set(map(_widest, types))
        if len(widest) == 1:
            return widest.pop()
        if widest == {arrow.int64(), arrow.float64()}:
            return arrow.float64()
        found = ", ".join(f"{each} in {file_name}" for each, file_name in stored.items())
        raise InputError(
            f"column {name!r} differs in type between files ({found}): save it with one type"
        )


@contextmanager
def _opened(file: StampedFile) -> Iterator[Any]:
    arrow, parquet = library("pyarrow"), library("pyarrow.parquet")
    try:
        # A small buffer keeps memory bounded however large the row groups are.
        with arrow.OSFile(file.path) as stream:
            yield parquet.ParquetFile(
                stream, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True
            )
    except MemoryError:
        raise
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{file.name} is damaged or cannot be read: {error}") from error


def _read_footer(file: StampedFile) -> tuple[Any, int]:
    with _opened(file) as reader:
        return reader.schema_arrow, reader.metadata.num_rows


def _with_wide_codes(stored: Any) -> Any:
    """Together, the batches of a categorical column can have more levels than its codes hold."""
    arrow = library("pyarrow")
    if arrow.types.is_dictionary(stored):
        return arrow.dictionary(arrow.int32(), stored.value_type, stored.ordered)
    return stored


def _widest(stored: Any) -> Any:
    """The type that holds this one and its relatives."""
    arrow = library("pyarrow")
    if arrow.types.is_dictionary(stored):
        return _widest(stored.value_type)
    if arrow.types.is_integer(stored):
        return arrow.int64()
    if arrow.types.is_floating(stored) or arrow.types.is_decimal(stored):
        return arrow.float64()
    return arrow.large_string() if stored in (arrow.string(), arrow.string_view()) else stored
