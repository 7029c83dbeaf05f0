"""The rounding in rows that release 0.2 reduced to a QR factor, and what it does to a fit.

Such a factor is exact for slightly different columns. The error is the weighted norm of that
difference, for each predictor and then the response. It is held as a logarithm to base 2, so it
stays within range in any units. Later rows add nothing to it, and so dilute it.
"""

import math

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._engine import linalg
from perpend._engine.settings import Settings
from perpend._engine.system import SolvedSystem
from perpend._engine.two_floats import ROUNDOFF

#: The limit on a first-order bound of the relative error. The true error is typically 50 times
#: smaller than the bound, so this is about where the fourteenth digit goes.
TOLERATED_BOUND = 1e-12
#: Standard errors are promised fewer digits than coefficients.
_TOLERATED_IN_ERRORS = 1e-11
#: A coefficient that is really 0 has no correct digits. So one is measured as if its column
#: accounted for at least this share of the response's spread.
_LEAST_EFFECT = 0.01
#: With many rows, such a coefficient is tiny even among nearly dependent columns. So its column
#: also counts as adding that share of the residual norm to what the other columns explain. The
#: allowance is full from this many rows on, and proportional below.
_MANY_ROWS = 10_000
#: Rounding errors are nearly orthogonal to the residuals, unless rows repeat: this allows for that.
_MOST_CANCELLATION = 4.0
#: Only weights this uneven can hide a column that is plainly independent without them.
_EXTREME_WEIGHT_RATIO = 2.0**60


def of_factor(factor: _core.QrFactor) -> Floats | None:
    """The error of a factor, which is a share of the norms of its shifted columns."""
    size, n_rows = len(factor.triangle), factor.weight_totals.num_rows
    if not n_rows:
        return None
    norms = linalg.row_norms(factor.triangle.T)[: size + 1]
    norms[size] = math.hypot(norms[size], math.sqrt(factor.leftover_squares[0]))
    with np.errstate(divide="ignore"):
        scaled = np.log2(ROUNDOFF * (3 + math.log10(n_rows)) * norms)
    error: Floats = scaled - _log_scales(factor.scaling, size + 1)
    return error


def merge(earlier: Floats | None, later: Floats | None) -> Floats | None:
    """The error of two sets of rows together."""
    if earlier is None or later is None:
        return later if earlier is None else earlier
    error: Floats = np.logaddexp2(2 * earlier, 2 * later) / 2
    return error


def allow_for(error: Floats, system: SolvedSystem, settings: Settings) -> SolvedSystem:
    """Count the error as noise, and as a loss of accuracy if it is large enough."""
    record, size = system.record, len(system.coef)
    if (
        system.rank < size
        and system.weights.greatest > _EXTREME_WEIGHT_RATIO * system.weights.least
    ):
        # The factor cannot say what the rank would be without the weights.
        return SolvedSystem(record.replace(accurate=False, extreme_weights=True))
    changes = np.exp2(error + _log_scales(record.model.scaling, size + 1))
    # Once the columns are shifted, next to nothing is left for the intercept to fit.
    slopes = slice(int(record.model.scaling.shift.any()), None)
    noise = changes[size] + changes[system.kept][slopes] @ np.abs(record.model.coef.high[slopes, 0])
    rounding_norm = max(system.rounding_norm, 2 * noise * system.model.response_unit)
    statistics = record.inference.replace(rounding_norm=np.array([rounding_norm]))
    # The dependencies were refined against rounded sums, so their low floats mean nothing.
    system = SolvedSystem(record.replace(inference=statistics, remainders=np.empty((0, 0))))
    if not system.rank or _keeps_digits(system, changes[system.kept], noise, settings):
        return system
    return system.with_accuracy(False)


def _keeps_digits(system: SolvedSystem, changes: Floats, noise: float, settings: Settings) -> bool:
    """Apply the first-order perturbation bound for least squares, in the core's scaled units."""
    model, unit, n_rows = system.record.model, system.model.response_unit, system.n_positive_weights
    residual = system.residual_norm / unit
    spread = math.hypot(system.explained_norm / unit, residual)
    if not spread:
        return True
    inverse = _core.unshifted_inverse(model)
    sizes = linalg.row_norms(inverse)
    in_basis = model.basis.inverse.T * changes
    sensitivity = linalg.row_norms(inverse @ in_basis)
    added = residual * sizes * min(1.0, n_rows / _MANY_ROWS)
    least = _LEAST_EFFECT * np.maximum(spread / linalg.row_norms(system.record.triangle.T), added)
    coef = np.maximum(np.abs(model.coef.high[:, 0]), least)
    in_coef = ((noise * sizes + residual * sensitivity) / coef).max()
    if settings.collinear == "min_norm" and system.rank < len(system.coef):
        in_coef = max(in_coef, 2 * np.linalg.norm(in_basis))
    in_errors = (sensitivity / sizes).max()
    has_residuals = (system.weights.sum if settings.frequency else n_rows) > system.rank
    if has_residuals and not system.is_rounding(system.residual_norm):
        cancellation = min(math.sqrt(max(n_rows - system.rank, 1)), _MOST_CANCELLATION)
        in_errors += noise / residual / cancellation
    return bool(in_coef <= TOLERATED_BOUND and in_errors <= _TOLERATED_IN_ERRORS)


def _log_scales(scaling: _core.ColumnScaling, count: int) -> Floats:
    logs: Floats = np.log2(scaling.scale[:count]) + math.log2(scaling.root_weight_scale)
    return logs
