"""Rows whose noise has a given covariance."""

from functools import partial
from typing import Any

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._base.errors import InputError, RankError
from perpend._data.observations import Observations
from perpend._engine.rows import CoreSource, MemoryRows
from perpend._engine.system import SolvedSystem
from perpend._engine.two_floats import TwoFloats


class CorrelatedRows(MemoryRows):
    """Rows that are solved by generalised least squares. Their weights are 1 / their variances.

    A pickle leaves the covariance behind, since no member of a finished fit reads it.
    """

    inaccuracy_warning = (
        "noise_cov is so nearly singular, or the columns are so nearly dependent, that the result "
        "may have fewer than 7 correct digits: add each row's independent noise to the diagonal, "
        "or centre, rescale or drop some columns"
    )

    def __init__(self, rows: MemoryRows, noise_cov: Floats | None) -> None:
        super().__init__(rows.observations, rows.threads, rows.ones_column)
        self._noise_cov = noise_cov

    def __reduce__(self) -> tuple[Any, ...]:
        return CorrelatedRows, (MemoryRows.of(self, self.observations), None)

    def of(self, observations: Observations) -> "CorrelatedRows":
        return CorrelatedRows(super().of(observations), self._noise_cov)

    def _solve(self, options: _core.SolveOptions) -> _core.SolveResult:
        if (matrix := self._noise_cov) is None:
            raise InputError("a refit needs noise_cov, which a pickle does not keep: fit again")
        # The core reads by columns, and a symmetric matrix is its own transpose.
        matrix = np.asfortranarray(matrix if matrix.flags.f_contiguous else matrix.T)
        return _core.solve_correlated(self.view(), matrix, options, self.threads)

    def core_source(self, system: SolvedSystem) -> CoreSource:
        """Answer the search from the factor, since passes would ignore the correlation."""
        if system.rank < len(system.coef):
            raise RankError(
                "inequalities with noise_cov need independent columns: drop the dependent ones"
            )
        return self.view().shape, partial(_gradient_from_factor, system)

    def run(self, request: _core.Pass, model: _core.ScaledModel, clusters: Any = None) -> Any:
        """Run the pass that finds ranges, and refuse the others, which assume independent rows."""
        if type(request) is not _core.RangePass:
            raise InputError(needs_independent_rows("this result"))
        return super().run(request, model)


def _gradient_from_factor(
    system: SolvedSystem, _request: _core.Pass, model: _core.ScaledModel
) -> _core.GradientSums:
    """The gradient at a model's coefficients b, as R'R (solution − b) in two floats."""
    record, size = system.record, len(system.coef)
    shifting = np.eye(size)
    shifting[0, 1:] = model.scaling.shift[1:size]
    difference = TwoFloats.from_core(record.model.coef) - TwoFloats.from_core(model.coef)
    in_basis = TwoFloats.of(record.triangle) @ (TwoFloats.of(shifting) @ difference)
    gradient = TwoFloats.of(shifting.T) @ (TwoFloats.of(record.triangle.T) @ in_basis)
    least = system.residual_norm / system.model.response_unit
    return _core.GradientSums(
        gradients=np.hstack([gradient.high, gradient.low, np.zeros_like(gradient.low)]),
        residual_squares=least**2 + np.square(in_basis.high).sum(axis=0),
        fingerprint=record.fingerprint,
    )


def needs_independent_rows(purpose: str) -> str:
    """Why a fit with a noise covariance refuses something."""
    return (
        f"{purpose} treats the rows as independent, and noise_cov says that they are not: for a "
        "rough answer, fit with weights=1 / np.diag(noise_cov)"
    )
