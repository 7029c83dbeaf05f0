"""Codes the labels of effects and clusters in the core, with no Python object for each level.

The partition of the rows is that of `read_labels`, which reads the types that the core cannot. The
levels come in no particular order, unless the column's type declares one.
"""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend import _core
from perpend._base.arrays import Codes, Flags
from perpend._data.label_columns import read_labels
from perpend._data.labels import Labels
from perpend._data.level_array import IntegerRange, LevelArray, TextArray, TimeArray
from perpend._data.native import arrow_values, column_library, dictionary_codes, plain_column
from perpend._data.time_columns import read_times

_ARROW_TEXT = ("string", "large_string", "string_view")


def code_labels(values: Any, title: str) -> Labels:
    """Read a vector as labels, of which some levels may occur in no row."""
    return _code(values) or read_labels(values, title)


def code_integers(values: NDArray[Any]) -> tuple[Codes, LevelArray]:
    """The code of each integer, and the levels. An unsigned 64-bit integer counts as signed."""
    is_narrow = values.dtype.itemsize < (4 if values.dtype.kind == "u" else 8)
    held = values.astype(np.int32 if is_narrow else np.int64, order="C", copy=False)
    codes, distinct, first, count = _core.code_integers(held if held.flags.aligned else held.copy())
    return codes, IntegerRange(first, count) if distinct is None else LevelArray(distinct)


def joint_keys(columns: Iterable[tuple[Codes, int]]) -> NDArray[np.int64]:
    """One integer for each combination of codes. Each column comes with its number of levels."""
    keys, bound = np.zeros(1, np.int64), 1
    for codes, count in columns:
        if bound * count >= 2**63:
            renumbered, found = code_integers(keys)
            keys, bound = renumbered.astype(np.int64), len(found)
        keys, bound = keys * count + codes, bound * count
    return keys


def unite(parts: Sequence[LevelArray], ordered: bool = False) -> tuple[LevelArray, list[Codes]]:
    """The levels of several chunks together, and for each chunk the new code of each level.

    If `ordered`, the levels keep the order in which they first appear.
    """
    filled = [each for each in parts if len(each)] or parts
    values = [each.values for each in filled]
    dtypes = {each.dtype for each in values}
    is_numeric = len(dtypes) == 1 and np.dtype(object) not in dtypes
    if (is_numeric and not ordered) or all(isinstance(each, TextArray) for each in filled):
        codes, levels, *_ = code_labels(np.concatenate(values), "the labels")
    else:
        code_of: dict[Any, int] = {}
        found = [code_of.setdefault(level, len(code_of)) for each in filled for level in each]
        codes, levels = np.array(found, np.int32), list(code_of)
    return LevelArray.of(levels), np.split(codes, np.cumsum([len(each) for each in parts[:-1]]))


def _code(values: Any) -> Labels | None:
    if type(values) is np.ndarray:
        return _from_numpy(values) if values.ndim == 1 else None
    if type(values) is np.ma.MaskedArray and values.ndim == 1:
        return _from_masked(values.data, np.ma.getmaskarray(values))
    values = plain_column(values)
    if library := column_library(values):
        return _READERS[library](values)
    return None


def _from_numpy(array: NDArray[Any]) -> Labels | None:
    kind = array.dtype.kind
    if kind in "iu":
        codes, levels = code_integers(array)
        if kind == "u" and len(levels) and levels.bounds()[0] < 0:
            levels = LevelArray(levels.values.view(np.uint64))
        return Labels(codes, levels)
    if kind == "f" and array.itemsize <= 8:
        if np.isnan(array.min(initial=0)):
            return _from_masked(array, np.isnan(array))
        # Adding zero gives -0.0 the bits of 0.0.
        codes, bits = code_integers(np.add(array, 0.0, dtype=np.float64).view(np.int64))
        return Labels(codes, LevelArray(bits.values.view(np.float64)))
    if kind in "OU":
        coded = _core.code_strings(array.astype(object, copy=False))
        return coded and _from_text(*coded)
    return _from_times(array) if kind in "mM" else None


