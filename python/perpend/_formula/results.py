"""Reads the result of a factor's code as numbers or as a category."""

from typing import Any

import numpy as np

from perpend._base.errors import InputError
from perpend._data.columns import as_numbers, read_column, read_numbers
from perpend._data.frames import as_frame
from perpend._data.labels import Labels
from perpend._formula.values import Category, FactorValue, Numeric


def interpret(result: Any, title: str, n_rows: int) -> FactorValue:
    """Convert whatever a factor's code returned to numbers or a category."""
    if isinstance(result, Category):
        return result
    metadata = getattr(result, "__formulaic_metadata__", None)
    if metadata is not None:
        result = result.__wrapped__
    if np.isscalar(result):
        result = np.full(n_rows, result)
    spans = metadata is not None and bool(metadata.spans_intercept)
    if (table := as_frame(result, title)) is not None:
        matrix = np.stack([read_numbers(table[name], title) for name in table.names]).T
        return Numeric(matrix, table.names, spans)
    if np.ndim(result) == 2:
        matrix = read_numbers(result, title)
        fields = getattr(metadata, "column_names", None) or range(matrix.shape[1])
        return Numeric(matrix, tuple(map(str, fields)), spans)
    column = read_column(result, title)
    if not isinstance(column, Labels):
        if column.ndim != 1:
            raise InputError(f"{title} has shape {column.shape}: give one value for each row")
        return Numeric(column)
    if column.declared or not n_rows or any(isinstance(level, str) for level in column.levels):
        return Category(column)
    return Numeric(as_numbers(column, title))
