"""A fit under equalities that needs no accurate fit without them.

`ConstrainedEstimate` starts from the unconstrained fit, which fails where the design is nearly
singular, as a smooth kernel or a sum of exponentials is: the rank rule may drop columns that the
constrained fit needs. The few columns that bounds leave free are often well conditioned, so here
the basis comes from a factor of those columns alone.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._base.errors import RankError
from perpend._base.frozen import lazy
from perpend._engine import linalg
from perpend._engine.bounded import Limits, Standing, model_of, solve_bounded
from perpend._engine.model import FittedModel
from perpend._engine.rows import Rows
from perpend._engine.system import SolvedSystem
from perpend._inference.estimate import Estimate, Projection, Variation
from perpend._inference.noise import residual_df
from perpend._inference.parsing.equations import Equations

#: Standard errors under constraints are promised 10 digits.
_TOLERATED_NOISE = 1e-10


class Face(NamedTuple):
    """The best fit of one response under some equalities."""

    coef: Floats
    residual_norm: float
    loadings: Floats


def solve_faces(rows: Rows, system: SolvedSystem, equations: Equations, tol: float) -> list[Face]:
    """The fit of each response of some rows, given their solution without the equalities."""
    open_ends = np.full(len(system.coef), np.inf)
    lower, upper = (np.append(ends, equations.targets) for ends in (-open_ends, open_ends))
    single = np.count_nonzero(equations.matrix, axis=1) == 1
    single &= (equations.matrix == 1).any(axis=1)
    # A bound costs the search less than a general row does.
    columns = equations.matrix[single].argmax(axis=1)
    lower[columns] = upper[columns] = equations.targets[single]
    kept = np.append(np.ones(len(open_ends), bool), ~single)
    limits = Limits(equations.matrix[~single], lower[kept], upper[kept])
    found = solve_bounded(rows, system, limits, tol, loadings=True)
    if found.conflict or (found.standings == Standing.IDLE).any():
        raise RankError(
            "the columns that the constraints leave free are dependent, or nearly, so the fit has "
            "no standard errors: bound or drop some of them, or use solve for coefficients alone"
        )
    return list(map(Face, found.coef.T, found.residual_norm.tolist(), found.loadings))


class FaceEstimate(Estimate):
    """The fit of one response under independent equations that determine every coefficient."""

    constraints: Equations
    restricted = True

    def __init__(self, free: Estimate, equations: Equations, face: Face | None = None) -> None:
        self.rows, self.system, self.settings = free.rows, free.system, free.settings
        self.names, self.nobs, self.absorbed = free.names, free.nobs, free.absorbed
        self.constraints, self._free = equations, free
        tolerance = free.settings.rank_tol
        face = face or solve_faces(free.rows, free.system, equations, tolerance)[0]
        self.coef, self.residual_norm, self.loadings = face
        self.unit_errors = linalg.row_norms(self.loadings)
        self.rank = self.loadings.shape[1]
        self.df_resid = residual_df(self.nobs, self.total_rank)

    @lazy
    def model(self) -> FittedModel:
        model = model_of(self.system, self.coef, self.loadings)
        model.restrictions = self.constraints.matrix
        return model

    @property
    def aliased(self) -> list[int]:
        return []

    @property
    def unconstrained(self) -> Estimate:
        return self._free

    @property
    def own_loadings(self) -> Floats:
        return self.loadings

    @lazy
    def basis_noise(self) -> float:
        return 2.0**-46 + 2.0**-50 * float(self.unit_errors @ self.system.column_norms)

    @property
    def accurate(self) -> bool:
        return self.basis_noise <= 8 * _TOLERATED_NOISE

    @lazy
    def variation(self) -> Variation:
        centred, total_norm, _, _, absorbed_norm = self._free.variation
        constant = None
        if self.rows.encoding.intercept and not self.constraints.matrix[:, 0].any():
            constant = self._coordinates(np.eye(1, len(self.names))[0])
            constant /= linalg.norm(constant)
        if self.constraints.targets.any():
            return Variation(centred, total_norm, constant, None, absorbed_norm)
        explained = self._coordinates(self.coef)
        if constant is not None:
            explained -= constant * (constant @ explained)
        elif absorbed_norm is None:
            centred, total_norm = False, math.hypot(linalg.norm(explained), self.residual_norm)
        return Variation(centred, total_norm, constant, explained, absorbed_norm)

    def _coordinates(self, coef: Floats) -> Floats:
        """The fit of some coefficients that keep the homogeneous constraints, in the basis."""
        varies = self.unit_errors > 0
        if not varies.any():
            return np.empty(0)
        sizes = self.unit_errors[varies]
        rows = self.loadings[varies] / sizes[:, None]
        return linalg.solve_equations(rows, coef[varies] / sizes).coef[:, 0].copy()

    def project(self, functions: Floats, targets: Floats | None = None) -> Projection:
        values = self.model.values(functions, targets, self.rows.threads)
        loadings = linalg.cancelled_product(functions, self.loadings)
        return Projection(values, loadings, np.empty((len(functions), 0)))

    def values(self, functions: Floats) -> Floats:
        return self.model.values(functions, None, self.rows.threads)

    def loose_coefficients(self) -> Flags:
        return np.zeros(len(self.names), bool)

    def null_space(self) -> Floats:
        return np.empty((len(self.names), 0))

    def homogeneous(self) -> Estimate:
        zeros = np.zeros_like(self.constraints.targets)
        return FaceEstimate(self._free, self.constraints._replace(targets=zeros))

    def refit(self, rows: Rows, system: SolvedSystem | None = None) -> Estimate:
        equations = self.constraints.widened(len(rows.encoding.names))
        return FaceEstimate(self._free.refit(rows, system), equations)

    def refit_each(self, rows: Rows, system: SolvedSystem, count: int) -> Iterator[Estimate]:
        faces = solve_faces(rows, system, self.constraints, self.settings.rank_tol)
        for free, face in zip(self._free.refit_each(rows, system, count), faces, strict=True):
            yield FaceEstimate(free, self.constraints, face)
