"""Checks that the numbers of a saved model could have come from one fit.

The checksum finds accidents. These checks are for a file that a program made or edited, and let
the statistics rely on what they rely on after a real fit.
"""

import sys
from typing import Any

import numpy as np

from perpend import _core
from perpend._engine import linalg
from perpend._inference.estimate import Estimate
from perpend._storage.solution import SCALED
from perpend._storage.values import expect

#: Far above rounding, since a fit that warned of its accuracy must still load.
_TOLERANCE = 1e-3


def check_coherence(estimate: Estimate) -> None:
    """Refuse an unconstrained estimate whose parts contradict each other."""
    _check_factors(estimate.solution)
    _check_coefficients(estimate)
    _check_variation(estimate)


def check_misfit(estimate: Estimate) -> None:
    """Refuse constraints so far from the data that R² would be out of range."""
    total = estimate.variation.total_norm
    in_range = estimate.is_rounding(total) or estimate.residual_norm < SCALED * total
    expect(in_range, "constraints within reach of the data")


def _check_factors(solution: _core.SolveResult) -> None:
    basis, triangle = solution.model.basis, solution.triangle
    factors = [triangle, basis.inverse, *([basis.correction] if len(basis.correction) else [])]
    expect(not any(np.tril(factor, -1).any() for factor in factors), "upper triangular factors")
    diagonal = np.prod([factor.diagonal() for factor in factors], axis=0)
    # One vector tests the rest of the product in O(p²).
    product = sizes = np.ones(len(triangle))
    for factor in reversed(factors):
        product, sizes = factor @ product, np.abs(factor) @ sizes
    inverts = _agree(diagonal, 1) and (np.abs(product - 1) <= 1e-9 * sizes).all()
    expect(inverts, "the inverse to be that of the triangle")
    kept = linalg.split_columns(solution)[0]
    norms = linalg.row_norms(_core.compress(solution)[:, kept].T)
    expect(_agree(norms, solution.norms[kept]), "the columns' norms to match the triangle")
    expect(((norms > 1 / SCALED) & (norms < SCALED)).all(), "the columns to be scaled")


def _check_coefficients(estimate: Estimate) -> None:
    solution = estimate.solution
    model, kept = solution.model, linalg.split_columns(solution)[0]
    errors = solution.inference.unit_errors[kept]
    expect(_agree(linalg.row_norms(estimate.loadings)[kept], errors), "errors that match the basis")
    expect(((errors > 0) & np.isfinite(errors)).all(), "errors within range")
    high, low = model.coef.high[:, 0], model.coef.low[:, 0]
    expect((np.abs(low) <= _TOLERANCE * np.abs(high)).all(), "a low part below the high one")
    if not (estimate.aliased and estimate.settings.collinear == "min_norm"):
        powers = np.frexp(model.scaling.scale)[1]
        coef = np.ldexp(high, powers[kept] - powers[-1])
        expect(_agree(coef, solution.coef[kept, 0]), "coefficients that match their scaled form")


def _check_variation(estimate: Estimate) -> None:
    inference, unit = estimate.solution.inference, estimate.response_unit
    expect(0 < unit < np.inf, "the response's scale to be within range")
    explained = linalg.norm(inference.effects[:, 0]) * unit
    expect(_agree(explained, inference.explained_norm[0]), "effects that match the explained norm")
    if len(inference.constant):
        expect(_agree(linalg.norm(inference.constant), 1), "the constant to have unit length")
    residual = estimate.residual_norm
    in_range = residual == 0 or (residual / estimate.nobs > 0 and residual / unit < SCALED)
    expect(in_range, "the residual norm to be within range")


def _agree(found: Any, expected: Any) -> bool:
    close = abs(found - expected) <= _TOLERANCE * abs(expected) + sys.float_info.min
    return bool(np.logical_or(close & np.isfinite(expected), found == expected).all())
