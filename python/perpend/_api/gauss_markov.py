"""Compares any linear estimator with least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._data.columns import read_numbers
from perpend._data.native import as_array
from perpend._data.specification import Roles, Specification
from perpend._engine import linalg
from perpend._engine.observe import observe
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings
from perpend._inference.collinearity import report_collinearity
from perpend._inference.ordinary import OrdinaryEstimate

_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class GaussMarkov:
    """How an estimator ``C @ y`` compares with least squares, for errors of variance 1.

    Attributes
    ----------
    unbiased
        Whether CX = I, to within rounding.
    excess_cov
        CC' − (X'X)⁻¹: its covariance less that of least squares.
    ols_is_best
        Whether that excess is positive semidefinite, so that no combination of the coefficients
        is estimated with less variance. It always is for an unbiased estimator.
    """

    unbiased: bool
    excess_cov: Floats
    ols_is_best: bool


def gauss_markov(X: Any, C: Any) -> GaussMarkov:
    """Check the Gauss-Markov theorem for the estimator ``C @ y``.

    Parameters
    ----------
    X
        An n × p design of full rank. No intercept is added.
    C
        The p × n matrix of the estimator.
    """
    weights = np.atleast_2d(np.asarray(read_numbers(C, "C"), np.float64))
    if weights.ndim != 2 or not np.isfinite(weights).all():
        raise InputError("C must be a matrix of finite numbers")
    shape = X.shape if hasattr(X, "shape") else as_array(X, "X").shape
    if shape[:1] != weights.shape[1:] or (*shape, 1)[1] != len(weights):
        raise InputError(
            f"C must have the shape of X transposed, but {weights.shape} and {shape} differ"
        )
    settings = Settings(collinear="raise")
    specification = Specification(None, X, Roles(np.zeros(shape[0])), intercept=False)
    rows = MemoryRows(observe(specification), threads=0)
    estimate = OrdinaryEstimate(rows, rows.solve(settings), settings)
    if estimate.aliased:
        report_collinearity(estimate)

    # In units of the standard errors of least squares, no square is out of range.
    units = np.ldexp(1.0, np.frexp(estimate.unit_errors)[1])
    design, weights = rows.design(rows.positions()) * units, weights / units[:, None]
    bias = weights @ design - np.eye(len(weights))
    # An entry of C that should be 0 may hold noise, so the bound is by norms and not by terms.
    sizes = np.outer(linalg.row_norms(weights), linalg.row_norms(design.T))
    unbiased = bool((np.abs(bias) <= _TOLERANCE * sizes).all())
    # C is CX X⁺ plus a part orthogonal to the columns, which only adds variance.
    stray = linalg.residuals(design, weights.T)
    excess = stray.T @ stray
    if not unbiased:
        loadings = estimate.loadings / units[:, None]
        shift = bias @ loadings
        cross = shift @ loadings.T
        excess += shift @ shift.T + cross + cross.T
    eigenvalues = np.linalg.eigvalsh(excess)
    with np.errstate(over="ignore"):
        excess = excess * units * units[:, None]
    excess.setflags(write=False)
    return GaussMarkov(unbiased, excess, bool(eigenvalues[0] >= -1e-12 * max(eigenvalues[-1], 1)))
