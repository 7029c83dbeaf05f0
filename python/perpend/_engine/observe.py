"""Reads a specification whose data are in memory."""

from typing import Any

from numpy import dtype, ndarray

from perpend._base.arrays import Floats
from perpend._data.array_design import default_encoding, observe_arrays
from perpend._data.observations import Observations
from perpend._data.specification import Specification

_FLOAT64 = dtype("float64")


def observe(specification: Specification) -> Observations:
    """Read a design and a response, or a formula and a table."""
    if specification.formula is not None:
        specification.check_formula_options()
        from perpend._formula.builder import observe_formula

        return observe_formula(specification)
    roles, intercept, observations = specification.roles, specification.intercept, None
    has_defaults = specification.names is None and specification.missing == "raise"
    has_labels = roles.by or roles.clusters or roles.effects or roles.time
    if has_defaults and type(intercept) is bool and not has_labels:
        observations = observe_float_arrays(
            specification.data, roles.response, roles.weights, intercept
        )
    return observations or observe_arrays(specification)


def observe_float_arrays(X: Any, y: Any, weights: Any, intercept: bool) -> Observations | None:
    """Take float64 arrays of matching shapes as they are. Anything else gives None.

    The general route takes several times as long as a small fit.
    """
    if (
        type(X) is type(y) is ndarray
        and X.dtype is y.dtype is _FLOAT64
        and X.ndim == 2
        and y.ndim == 1
        and (weights is None or _is_like(weights, y))
    ):
        n_rows, n_columns = X.shape
        if n_columns and 0 < n_rows == len(y):
            return Observations((X,), y, weights, n_rows, default_encoding(n_columns, intercept))
    return None


def _is_like(values: Any, vector: Floats) -> bool:
    return type(values) is ndarray and values.dtype is _FLOAT64 and values.shape == vector.shape
