"""Tests of constant variance, which regress the squared residuals on the unweighted columns."""

import math
from functools import reduce

import numpy as np

from perpend._base.errors import InputError
from perpend._diagnostics.refit import even_residuals, independent_count, rows_of
from perpend._engine.qr_factor import QrFactor
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test, chi2_test
from perpend._inference.estimate import Estimate

#: White's regression takes time n × terms². This limit admits 61 columns, which give 1,952 terms.
MAX_WHITE_TERMS = 2_000
_CHUNK_CELLS = 1 << 20
#: Products such as a dummy's square repeat other terms only to within the rounding of the basis.
_PRODUCT_TOLERANCE = 1e-9


def breusch_pagan(estimate: Estimate, koenker: bool) -> Test:
    """Test whether the variance changes with the columns."""
    if reason := Covariance(estimate).untestable:
        return chi2_test(math.nan, 0, reason)
    rows = _squares_on_columns(estimate)
    return _lagrange_test(estimate, rows.solve(_settings(estimate)), koenker)


def white(estimate: Estimate) -> Test:
    """Test whether the variance changes with the columns, their squares or their products."""
    size = estimate.system.rank - estimate.variation.centred
    if estimate.absorbed is not None:
        # The variance can change with a column that the effects explain.
        size = len(estimate.names)
    if (terms := size * (size + 3) // 2) > MAX_WHITE_TERMS:
        raise InputError(
            f"White's test would expand {size:,} columns into {terms:,} terms, and its limit is "
            f"{MAX_WHITE_TERMS:,}: use breusch_pagan"
        )
    if reason := Covariance(estimate).untestable:
        return chi2_test(math.nan, 0, reason)
    rows = _squares_on_columns(estimate)
    linear = rows.solve(_settings(estimate))
    system = _on_products(estimate, rows, linear) if linear.rank > 1 else linear
    return _lagrange_test(estimate, system, koenker=True)


def _settings(estimate: Estimate) -> Settings:
    """The fit's settings, without the minimum-norm solution, which would change no test."""
    settings = estimate.settings
    return settings if settings.collinear != "min_norm" else settings._replace(collinear="drop")


def _squares_on_columns(estimate: Estimate) -> MemoryRows:
    """The rows that regress the squared residuals on a constant and the fit's columns."""
    rows, (values, counts) = rows_of(estimate), even_residuals(estimate)
    observations, squares = rows.observations, np.square(values)
    weights = None if counts is None else rows.spread(counts)
    return MemoryRows.auxiliary(
        observations.column_groups, rows.spread(squares), weights, observations.used, rows.threads
    )


def _on_products(estimate: Estimate, rows: MemoryRows, linear: SolvedSystem) -> SolvedSystem:
    """Regress on the products of the basis of `linear`, which span those of the columns."""
    squares, weights, size = rows.response(), rows.weights(), linear.rank - 1
    step = max(2 * _CHUNK_CELLS // (size * (size + 3)), 1024)

    def factor_of(part: slice) -> QrFactor:
        basis = rows.evaluate(linear.model, "whitened", rows.positions(part))[:, 1:]
        # The offset keeps a product from being pure rounding, which would count as a column.
        basis = basis * math.sqrt(independent_count(estimate)) + 1
        columns = (basis, *(basis[:, j:] * basis[:, j, None] for j in range(size)))
        own = None if weights is None else weights[part]
        return MemoryRows.auxiliary(columns, squares[part], own, None, rows.threads).factorize()

    parts = (slice(start, start + step) for start in range(0, rows.n_used, step))
    factor = reduce(QrFactor.merge, map(factor_of, parts))
    # A column that is nearly dependent, as a square is on its root, magnifies its own rounding.
    rounding = 2.0**-48 / linear.least_kept_independence
    tolerance = min(max(rounding, _PRODUCT_TOLERANCE), 1e-5)
    return factor.solve(Settings("qr", tolerance, rows.threads))


def _lagrange_test(estimate: Estimate, system: SolvedSystem, koenker: bool) -> Test:
    df, count = system.rank - 1, independent_count(estimate)
    explained = system.explained_norm
    total = math.hypot(explained, system.residual_norm)
    # The squares have mean 1, and twice the relative error of the residuals.
    noise = max(estimate.basis_noise, 2 * estimate.system.rounding_norm / estimate.residual_norm)
    if df < 1:
        return chi2_test(math.nan, df, "the model has no column that varies")
    if df >= count - 1:
        return chi2_test(math.nan, df, "the test has as many terms as there are observations")
    if not koenker:
        return chi2_test(explained * explained / 2, df)
    if total <= noise * math.sqrt(count):
        return chi2_test(math.nan, df, "the residuals are all of one size")
    return chi2_test(count * (explained / total) ** 2, df)
