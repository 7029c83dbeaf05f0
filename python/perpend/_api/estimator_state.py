"""The fit behind the scikit-learn estimator, in which the intercept stands apart from the rest."""

from dataclasses import replace
from typing import Any

import numpy as np

from perpend import _core
from perpend._api.fit import Fit
from perpend._base.arrays import Floats
from perpend._base.frozen import lazy
from perpend._engine import linalg
from perpend._engine.rows import AbsentRows, MemoryRows, Rows, report_inaccuracy
from perpend._inference.collinearity import NEARLY_DEPENDENT, report_collinearity
from perpend._inference.covariance import Covariance
from perpend._inference.estimate import Estimate
from perpend._inference.settings import Settings

_NO_ROWS = "is that of a pickled or copied estimator, which carries none: fit again"


class Trained:
    """One factorization for every output. A pickle or a deep copy of it leaves out the rows."""

    def __init__(self, rows: Rows, solution: _core.SolveResult, settings: Settings) -> None:
        self.rows = rows
        self.solution = solution
        self.settings = settings

    @classmethod
    def of(cls, rows: MemoryRows, settings: Settings) -> "Trained":
        """Solve for the coefficients whose norm, without the intercept, is least."""
        solution = rows.solve(settings.options.replace(free_intercept=rows.encoding.intercept))
        if not solution.accurate:
            report_inaccuracy(solution)
        # Exact dependence is no fault here, and describing it is dear for a wide design.
        if (solution.independence[linalg.split_columns(solution)[0]] <= NEARLY_DEPENDENT).any():
            report_collinearity(Estimate(rows, solution, settings))
        return cls(rows, solution, settings)

    def __reduce__(self) -> tuple[Any, ...]:
        rows = self.rows
        absent = AbsentRows(rows.encoding, _NO_ROWS, weighted=rows.weighted, n_used=rows.n_used)
        return Trained, (absent, self.solution, self.settings)

    @lazy
    def singular_values(self) -> Floats:
        """Those of the weighted columns, centred if there is an intercept."""
        skip, frame = int(self.rows.encoding.intercept), self.solution.model.scaling
        size = len(self.solution.coef)
        # Below the intercept's row, the factor is that of the centred columns.
        factor = (_core.compress(self.solution) / frame.scale[:size])[skip:, skip:]
        values = np.zeros(min(self.rows.n_used, size - skip))
        values[: len(factor)] = np.linalg.svdvals(factor) / frame.root_weight_scale
        return values

    @lazy
    def fits(self) -> tuple[Fit, ...]:
        """The fit of each output."""
        whole = Estimate(self.rows, self.solution, self.settings)
        count = self.solution.coef.shape[1]
        if count > 1 and self.rows.readable:
            whole.check_unchanged("result_")
        estimates = [whole] if count == 1 else map(self._estimate_of, range(count))
        return tuple(Fit(estimate, Covariance(estimate)) for estimate in estimates)

    def _estimate_of(self, output: int) -> Estimate:
        rows, solution = self.rows, _one_output(self.solution, output)
        encoding = replace(rows.encoding, response_names=(rows.encoding.response_names[output],))
        if isinstance(rows, MemoryRows):
            observations = rows.observations
            observations = observations._replace(
                response=observations.response[:, output], encoding=encoding
            )
            rows = MemoryRows(observations, rows.threads, rows.ones_column)
            solution = solution.replace(fingerprint=rows.fingerprint())
        else:
            rows = AbsentRows(encoding, _NO_ROWS, weighted=rows.weighted, n_used=rows.n_used)
        return Estimate(rows, solution, self.settings)


def _one_output(solution: _core.SolveResult, output: int) -> _core.SolveResult:
    """The solution as it would be if the other outputs had not been there."""
    model, inference, only = solution.model, solution.inference, slice(output, output + 1)
    (size, count), (kept, aliased) = solution.coef.shape, linalg.split_columns(solution)
    columns = [*range(size), size + output, *range(size + count, len(model.order))]
    return solution.replace(
        coef=solution.coef[:, only],
        residual_norm=solution.residual_norm[only],
        norms=solution.norms[columns],
        inference=inference.replace(
            explained_norm=inference.explained_norm[only],
            rounding_norm=inference.rounding_norm[only],
            effects=inference.effects[:, only],
            mean_effects=inference.mean_effects[only],
        ),
        model=model.replace(
            scaling=model.scaling.replace(
                scale=model.scaling.scale[columns], shift=model.scaling.shift[columns]
            ),
            order=[*kept, *range(size, len(columns)), *aliased],
            coef=_core.TwoFloats(high=model.coef.high[:, only], low=model.coef.low[:, only]),
        ),
    )
