"""Columns of labels, held as a code for each row and a list of distinct levels."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes, Positions
from perpend._base.errors import InputError
from perpend._data.native import library_of as library_of

_NUMPY_SCALARS = (np.number, np.bool_, np.str_)
_SAMPLED_ROWS = 8192
_WITHOUT_VIEWS = {"string_view": "large_string", "binary_view": "large_binary"}


class Labels(NamedTuple):
    """A column of labels. The codes are ours, and -1 marks a missing label.

    `declared` says that the column has a categorical type, and `ordered` that the levels are in
    an order which that type gives. Otherwise they are sorted.
    """

    codes: Codes
    levels: Sequence[Any]
    declared: bool = False
    ordered: bool = False

    def recode(self, new_codes: Sequence[int] | NDArray[Any]) -> Codes:
        """Replace each level's code, and leave missing labels missing."""
        return np.append(new_codes, -1).astype(np.int32).take(self.codes)

    def present(self, used: Positions | None = None) -> NDArray[np.bool_]:
        """Say for each level whether one of the used rows has it."""
        found = np.zeros(len(self.levels) + 1, dtype=bool)
        found[self.codes if used is None else self.codes[used]] = True
        return found[:-1]


class Grouping(NamedTuple):
    """A partition of the used rows, whose codes run from 0 to ``count - 1``."""

    name: str
    codes: Codes
    labels: Sequence[Any]

    @property
    def count(self) -> int:  # type: ignore[override]
        """The number of groups."""
        return len(self.labels)


def group_rows(name: str, labels: Labels, used: Positions | None) -> Grouping:
    """Number the levels that the used rows have, in sorted order."""
    if used is None and not labels.declared:
        return Grouping(name, labels.codes, labels.levels)
    kept = np.flatnonzero(labels.present(used)).tolist()
    kept = [kept[position] for position in sort_order([labels.levels[code] for code in kept])]
    new_codes = np.full(len(labels.levels), -1)
    new_codes[kept] = np.arange(len(kept))
    return Grouping(name, labels.recode(new_codes), [labels.levels[code] for code in kept])


def sort_order(levels: Sequence[Any]) -> list[int]:
    """The positions of the levels in sorted order, with numbers before text where both occur."""
    positions = range(len(levels))
    try:
        return sorted(positions, key=levels.__getitem__)
    except TypeError:
        return sorted(positions, key=lambda i: (isinstance(levels[i], str), str(levels[i])))


def as_text(level: Any) -> Any:
    """Read a level of bytes as UTF-8, and leave any other as it is."""
    return level.decode(errors="surrogateescape") if isinstance(level, bytes) else level


def is_dask(values: Any) -> bool:
    """Whether these are a Dask array, data frame or series."""
    return type(values).__module__.startswith("dask.")


def as_array(values: Any, name: str) -> NDArray[Any]:
    """Make a NumPy array without turning the numbers of a mixed list into text."""
    if is_dask(values):
        values = values.compute()
    if isinstance(values, np.ndarray):
        return values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths: make them equal") from error
    if array.ndim == 0:
        remedy = "; call .toarray() on a sparse matrix" if hasattr(values, "toarray") else ""
        raise TypeError(f"{name} must be an array or a list, not {type(values).__name__}{remedy}")
    return np.array(values, dtype=object) if array.dtype.kind in "US" else array


def plain_column(values: Any) -> Any:
    """Expand Arrow's runs, and take its dictionaries out of pandas, which forgets their order."""
    library = library_of(values)
    if library == "pandas" and hasattr(getattr(values, "dtype", None), "pyarrow_dtype"):
        kind, types = values.dtype.pyarrow_dtype, sys.modules["pyarrow"].types
        if types.is_run_end_encoded(kind) or types.is_dictionary(kind):
            values, library = sys.modules["pyarrow"].array(values), "pyarrow"
    if library != "pyarrow" or not hasattr(getattr(values, "type", None), "run_end_type"):
        return values
    # Arrow's run_end_decode refuses dictionaries and views, and its take refuses views.
    kind = _WITHOUT_VIEWS.get(str(values.type.value_type), values.type.value_type)
    chunks = []
    for runs in getattr(values, "chunks", [values]):
        rows = np.arange(runs.offset, runs.offset + len(runs))
        chunks.append(runs.values.cast(kind).take(np.searchsorted(runs.run_ends, rows, "right")))
    return sys.modules["pyarrow"].chunked_array(chunks, kind)


def read_labels(values: Any, name: str) -> Labels:
    """Read a vector of any type as labels, through its own library."""
    values = plain_column(values)
    library = library_of(values) if len(getattr(values, "shape", (0,))) == 1 else ""
    try:
        if library == "pandas":
            return _from_pandas(values)
        if library == "polars":
            return _from_polars(values, name)
        if library == "pyarrow":
            return _from_arrow(values)
        return _from_numpy(as_vector(as_array(values, name), name))
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"{name} must hold one number or label in each row: {error}") from error