def _from_masked(array: NDArray[Any], missing: Flags) -> Labels | None:
    if not missing.any():
        return _from_numpy(array)
    known = ~missing
    if (labels := _from_numpy(array[known])) is None:
        return None
    codes = np.full(len(array), -1, np.int32)
    codes[known] = labels.codes
    return Labels(codes, labels.levels)


def _from_text(codes: Codes, joined: bytes, starts: NDArray[np.int64]) -> Labels | None:
    levels = TextArray(joined, starts)
    if joined.count(0) != len(levels):
        # A label holds the null character, which would split it in two.
        return None
    if not (blanks := levels.blanks()):
        return Labels(codes, levels)
    kept = np.ones(len(levels), bool)
    kept[blanks] = False
    codes = Labels(codes, levels).recode(np.where(kept, np.cumsum(kept) - 1, -1))
    return Labels(codes, levels.select(kept))


def _from_times(values: Any) -> Labels | None:
    """Label one row of each distinct second, and give the other rows the same label."""
    if (times := read_times(values)) is None:
        return None
    if times.nanoseconds.any():
        codes, distinct = times.distinct()
        return Labels(codes, TimeArray(distinct))
    seconds = _from_masked(times.seconds, times.missing)
    assert seconds is not None
    row_of_level = np.full(len(seconds.levels) + 1, -1)
    row_of_level[seconds.codes] = np.arange(len(times))
    occurs = row_of_level[:-1] >= 0
    codes, distinct = times.take(row_of_level[:-1][occurs]).distinct()
    new_codes = np.full(len(occurs), -1)
    new_codes[occurs] = codes
    return Labels(seconds.recode(new_codes), TimeArray(distinct))


def _from_dictionary(codes: Codes, dictionary: Any) -> Labels | None:
    """A categorical column, whose `dictionary` lists the levels in their declared order."""
    if (listed := _code(dictionary)) is None or listed.codes.min(initial=0) < 0:
        return None
    if np.array_equal(listed.codes, np.arange(len(listed.levels))):
        return Labels(codes, listed.levels, True, True)
    if np.bincount(listed.codes).max() > 1:
        return None
    return Labels(codes, LevelArray(LevelArray.of(listed.levels).take(listed.codes)), True, True)


def _from_pandas(series: Any) -> Labels | None:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return _from_numpy(series.to_numpy())
    held = getattr(series, "array", series)
    if dtype.name == "category":
        return _from_dictionary(held.codes.astype(np.int32), held.categories)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(held.__arrow_array__())
    if dtype.name in ("str", "string"):
        return _from_numpy(held.to_numpy(object, na_value=None))
    if dtype.kind in "iuf" and hasattr(dtype, "numpy_dtype"):
        return _from_masked(held.to_numpy(dtype.numpy_dtype, na_value=0), held.isna())
    return _from_times(series) if dtype.kind in "mM" else None


def _from_polars(series: Any) -> Labels | None:
    polars, dtype = sys.modules["polars"], series.dtype
    if dtype.is_float() or (dtype.is_integer() and "128" not in str(dtype)):
        if not series.null_count():
            return _from_numpy(series.to_numpy())
        return _from_masked(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    if dtype in (polars.String, polars.Categorical):
        text = series if dtype == polars.String else series.cast(polars.String)
        return _from_text(*_core.code_arrow_text(text))
    if dtype == polars.Enum:
        codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
        return _from_dictionary(codes, dtype.categories)
    return _from_times(series) if dtype.is_temporal() else None


def _from_arrow(array: Any) -> Labels | None:
    arrow, kind = sys.modules["pyarrow"], array.type
    if arrow.types.is_integer(kind) or arrow.types.is_floating(kind):
        return _from_masked(*arrow_values(array))
    column = array if hasattr(array, "chunks") else arrow.chunked_array([array])
    if str(kind) in _ARROW_TEXT:
        return _from_text(*_core.code_arrow_text(column))
    if arrow.types.is_dictionary(kind) and str(kind.value_type) in _ARROW_TEXT[:2]:
        whole = column.unify_dictionaries().combine_chunks()
        return _from_dictionary(dictionary_codes(whole), whole.dictionary)
    return _from_times(array)


_READERS = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}
