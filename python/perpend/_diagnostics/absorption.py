"""What absorbed effects do to residuals, which the checks must not take for faults.

The effects fit a singleton row exactly. In a small level they shrink the residuals and correlate
them: the two residuals of a level with two rows are equal and opposite.
"""

import numpy as np

from perpend._base.arrays import Flags, Floats, Positions
from perpend._engine.rows import MemoryRows
from perpend._inference.estimate import Estimate
from perpend._inference.prediction import predict_used


def singletons(estimate: Estimate) -> Flags:
    """Which used rows are singletons."""
    rows, absorbed = _rows(estimate), estimate.absorbed
    if absorbed is None or not absorbed.singletons.any():
        return np.zeros(rows.n_used, bool)
    return absorbed.in_singleton_levels(rows.cells())


def informative(estimate: Estimate) -> Flags:
    """Which used rows have positive weight and, unless all such rows are, are not singletons."""
    rows = _rows(estimate)
    weights = rows.weights()
    flags = np.ones(rows.n_used, bool) if weights is None else weights > 0
    return flags & ~singletons(estimate) if estimate.informative_nobs else flags


def predictable(estimate: Estimate, positions: Positions) -> Flags:
    """Whether the fit determines the mean at some rows of its input, which it may have left out."""
    return ~np.isnan(predict_used(estimate, _rows(estimate).replace(used=positions)))


def residuals_at(estimate: Estimate, positions: Positions) -> Floats:
    """The residuals at some rows of the input, which the fit may have left out."""
    residuals = estimate.at_rows("residuals", positions, "a test")
    if estimate.informative_nobs < estimate.nobs:
        # The core gives 0 in a singleton's level, even to a row that was left out of it.
        rows, zeros = _rows(estimate), residuals == 0
        fitted = rows.evaluate_as_new(estimate.model, "fitted", positions[zeros])[:, 0]
        residuals[zeros] = rows.observations.response[positions[zeros]] - fitted
    return residuals


def leverage_at(estimate: Estimate, positions: Positions) -> Floats:
    """The weight of some rows of the input, times the unit variance of their fitted values."""
    if estimate.absorbed is None:
        return estimate.at_rows("leverage", positions, "a test")
    rows = _rows(estimate)
    variances = rows.evaluate_as_new(estimate.leverage_model, "leverage", positions)[:, 0]
    weights = rows.observations.weights
    return variances if weights is None else variances * weights[positions]


def slope_leverage(estimate: Estimate) -> Floats:
    """What the slopes add to the effects' leverage of each used row, or of one of its repeats."""
    rows = _rows(estimate)
    leverage = np.zeros(rows.n_used)
    weights = None if estimate.settings.frequency else rows.weights()
    for part in rows.parts() if estimate.rank else ():
        basis = estimate.basis_rows(rows.positions(part), "leverage")
        if weights is not None:
            basis *= np.sqrt(weights[part, None])
        leverage[part] = np.einsum("ij,ij->i", basis, basis)
    return leverage


def spills_over(estimate: Estimate, entries: Positions, sizes: Floats) -> Flags:
    """Which of some large residuals may only echo a larger one of the same level.

    `sizes` are standardized. In a level of m rows, an outlier adds 1 / (m − 1) of its own size to
    each of the others.
    """
    cells, flags = _rows(estimate).cells(), np.zeros(len(entries), bool)
    for codes, num_levels, slopes in cells.sets:
        used = cells.take(codes)
        own, largest = used[entries], np.zeros(num_levels)
        np.maximum.at(largest, own, sizes)
        width = 1 + len(slopes)
        echo = largest[own] * width**2 / np.maximum(np.bincount(used)[own] - width, 1)
        flags |= (sizes < (1 - 1e-6) * largest[own]) & (echo > sizes / 8)
    return flags


def _rows(estimate: Estimate) -> MemoryRows:
    return estimate.rows.in_memory("this diagnostic")
