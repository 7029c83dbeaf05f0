"""Reads the categories of a file as a model knows them, whatever they look like."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from perpend._data.observations import Encoding
from perpend._formula.encoding import FormulaEncoding
from perpend._sources.files.engine import library
from perpend._sources.files.fields import MISSING, tidied

#: A category whose levels are the values of a column, as in C(g) or C(`a b`, Sum).
_PLAIN_CATEGORY = re.compile(r"C\(\s*(\w+|`[^`]*`|Q\([^)]*\))\s*[,)]")


def used_columns(encoding: Encoding) -> list[str]:
    """The columns that a prediction reads."""
    if not isinstance(encoding, FormulaEncoding):
        return list(encoding.names[encoding.intercept :])
    names = (
        name for factor in encoding.resolved.parsed.predictors for name in factor.expression.names
    )
    return [name for name in dict.fromkeys(names) if name in encoding.resolved.variables]


def text_columns(encoding: Encoding) -> dict[str, set[str]]:
    """The columns that held text in the fit, each with those of its labels that are known."""
    if not isinstance(encoding, FormulaEncoding):
        return {}
    numeric, levels = encoding.resolved.numeric, _levels(encoding)
    found = {}
    for name in used_columns(encoding):
        labels = {level for level in levels.get(name, ()) if isinstance(level, str)}
        if labels or not (name in levels or numeric.get(name)):
            found[name] = labels
    return found


def without_missing(column: Any, labels: Collection[str], more_missing: Sequence[str]) -> Any:
    """Mark the missing values in a text file's column that was read as written."""
    arrow, compute = library("pyarrow"), library("pyarrow.compute")
    missing = [*(word for word in MISSING if word not in labels), *map(tidied, more_missing)]
    is_missing = compute.is_in(column, arrow.array(missing, arrow.string()))
    return compute.if_else(is_missing, None, column)


def without_floats(column: Any, labels: Collection[str]) -> Any:
    """Write 1.0 as 1. Parquet often holds whole numbers as floats, for the sake of NaN."""
    arrow, compute = library("pyarrow"), library("pyarrow.compute")
    if not arrow.types.is_floating(column.type) or any(text.endswith(".0") for text in labels):
        return column
    return compute.if_else(compute.is_nan(column), None, column.cast(arrow.string()))


def _levels(encoding: FormulaEncoding) -> dict[str, Any]:
    """The levels of each column that is a category as it stands."""
    found = {}
    for factor in encoding.resolved.parsed.predictors:
        if (levels := encoding.codings[factor].levels) is None:
            continue
        if not factor.is_code:
            found[factor.text] = levels
        elif _PLAIN_CATEGORY.match(factor.text):
            found.update(dict.fromkeys(factor.expression.labels.values(), levels))
    return found
