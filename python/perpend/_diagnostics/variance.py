"""Tests of constant variance, which regress the squared residuals on the unweighted columns."""

import math
from functools import reduce

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._diagnostics.refit import counts, rows_of, unit_residuals
from perpend._engine.qr_factor import QrFactor
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem
from perpend._inference.covariance.classical import Covariance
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
    size = estimate.system.rank - estimate.variation.centred
    if (terms := size * (size + 3) // 2) > MAX_WHITE_TERMS:
        raise InputError(
            f"White's test would expand {size:,} columns into {terms:,} terms, and its limit is "
            f"{MAX_WHITE_TERMS:,}: use breusch_pagan"
        )
    if reason := Covariance(estimate).untestable:
        return chi2_test(math.nan, 0, reason)
    squares = np.square(unit_residuals(estimate))
    linear = _on_columns(estimate, squares)
    if linear.rank > 1:
        return _refer(estimate, _on_products(estimate, squares, linear), True)
    return _refer(estimate, linear, True)


def _on_columns(estimate: Estimate, squares: Floats) -> SolvedSystem:
    settings = estimate.settings._replace(collinear="drop")
    return _column_rows(estimate, squares).solve(settings)


def _column_rows(estimate: Estimate, squares: Floats) -> MemoryRows:
    """The rows that regress the squared residuals on a constant and the fit's columns."""
    rows = rows_of(estimate)
    observations = rows.observations
    weights = observations.weights if estimate.settings.frequency else None
    return MemoryRows.auxiliary(
        observations.column_groups, rows.spread(squares), weights, observations.used, rows.threads
    )


def _on_products(estimate: Estimate, squares: Floats, linear: SolvedSystem) -> SolvedSystem:
    """Regress on the products of the basis of `linear`, which span those of the columns."""
    rows, weights, size = _column_rows(estimate, squares), counts(estimate), linear.rank - 1
    step = max(2 * _CHUNK_CELLS // (size * (size + 3)), 1024)

    def factor_of(part: slice) -> QrFactor:
        basis = rows.evaluate(linear.model, "whitened", rows.positions(part))[:, 1:]
        # With the offset no product is all zeros, whose rounding would pass for a column.
        basis = basis * math.sqrt(estimate.nobs) + 1
        columns = (basis, *(basis[:, j:] * basis[:, j, None] for j in range(size)))
        own = None if weights is None else weights[part]
        return MemoryRows.auxiliary(columns, squares[part], own, None, rows.threads).factorize()

    parts = (slice(start, start + step) for start in range(0, rows.n_used, step))
    factor = reduce(QrFactor.merge, map(factor_of, parts))
    # A column that is nearly dependent, as a square is on its root, magnifies its own rounding.
    rounding = 2.0**-48 / linear.least_kept_independence
    tolerance = float(np.clip(rounding, _PRODUCT_TOLERANCE, 1e-5))
    return factor.solve(Settings("qr", tolerance, rows.threads))


def _refer(estimate: Estimate, system: SolvedSystem, koenker: bool) -> Test:
    df = system.rank - 1
    explained = float(system.responses.explained_norm[0])
    total = math.hypot(explained, system.residual_norm)
    # The squares have mean 1, and twice the relative error of the residuals.
    noise = max(estimate.basis_noise, 2 * estimate.system.rounding_norm / estimate.residual_norm)
    if df < 1:
        return chi2_test(math.nan, df, "the model has no column that varies")
    if df >= estimate.nobs - 1:
        return chi2_test(math.nan, df, "the test has as many terms as there are observations")
    if not koenker:
        return chi2_test(explained * explained / 2, df)
    if total <= noise * math.sqrt(estimate.nobs):
        return chi2_test(math.nan, df, "the residuals are all of one size")
    return chi2_test(estimate.nobs * (explained / total) ** 2, df)
