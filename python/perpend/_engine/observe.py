"""The entry points of the input layer, for arrays, tables and formulas alike."""

import os
import sys
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._data.array_design import default_encoding, observe_arrays
from perpend._data.encoding import Encoding
from perpend._data.labels import is_dask
from perpend._data.observations import Observations

_FLOAT64 = np.dtype(np.float64)


def caller_namespace(depth: int = 1) -> Mapping[str, Any]:
    """The variables of the frame `depth` calls above the function that calls this one."""
    frame = sys._getframe(depth + 1)
    return ChainMap(frame.f_locals, frame.f_globals)


def is_source(X: Any, y: Any) -> bool:
    """Whether the rows are yet to be read: from files, a polars LazyFrame or a Dask collection."""
    table = X
    if isinstance(X, str):
        table = y
        first = y[0] if isinstance(y, list | tuple) and y else y
        if isinstance(first, str | os.PathLike) or _is_instance(
            y, "perpend._sources.files.options", "File"
        ):
            return True
    if is_dask(table):
        # An array with fewer rows than columns is smaller than its factor, so it is fetched.
        return not (
            hasattr(table, "chunks") and table.ndim == 2 and table.shape[0] < table.shape[1]
        )
    return _is_instance(table, "polars", "LazyFrame")


def observe(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    names: Any = None,
    weights: Any = None,
    missing: str = "raise",
    groups: Sequence[Any] = (),
    several: bool = False,
    context: Mapping[str, Any] | None = None,
    categories: Sequence[str] = (),
    source_columns: Sequence[str] = (),
) -> Observations:
    """Read a design and a response, or a formula and a table.

    A table that was loaded from a source has only some of the `source_columns`. `categories` are
    those that the source declares to be labels.
    """
    plain_options = names is None and missing == "raise" and not groups and type(intercept) is bool
    if plain_options and is_plain(X, y, weights):
        return observe_plain(X, y, weights, intercept)
    if not isinstance(X, str):
        return observe_arrays(
            X,
            y,
            intercept=intercept,
            names=names,
            weights=weights,
            missing=missing,
            groups=groups,
            several=several,
        )
    check_formula_options(intercept, names)
    from perpend._formula.builder import observe_formula

    return observe_formula(
        X,
        y,
        weights=weights,
        missing=missing,
        groups=groups,
        several=several,
        context=context,
        categories=categories,
        source_columns=source_columns,
    )


def check_formula_options(intercept: bool, names: Any) -> None:
    """Refuse the options that a formula sets by itself."""
    if not intercept:
        raise InputError("intercept=False is for arrays: in a formula, write 'y ~ 0 + x'")
    if names is not None:
        raise InputError("names is for arrays: a formula names its own columns")


def observe_bare(X: Any, y: Any, weights: Any) -> Observations:
    """Read a design that gets no intercept, and one or several responses."""
    if is_plain(X, y, weights):
        return observe_plain(X, y, weights, False)
    if isinstance(X, str):
        raise TypeError("X must be an array or a table, not text: ols takes formulas")
    return observe(X, y, intercept=False, weights=weights, several=True)


def observe_plain(X: Floats, y: Floats, weights: Floats | None, intercept: bool) -> Observations:
    """Read arrays for which `is_plain` holds."""
    return Observations((X,), y, weights, len(y), default_encoding(X.shape[1], intercept))


def load_encoding(saved: Any) -> Encoding:
    """Rebuild an encoding from its `to_dict()`, running no code from it."""
    from perpend._formula.saved import load

    return load(saved)


def _is_instance(value: Any, module: str, name: str) -> bool:
    """Like isinstance, but imports nothing."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_plain(X: Any, y: Any, weights: Any) -> bool:
    """Whether the arguments need no conversion and have shapes that agree."""
    return (
        type(X) is type(y) is np.ndarray
        and X.dtype is y.dtype is _FLOAT64
        and X.ndim == 2
        and y.ndim == 1
        and len(X) == len(y)
        and X.size > 0
        and (
            weights is None
            or (
                type(weights) is np.ndarray
                and weights.dtype is _FLOAT64
                and weights.shape == y.shape
            )
        )
    )
