"""Reads vectors and matrices as numbers, and any column as numbers, times or labels."""

import sys
from typing import Any

import numpy as np

from perpend._base.arrays import Floats, Numbers
from perpend._data import refusals
from perpend._data.census import Form, first_cell, survey
from perpend._data.label_columns import read_labels
from perpend._data.labels import Labels, as_text
from perpend._data.native import arrow_values, as_array, as_vector, column_library, plain_column
from perpend._data.refusals import Subject
from perpend._data.time_columns import read_times
from perpend._data.times import Times


def read_column(values: Any, name: str) -> Numbers | Labels:
    """Read values of a numeric type as numbers, refuse times, and read the rest as labels."""
    return _refusing_times(values, Subject(name))


def read_typed(values: Any, subject: Subject) -> Numbers | Times | Labels:
    """Read values by their type: numbers, in place if possible, times, and the rest as labels."""
    values, name = plain_column(values), subject.title
    library = column_library(values)
    array = _NUMERIC_READERS[library](values) if library else as_array(values, name)
    if array is None or array.dtype.kind not in "biufc":
        if not library and array.ndim == 2 and array.dtype.kind in "mM" and array.shape[1] != 1:
            raise refusals.bare_times(subject)
        values = values if library else as_vector(array, name)
        times = read_times(values)
        return read_labels(values, name) if times is None else times
    kind = array.dtype.kind
    if kind == "c":
        raise refusals.complex_numbers(subject)
    if isinstance(array, np.ma.MaskedArray):
        if array.mask.any():
            return np.where(array.mask, np.nan, array.data.astype(np.float64))
        array = np.asarray(array.data)
    if kind == "f" and array.itemsize not in (4, 8):
        return array.astype(np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def read_numbers(values: Any, name: str | Subject, offset: int = 0) -> Numbers:
    """Read a vector or a matrix that must hold numbers, which may be objects or text."""
    subject = Subject(name) if isinstance(name, str) else name
    if not column_library(values):
        values = as_array(values, subject.title)
        if values.ndim == 2 and values.dtype.kind in "OUST" and values.shape[1]:
            titles = (f"column {j} of {subject.title}" for j in range(values.shape[1]))
            parts = zip(values.T, titles, strict=True)
            return np.column_stack(
                [read_numbers(v, subject._replace(title=title), offset) for v, title in parts]
            )
    column = _refusing_times(values, subject)
    if isinstance(column, Labels):
        return as_numbers(column, subject, offset, refuse_codes=True)
    return column


def as_numbers(
    labels: Labels, name: str | Subject, offset: int = 0, refuse_codes: bool = False
) -> Floats:
    """Convert labels that must all stand for numbers. `refuse_codes` refuses text such as 02134."""
    subject, levels = Subject(name) if isinstance(name, str) else name, labels.levels
    if labels.declared:
        raise refusals.declared_category(subject, levels[-1] if levels else "")
    forms, traits, _ = survey(levels)
    if cell := first_cell(labels, traits["not number"], offset):
        if isinstance(cell.value, complex):
            raise refusals.complex_numbers(subject)
        if forms[labels.codes[cell.row - offset]] == Form.DATE:
            raise refusals.bare_times(subject)
        raise refusals.not_a_number(subject, cell)
    if refuse_codes and (cell := first_cell(labels, traits["leading zero"], offset)):
        raise refusals.leading_zero(subject, cell)
    return np.array([*map(_float, levels), np.nan]).take(labels.codes)


def _refusing_times(values: Any, subject: Subject) -> Numbers | Labels:
    column = read_typed(values, subject)
    if isinstance(column, Times):
        raise refusals.bare_times(subject)
    return column


def _float(level: Any) -> float:
    try:
        return float(as_text(level).strip() if isinstance(level, str | bytes) else level)
    except OverflowError:
        return np.inf
    except TypeError:
        return float(str(level))


def _pandas_numbers(series: Any) -> Any:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return None if dtype.kind in "OmM" else series.to_numpy()
    if dtype.kind in "biuf":
        return series.to_numpy(dtype=np.float64, na_value=np.nan)
    return None


def _polars_numbers(series: Any) -> Any:
    polars = sys.modules["polars"]
    dtype = series.dtype
    if dtype.is_float():
        return series.to_numpy()
    if dtype.is_integer() and "128" not in str(dtype) and not series.null_count():
        return series.to_numpy()
    if dtype.is_numeric() or dtype == polars.Boolean:
        return series.cast(polars.Float64).to_numpy()
    return None


def _arrow_numbers(array: Any) -> Any:
    types, kind = sys.modules["pyarrow"].types, array.type
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        return None
    values, missing = arrow_values(array)
    return np.where(missing, np.float64(np.nan), values) if array.null_count else values


#: Each gives an array of the column's numbers, or None if its type is not numeric.
_NUMERIC_READERS = {"pandas": _pandas_numbers, "polars": _polars_numbers, "pyarrow": _arrow_numbers}
