"""Reads a vector of any type as labels, through its own library."""

import datetime
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes
from perpend._data.labels import BLANKS, Labels, is_blank, is_missing, sorted_labels
from perpend._data.native import (
    arrow_values,
    as_array,
    as_vector,
    column_library,
    dictionary_codes,
    plain_column,
)
from perpend._data.time_columns import read_times
from perpend._data.time_levels import BILLION, TICKS_PER_SECOND, time_of_day_level

_SAMPLED_ROWS = 8192


def read_labels(values: Any, name: str, keep_blanks: bool = False) -> Labels:
    """Read a vector as labels. Blank text, or a dot alone, is missing unless `keep_blanks`."""
    labels = _read(plain_column(values), name)
    return labels if keep_blanks else _without_blanks(labels)


def _without_blanks(labels: Labels) -> Labels:
    levels = labels.levels
    if not levels or not (labels.declared or isinstance(levels[-1], str | bytes)):
        return labels
    if set(map(type, levels)) == {str} and BLANKS.isdisjoint(map(str.strip, levels)):
        return labels
    kept = [not is_blank(level) for level in levels]
    codes = labels.recode(np.where(kept, np.cumsum(kept) - 1, -1))
    return labels._replace(codes=codes, levels=[v for v, k in zip(levels, kept, strict=True) if k])


def _read(values: Any, name: str) -> Labels:
    library = column_library(values)
    try:
        if library == "pandas":
            return _from_pandas(values)
        if library == "polars":
            return _from_polars(values, name)
        if library == "pyarrow":
            return _from_arrow(values)
        return _from_numpy(as_vector(_exact_array(values, name), name))
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"{name} must hold one number or label in each row: {error}") from error


def _exact_array(values: Any, name: str) -> NDArray[Any]:
    """An array in which large identifiers stay apart.

    NumPy rounds a list of integers to floats if it holds a NaN, or values on both sides of 2**63.
    """
    array = as_array(values, name)
    became_floats = isinstance(values, list | tuple) and array.dtype.kind == "f"
    return np.array(values, object) if became_floats and (abs(array) >= 2.0**53).any() else array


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
    if kind in "mM" and (times := read_times(array)) is not None:
        return times.labels()
    if kind in "biuf":
        distinct, inverse = np.unique(array, return_inverse=True)
        if kind == "f" and len(distinct) and np.isnan(distinct[-1]):
            distinct = distinct[:-1]
            inverse[inverse == len(distinct)] = -1
        return Labels(inverse.astype(np.int32), distinct.tolist())
    items = array.tolist()
    code_of = {level: code for code, level in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    return _by_instant(sorted_labels(codes, code_of), array)


def _by_instant(labels: Labels, objects: Any) -> Labels:
    """Label dates by their instants, since Python's equality merges those of a repeated hour."""
    if labels.levels and isinstance(labels.levels[0], datetime.date | np.datetime64):
        times = read_times(objects)
        return labels if times is None else times.labels()
    return labels


def _from_close_integers(array: NDArray[Any], low: int, high: int) -> Labels:
    """Number the values through a table over their range, which needs no sort."""
    offsets = np.subtract(array, low, dtype=np.int64) if low else array
    found = np.zeros(high - low + 1, dtype=bool)
    found[offsets] = True
    if found.all():
        return Labels(offsets.astype(np.int32), list(range(low, high + 1)))
    codes = (np.cumsum(found, dtype=np.int32) - np.int32(1)).take(offsets)
    return Labels(codes, (np.flatnonzero(found) + low).tolist())


def _from_pandas(series: Any) -> Labels:
    if series.dtype.name == "category":
        held = getattr(series, "array", series)
        return Labels(held.codes.astype(np.int32), held.categories.tolist(), True, True)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return _from_numpy(series.to_numpy())
    codes, levels = getattr(series, "array", series).factorize()
    labels = sorted_labels(codes, levels.tolist())
    return _by_instant(labels, series) if series.dtype == object else labels


def _from_polars(series: Any, name: str) -> Labels:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_float() or (
        dtype.is_integer() and "128" not in str(dtype) and not series.null_count()
    ):
        return _from_numpy(series.to_numpy())
    if dtype.is_nested():
        raise TypeError(f"its type is {dtype}")
    if dtype == polars.Enum:
        return Labels(_polars_codes(series), dtype.categories.to_list(), True, True)
    if dtype in (polars.String, polars.Categorical):
        text = series.cast(polars.String)
        return _from_polars_text(text)._replace(declared=dtype == polars.Categorical)
    if dtype in (polars.Object, polars.Null):
        return read_labels(series.to_list(), name)
    if dtype == polars.Time:
        return _times_of_day(_from_polars(series.to_physical(), name), 1)
    if (times := read_times(series)) is not None:
        return times.labels()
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
    if arrow.types.is_floating(array.type):
        # Arrow would give 0.0 and -0.0 a level each.
        return _from_numpy(np.ma.MaskedArray(*arrow_values(array)))
    if arrow.types.is_time(array.type):
        tick = BILLION // TICKS_PER_SECOND[array.type.unit]
        return _times_of_day(_from_numpy(np.ma.MaskedArray(*arrow_values(array))), tick)
    if (times := read_times(array)) is not None:
        return times.labels()
    declared = arrow.types.is_dictionary(array.type)
    if arrow.types.is_decimal(array.type) and array.type.bit_width < 128:
        # Arrow cannot find the distinct values of narrow decimals.
        array = array.cast(arrow.decimal128(array.type.precision, array.type.scale))
    kind, is_uuid = array.type, getattr(array.type, "extension_name", "") == "arrow.uuid"
    stored = array.cast(kind.storage_type) if is_uuid else array
    encoded = stored if declared else stored.dictionary_encode()
    if isinstance(encoded, arrow.ChunkedArray):
        encoded = encoded.unify_dictionaries().combine_chunks()
    codes = dictionary_codes(encoded)
    if arrow.types.is_temporal(encoded.dictionary.type) and declared:
        times_of = _from_arrow(encoded.dictionary)
        levels = [times_of.levels[code] if code >= 0 else None for code in times_of.codes]
    else:
        levels = (encoded.dictionary.cast(kind) if is_uuid else encoded.dictionary).to_pylist()
    return _declared_labels(codes, levels) if declared else sorted_labels(codes, levels)


def _declared_labels(codes: Codes, dictionary: list[Any]) -> Labels:
    """Labels in the order of an Arrow dictionary, which may repeat a value or hold a null."""
    levels = [level for level in dict.fromkeys(dictionary) if not is_missing(level)]
    if len(levels) < len(dictionary):
        code_of = {level: code for code, level in enumerate(levels)}
        codes = Labels(codes, dictionary).recode([code_of.get(level, -1) for level in dictionary])
    return Labels(codes, levels, declared=True, ordered=True)


def _times_of_day(ticks: Labels, nanoseconds_per_tick: int) -> Labels:
    levels = [time_of_day_level(count * nanoseconds_per_tick) for count in ticks.levels]
    return ticks._replace(levels=levels)