def as_vector(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Accept the shapes (n,) and (n, 1)."""
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be one column, but has shape {array.shape}")
    return array


def _sorted(codes: NDArray[Any], levels: Iterable[Any]) -> Labels:
    """Sort the levels, and make missing values of those that stand for one."""
    levels = [level.item() if isinstance(level, _NUMPY_SCALARS) else level for level in levels]
    real = [code for code, level in enumerate(levels) if not _is_missing(level)]
    order = [real[i] for i in sort_order([levels[code] for code in real])]
    new_codes = np.full(len(levels) + 1, -1, dtype=np.int32)
    new_codes[order] = np.arange(len(order))
    return Labels(new_codes.take(codes), [levels[code] for code in order])


def _is_missing(level: Any) -> bool:
    if type(level) is str:
        return False
    if level is None or level is getattr(sys.modules.get("pandas"), "NA", None):
        return True
    return bool(level != level)


def _from_numpy(array: NDArray[Any]) -> Labels:
    if isinstance(array, np.ma.MaskedArray):
        shown = ~np.ma.getmaskarray(array)
        labels = _from_numpy(array.data[shown])
        codes = np.full(len(array), -1, dtype=np.int32)
        codes[shown] = labels.codes
        return Labels(codes, labels.levels)
    kind = array.dtype.kind
    if kind in "iu" and len(array):
        low, high = int(array.min()), int(array.max())
        if high - low <= 4 * len(array) and high < 2**63:
            return _from_close_integers(array, low, high)
    if kind in "biufmM":
        distinct, inverse = np.unique(array, return_inverse=True)
        if kind in "mM":
            # Nanoseconds would be listed as bare integers, and days as dates.
            coarse = distinct.astype(f"{kind}8[us]")
            exact = np.array_equal(coarse, distinct, equal_nan=True)
            return _sorted(inverse, coarse.tolist() if exact else distinct)
        if kind == "f" and len(distinct) and np.isnan(distinct[-1]):
            distinct = distinct[:-1]
            inverse[inverse == len(distinct)] = -1
        return Labels(inverse.astype(np.int32), distinct.tolist())
    items = array.tolist()
    code_of = {level: code for code, level in enumerate(dict.fromkeys(items))}
    return _sorted(np.fromiter(map(code_of.__getitem__, items), np.intp, len(items)), code_of)


def _from_close_integers(array: NDArray[Any], low: int, high: int) -> Labels:
    """Number the values through a table over their range, which needs no sort."""
    offsets = np.subtract(array, low, dtype=np.int64) if low else array
    found = np.zeros(high - low + 1, dtype=bool)
    found[offsets] = True
    codes = (np.cumsum(found, dtype=np.int32) - np.int32(1)).take(offsets)
    return Labels(codes, (np.flatnonzero(found) + low).tolist())


def _from_pandas(series: Any) -> Labels:
    if series.dtype.name == "category":
        held = getattr(series, "array", series)
        return Labels(held.codes.astype(np.int32), held.categories.tolist(), True, True)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return _from_numpy(series.to_numpy())
    codes, levels = getattr(series, "array", series).factorize()
    return _sorted(codes, levels.tolist())


def _from_polars(series: Any, name: str) -> Labels:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(f"its type is {dtype}")
    if dtype == polars.Enum:
        return Labels(_polars_codes(series), dtype.categories.to_list(), True, True)
    if dtype in (polars.String, polars.Categorical):
        text = series.cast(polars.String)
        return _from_polars_text(text)._replace(declared=dtype == polars.Categorical)
    if dtype.is_float() or (
        dtype.is_integer() and "128" not in str(dtype) and not series.null_count()
    ):
        return _from_numpy(series.to_numpy())
    if dtype in (polars.Object, polars.Null):
        return read_labels(series.to_list(), name)
    codes = _polars_codes(series.rank("dense") - 1)
    return Labels(codes, series.drop_nulls().unique().sort().to_list())


def _from_polars_text(text: Any) -> Labels:
    if len(text) <= _SAMPLED_ROWS // 8:
        # Starting a polars query costs more than hashing a few rows here.
        return _from_numpy(np.array(text.to_list(), dtype=object))
    enum = sys.modules["polars"].Enum
    # A sample usually has every level, which saves a pass.
    levels = text.gather_every(len(text) // _SAMPLED_ROWS + 1).unique().drop_nulls().sort()
    coded = text.cast(enum(levels), strict=False)
    if coded.null_count() > text.null_count():
        levels = text.unique().drop_nulls().sort()
        coded = text.cast(enum(levels))
    return Labels(_polars_codes(coded), levels.to_list())


def _polars_codes(series: Any) -> Codes:
    signed = series.to_physical().cast(sys.modules["polars"].Int32)
    codes: Codes = (signed.fill_null(-1) if signed.null_count() else signed).to_numpy()
    return codes


def _from_arrow(array: Any) -> Labels:
    arrow = sys.modules["pyarrow"]
    declared = arrow.types.is_dictionary(array.type)
    if arrow.types.is_decimal(array.type) and array.type.bit_width < 128:
        # Arrow cannot find the distinct values of narrow decimals.
        array = array.cast(arrow.decimal128(array.type.precision, array.type.scale))
    kind, is_uuid = array.type, getattr(array.type, "extension_name", "") == "arrow.uuid"
    stored = array.cast(kind.storage_type) if is_uuid else array
    encoded = stored if declared else stored.dictionary_encode()
    if isinstance(encoded, arrow.ChunkedArray):
        encoded = encoded.unify_dictionaries().combine_chunks()
    codes = encoded.indices.cast(arrow.int32()).fill_null(-1).to_numpy()
    levels = (encoded.dictionary.cast(kind) if is_uuid else encoded.dictionary).to_pylist()
    if declared and not any(map(_is_missing, levels)):
        return Labels(codes.copy(), levels, True, True)
    return _sorted(codes, levels)._replace(declared=declared)
