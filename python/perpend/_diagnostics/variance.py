"""Tests of constant variance, which regress the squared residuals on the unweighted columns."""

import math

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._diagnostics.refit import counts, rows_of, unit_residuals
from perpend._engine import linalg
from perpend._engine.options import core_options
from perpend._inference.covariance import Covariance
from perpend._inference.distributions import Test, chi2_test
from perpend._inference.estimate import Estimate

#: White's regression costs n times the square of this, and 61 columns give 1,952 terms.
MAX_WHITE_TERMS = 2_000
_CHUNK_CELLS = 1 << 20
#: Products such as a dummy's square repeat other terms only to within the rounding of the basis.
_PRODUCT_TOLERANCE = 1e-9


def breusch_pagan(estimate: Estimate, koenker: bool) -> Test:
    """Test whether the variance changes with the columns."""
    if reason := Covariance(estimate).untestable:
        return chi2_test(math.nan, 0, reason)
    solution = _on_columns(estimate, np.square(unit_residuals(estimate)))
    return _refer(estimate, solution, koenker)


def white(estimate: Estimate) -> Test:
    """Test whether the variance changes with the columns, their squares or their products."""
    size = len(estimate.solution.triangle) - estimate.variation.centred
    if (terms := size * (size + 3) // 2) > MAX_WHITE_TERMS:
        raise InputError(
            f"White's test would expand {size:,} columns into {terms:,} terms, and its limit is "
            f"{MAX_WHITE_TERMS:,}: use breusch_pagan"
        )
    if reason := Covariance(estimate).untestable:
        return chi2_test(math.nan, 0, reason)
    squares = np.square(unit_residuals(estimate))
    linear = _on_columns(estimate, squares)
    if len(linear.triangle) > 1:
        return _refer(estimate, _on_products(estimate, squares, linear), True)
    return _refer(estimate, linear, True)


def _on_columns(estimate: Estimate, squares: Floats) -> _core.SolveResult:
    rows = rows_of(estimate)
    observations = rows.observations
    weights = observations.weights if estimate.settings.frequency else None
    data = _core.view(
        observations.n_rows,
        observations.blocks,
        rows.spread(squares),
        weights,
        True,
        False,
        observations.used,
        None,
    )
    return _core.solve(data, estimate.settings.options.replace(minimum_norm=False), rows.threads)


def _on_products(
    estimate: Estimate, squares: Floats, linear: _core.SolveResult
) -> _core.SolveResult:
    """Regress on the products of the basis of `linear`, which span those of the columns."""
    rows, weights = rows_of(estimate), counts(estimate)
    observations, size = rows.observations, len(linear.triangle) - 1
    unit = linear.model.scaling.root_weight_scale * math.sqrt(estimate.nobs)
    step = max(2 * _CHUNK_CELLS // (size * (size + 3)), 1024)
    factor = None
    for start in range(0, rows.n_used, step):
        part = slice(start, start + step)
        at = rows.positions(part)
        data = _core.view(
            observations.n_rows, observations.blocks, None, None, True, False, at, None
        )
        basis = _core.evaluate(linear.model, data, "whitened", rows.threads)[:, 1:]
        # With the offset no product is all zeros, whose rounding would pass for a column.
        basis = basis * unit + 1
        blocks = (basis, *(basis[:, j:] * basis[:, j, None] for j in range(size)))
        chunk = None if weights is None else weights[part]
        data = _core.view(len(at), blocks, squares[part], chunk, True, False, None, None)
        later = _core.factorize(data, rows.threads)
        factor = later if factor is None else _core.merge_factors(factor, later)
    assert factor is not None
    # A column that is nearly dependent, as a square is on its root, magnifies its own rounding.
    rounding = 2.0**-48 / linear.independence[linalg.split_columns(linear)[0]].min()
    tolerance = float(np.clip(rounding, _PRODUCT_TOLERANCE, 1e-5))
    return _core.solve_factor(factor, core_options("qr", tolerance, False, True), rows.threads)


def _refer(estimate: Estimate, solution: _core.SolveResult, koenker: bool) -> Test:
    df = len(solution.triangle) - 1
    explained = float(solution.inference.explained_norm[0])
    total = math.hypot(explained, solution.residual_norm[0])
    # The squares have mean 1, and twice the relative error of the residuals.
    noise = max(estimate.noise, 2 * estimate.rounding_norm / estimate.residual_norm)
    if df < 1:
        return chi2_test(math.nan, df, "the model has no column that varies")
    if df >= estimate.nobs - 1:
        return chi2_test(math.nan, df, "the test has as many terms as there are observations")
    if not koenker:
        return chi2_test(explained * explained / 2, df)
    if total <= noise * math.sqrt(estimate.nobs):
        return chi2_test(math.nan, df, "the residuals are all of one size")
    return chi2_test(estimate.nobs * (explained / total) ** 2, df)
