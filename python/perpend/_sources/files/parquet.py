"""Parquet files and partitioned folders of them, through pyarrow."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from perpend._base.errors import InputError
from perpend._sources.files.engine import batch_rows, library
from perpend._sources.files.missing_values import with_nulls
from perpend._sources.files.options import File
from perpend._sources.files.paths import fixed_partition_keys, partition_values
from perpend._sources.files.source import Source, StampedFile

#: pandas stores an index that has no name under such a name.
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")


class _Footer(NamedTuple):
    """What a file says about itself."""

    names: list[str]
    types: dict[str, Any]
    n_rows: int
    #: The names in a pandas index.
    index_names: list[str]
    #: pandas stores an index of evenly spaced integers as a range, and not as a column.
    ranges: dict[str, range]
    #: The polars Categoricals, whose dictionaries are in order of appearance.
    unordered: list[str]


class ParquetSource(Source):
    """Columns keep their stored types, widened where the files differ."""

    def __init__(self, files: Sequence[StampedFile], options: File) -> None:
        options.check_honoured(("na", "text", "rows"), files[0].name, "a Parquet file")
        self._options = options
        self._footers = footers = [_read_footer(file) for file in files]
        self._partitions = _partition_columns(files, footers, options)
        self._types = {name: values.type for name, values in self._partitions.items()}
        shared = set.intersection(*({*footer.names, *footer.ranges} for footer in footers))
        index = dict.fromkeys(name for footer in footers for name in footer.index_names)
        # An index that only some files have is left out, since it is not data.
        names = [
            [name for name in footer.names if name in shared or name not in footer.index_names]
            + [name for name in footer.ranges if name in shared]
            + list(self._partitions)
            for footer in footers
        ]
        super().__init__(files, names, sum(footer.n_rows for footer in footers), options)
        constant = fixed_partition_keys(options.patterns) & set(self._partitions)
        self.index_columns = tuple(n for n in self.columns if n in index or n in constant)
        unordered = (name for footer in footers for name in footer.unordered)
        self.categories = tuple(dict.fromkeys([*self.categories, *unordered]))

    def _prepare(self, names: Sequence[str]) -> None:
        self._types |= {name: self._common_type(name) for name in names if name not in self._types}

    def _stream(self, part: int, names: Sequence[str]) -> Iterator[Any]:
        arrow, footer = library("pyarrow"), self._footers[part]
        stored, start = [name for name in names if name in footer.names], 0
        with _opened(self._files[part]) as reader:
            size, use_threads = batch_rows(len(names)), self.threads != 1
            for batch in reader.iter_batches(size, columns=stored, use_threads=use_threads):
                columns = []
                for name in names:
                    if name in self._partitions:
                        values = arrow.repeat(self._partitions[name][part], len(batch))
                    elif name in footer.ranges:
                        span = footer.ranges[name][start : start + len(batch)]
                        values = arrow.array(np.arange(span.start, span.stop, span.step))
                    else:
                        values = batch[name]
                    columns.append(self._widened(self._without_missing(values, name), name))
                start += len(batch)
                yield arrow.record_batch(columns, names=names)

    def _count_rows(self, part: int) -> int:
        return self._footers[part].n_rows

    def _without_missing(self, values: Any, name: str) -> Any:
        if not self._options.na or name in self._options.text:
            return values
        # Arrow cannot compare these two types.
        if str(values.type) in ("halffloat", "string_view"):
            wide = values.cast(_widest(values.type))
            return with_nulls(wide, self._options.na).cast(values.type)
        return with_nulls(values, self._options.na)

    def _widened(self, values: Any, name: str) -> Any:
        arrow, common = library("pyarrow"), self._types[name]
        if values.type == common:
            return values
        try:
            # Integers above 2**53 are rounded to floats, which a safe cast refuses to do.
            return values.cast(common, safe=not arrow.types.is_floating(common))
        except arrow.ArrowInvalid as error:
            raise InputError(
                f"column {name!r} differs in type between files, and {common} cannot hold all "
                "of its values: save it with one type"
            ) from error

    def _common_type(self, name: str) -> Any:
        arrow = library("pyarrow")
        stored = {
            footer.types[name]: file.name
            for footer, file in zip(self._footers, self._files, strict=True)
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
        # A small buffer keeps memory bounded however large the row groups are, and pages bypass it.
        with arrow.OSFile(file.path) as stream:
            yield parquet.ParquetFile(
                stream, pre_buffer=False, buffer_size=1 << 16, page_checksum_verification=True
            )
    except MemoryError:
        raise
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{file.name} is damaged or cannot be read: {error}") from error


def _read_footer(file: StampedFile) -> _Footer:
    with _opened(file) as reader:
        schema, metadata = reader.schema_arrow, reader.metadata
    n_rows, names = int(metadata.num_rows), list(schema.names)
    index, ranges = [name for name in names if _UNNAMED_INDEX.fullmatch(name)], {}
    for level in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, str):
            index.append(level)
        elif isinstance(name := level["name"], str) and name not in names:
            span = range(level["start"], level["stop"], level["step"])
            # A file cut from a larger table keeps the range of the whole.
            if len(span) == n_rows:
                index.append(name)
                ranges[name] = span
    by_polars = (metadata.created_by or "").startswith("Polars")
    unordered = [field.name for field in schema if _is_polars_categorical(field, by_polars)]
    arrow = library("pyarrow")
    types = {field.name: _with_wide_codes(_stored_type(field)) for field in schema}
    types |= dict.fromkeys(ranges, arrow.int64()) | dict.fromkeys(unordered, arrow.large_string())
    return _Footer(names, types, n_rows, index, ranges, unordered)


def _is_polars_categorical(field: Any, by_polars: bool) -> bool:
    marks = b" ".join(field.metadata or ())
    if not library("pyarrow").types.is_dictionary(field.type) or b"_PL_ENUM" in marks:
        return False
    return b"_PL_CATEGORICAL" in marks or (by_polars and not field.type.ordered)


def _stored_type(field: Any) -> Any:
    """The field's type. pyarrow shows periods as integers until pandas has registered theirs."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") != b"pandas.period":
        return field.type
    frequency = json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    return library("pyarrow").array(library("pandas").array([], f"period[{frequency}]")).type


def _partition_columns(
    files: Sequence[StampedFile], footers: Sequence[_Footer], options: File
) -> dict[str, Any]:
    """For each key in the folders of all files and stored in none, an array of a value a file."""
    arrow, paths = library("pyarrow"), [partition_values(file.name) for file in files]
    stored = {name for footer in footers for name in footer.types}
    columns = {}
    for key in paths[0]:
        if key in stored or not all(key in path for path in paths):
            continue
        values = arrow.array([path[key] for path in paths], arrow.string())
        columns[key] = values if key in options.text else _typed(with_nulls(values, options.na))
    return columns


def _typed(values: Any) -> Any:
    """The numbers or booleans that the names of folders spell. A code such as 007 stays text."""
    present = values.drop_null().to_pylist()
    for pattern, kind in (
        (r"-?(0|[1-9]\d{0,17})", "int64"),
        (r"-?(0|[1-9]\d{0,14})(\.\d+)?", "float64"),
        ("true|false", "bool"),
    ):
        if all(re.fullmatch(pattern, value, re.ASCII | re.IGNORECASE) for value in present):
            return values.cast(kind)
    return values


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
