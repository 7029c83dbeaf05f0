"""Runs the core's search for the best coefficients within bounds and inequalities."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend import _core
from perpend._base.arrays import Flags, Floats
from perpend._engine import linalg
from perpend._engine.model import FittedModel
from perpend._engine.rows import Rows
from perpend._engine.settings import Settings, core_options
from perpend._engine.system import SolvedSystem


class Standing(IntEnum):
    """Where a variable ends. A bound is *firm* if the fit would improve without it."""

    FIRM_LOWER = -2
    LOWER = -1
    INSIDE = 0
    UPPER = 1
    FIRM_UPPER = 2
    #: It is inside and was never moved, because other columns explain its column.
    IDLE = 3


def at_lower(standings: NDArray[np.int8]) -> Flags:
    """Which variables are at their lower limits."""
    return standings < Standing.INSIDE.value


def at_upper(standings: NDArray[np.int8]) -> Flags:
    """Which variables are at their upper limits."""
    return (standings > Standing.INSIDE.value) & (standings < Standing.IDLE.value)


class Limits(NamedTuple):
    """The range of each *variable*: the coefficients, and then the entries of ``rows @ coef``."""

    rows: Floats
    lower: Floats
    upper: Floats


class Optimum(NamedTuple):
    """The best fit within some limits. Each array has a last axis for the responses."""

    #: Variables whose limits cannot all hold, each with whether that is its upper one. If there
    #: are any, the other fields are empty.
    conflict: list[tuple[int, bool]]
    coef: Floats
    residual_norm: Floats
    standings: NDArray[np.int8]
    accurate: bool
    record: _core.ScaledModel
    #: For each response, the coefficients' loadings under the binding constraints, if requested.
    loadings: list[Floats]

    def model(self, system: SolvedSystem) -> FittedModel:
        """The model that gives residuals. It has no basis."""
        return FittedModel(self.record, len(self.coef), system.record.fingerprint)


def solve_bounded(
    rows: Rows, system: SolvedSystem, limits: Limits, rank_tol: float, loadings: bool = False
) -> Optimum:
    """Search within the limits, given the rows' solution without them."""
    source, start = rows.core_source(system), system.record
    return Optimum(*_core.solve_bounded(source, start, *limits, rank_tol, loadings, rows.threads))


def solve_small(matrix: Floats, response: Floats, limits: Limits) -> Optimum:
    """Search within the limits for a small helper problem, whose columns are independent."""
    data = linalg.view(matrix, response)
    start = _core.solve(data, core_options(Settings(inference=False)), 1)
    return Optimum(*_core.solve_bounded(data, start, *limits, 0.0, False, 1))


def model_of(system: SolvedSystem, coef: Floats, loadings: Floats) -> FittedModel:
    """A model of a system's rows that has these coefficients, and the basis ``X @ loadings``."""
    size, start = len(coef), system.record.model
    scaling = start.scaling.replace(shift=np.zeros_like(start.scaling.shift))
    scale = scaling.scale[:size, None]
    scaled = coef[:, None] / scale * scaling.scale[size]
    record = start.replace(
        scaling=scaling,
        order=list(range(len(scaling.scale))),
        coef=_core.TwoFloats(high=scaled, low=np.zeros_like(scaled)),
        basis=_core.OrthonormalBasis(
            inverse=np.eye(size), correction=loadings / scale / scaling.root_weight_scale
        ),
    )
    return FittedModel(record, size, system.record.fingerprint)
