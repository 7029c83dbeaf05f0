"""Reads a specification whose data are in memory."""

from typing import Any

import numpy as np

from perpend._data.array_design import default_encoding, observe_arrays
from perpend._data.observations import Observations
from perpend._data.specification import Specification

_FLOAT64 = np.dtype(np.float64)


def observe(specification: Specification) -> Observations:
    """Read a design and a response, or a formula and a table."""
    formula, X, roles, intercept, _, names, missing = specification[:7]
    if formula is not None:
        specification.check_formula_options()
        from perpend._formula.builder import observe_formula

        return observe_formula(specification)
    y, weights = roles.response, roles.weights
    # The general route takes several times as long as the arithmetic of a small fit.
    needs_no_reading = (
        type(X) is np.ndarray
        and X.dtype is _FLOAT64
        and X.ndim == 2
        and X.size > 0
        and _is_vector(y, len(X))
        and (weights is None or _is_vector(weights, len(X)))
        and names is None
        and missing == "raise"
        and type(intercept) is bool
        and not any(roles[2:])
    )
    if needs_no_reading:
        return Observations((X,), y, weights, len(X), default_encoding(X.shape[1], intercept))
    return observe_arrays(specification)


def _is_vector(values: Any, length: int) -> bool:
    return type(values) is np.ndarray and values.dtype is _FLOAT64 and values.shape == (length,)
