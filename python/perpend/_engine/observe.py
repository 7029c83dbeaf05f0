"""Reads a specification whose data are in memory."""

from typing import Any

from numpy import dtype, ndarray

from perpend._data.array_design import default_encoding, observe_arrays
from perpend._data.observations import Observations
from perpend._data.specification import Specification

_FLOATS = frozenset([dtype("float64"), dtype("float32")])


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
            specification.data,
            roles.response,
            roles.weights,
            intercept,
            specification.several_responses,
        )
    return observations or observe_arrays(specification)


def observe_float_arrays(
    X: Any, y: Any, weights: Any, intercept: bool, several_responses: bool
) -> Observations | None:
    """Take arrays of floats with matching shapes as they are. Anything else gives None.

    The general route takes several times as long as a small fit.
    """
    if (
        type(X) is type(y) is ndarray
        and X.dtype in _FLOATS
        and y.dtype in _FLOATS
        and 0 < X.ndim <= 2
        and 0 < y.ndim <= 1 + several_responses
        and X.size
        and y.size
        and (n_rows := len(X)) == len(y)
        and (weights is None or _is_vector(weights, n_rows))
    ):
        X = X if X.ndim == 2 else X[:, None]
        encoding = default_encoding(X.shape[1], intercept, y.shape[1] if y.ndim == 2 else 0)
        return Observations((X,), y, weights, n_rows, encoding)
    return None


def _is_vector(values: Any, length: int) -> bool:
    return type(values) is ndarray and values.dtype in _FLOATS and values.shape == (length,)
