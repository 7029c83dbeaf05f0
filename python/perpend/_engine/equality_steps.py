"""Refines a fit under well-conditioned equalities, without the search's elimination.

Each step takes the exact gradient, subtracts in two floats the part that the equalities hold back,
and solves for the rest in the basis. That shrinks the error by the error of the basis.
"""

from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._engine import linalg, passes
from perpend._engine.model import FittedModel
from perpend._engine.rows import Rows
from perpend._engine.system import SolvedSystem
from perpend._engine.two_floats import NOISE, ROUNDOFF, TwoFloats

_MOST_STEPS = 2


class Equalities(NamedTuple):
    """``matrix @ coef = targets``. The rows of `mixing` turn them into orthonormal `directions`."""

    matrix: Floats
    targets: Floats
    mixing: Floats
    directions: Floats


def refine(
    rows: Rows, system: SolvedSystem, model: FittedModel, equalities: Equalities, zeros: Flags
) -> Floats | None:
    """The coefficients, if a bound confirms their last bit, from a model that is near them.

    The system has full rank, and the equalities hold the coefficients in `zeros` at 0. Numbers
    that leave float64's range raise `FloatingPointError`.
    """
    matrix, targets, mixing, directions = equalities
    kept, unit, errors = system.kept, model.response_unit, system.unit_errors
    scales, root_scale = system.column_scales, model.record.scaling.root_weight_scale
    # The gradient is that of the scaled columns, in the order in which they were kept.
    loadings = (system.loadings / scales[:, None])[kept] / root_scale
    normals = TwoFloats.of((matrix * scales)[:, kept].T)
    # These are the factors by which mixing the equalities, and the columns, can magnify an error.
    growth = np.linalg.norm(mixing * (np.abs(matrix) @ errors)) + errors @ system.column_norms
    contraction = system.basis_noise * growth
    coef = np.empty(len(kept))
    for _ in range(_MOST_STEPS):
        gradient, _ = passes.gradient(rows, model.record, system.model.fingerprint)
        multipliers = mixing.T @ (directions @ (loadings.T @ gradient.high)) * root_scale
        pull = (gradient - normals @ TwoFloats.of(multipliers)).high[:, 0] @ loadings * unit
        misses = mixing @ model.values(matrix, targets, rows.threads)
        model = model.moved(pull - (directions @ pull + misses) @ directions)
        coef[kept] = model.record.coef.high[:, 0] * scales[kept] * (unit * root_scale)
        coef[zeros] = 0
        noise = NOISE * growth * (system.rounding_norm_of(coef) / ROUNDOFF)
        error = contraction * (linalg.norm(pull) + linalg.norm(misses)) + noise
        if (zeros | (error * errors <= 2 * ROUNDOFF * np.abs(coef))).all():
            return coef
    return None
