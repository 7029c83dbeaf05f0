"""The fit behind the scikit-learn estimator, in which the intercept stands apart from the rest."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from perpend._api.fit import Fit
from perpend._api.pipeline import solve_freely, solve_within, with_covariance
from perpend._base.arrays import Floats
from perpend._base.frozen import lazy
from perpend._data.observations import Encoding
from perpend._engine.absent_rows import AbsentRows
from perpend._engine.rows import Rows
from perpend._engine.settings import Settings, read_settings
from perpend._engine.system import NEARLY_DEPENDENT, SolvedSystem, WeightTotals
from perpend._engine.system_state import state_of, system_from
from perpend._inference.collinearity import report_collinearity
from perpend._inference.constraints.active_set import ActiveSet
from perpend._inference.constraints.inequalities import estimate_on
from perpend._inference.constraints.region import Region
from perpend._inference.constraints.region_reading import read_bounds
from perpend._inference.covariance.classical import CLASSICAL
from perpend._inference.estimate import Estimate
from perpend._inference.ordinary import OrdinaryEstimate
from perpend._storage import pickles, pickles_0_2

_NO_ROWS = "is that of a pickled or copied estimator, which carries none: fit again"


def estimator_settings(rank_tol: Any, threads: int | None) -> Settings:
    """The settings that give the least norm of the coefficients other than the intercept."""
    return read_settings("auto", rank_tol, threads, "min_norm")


def _positive(encoding: Encoding) -> Region:
    return Region(encoding.names, *read_bounds((0, None), encoding))


def _for_bounds(settings: Settings) -> Settings:
    return settings._replace(collinear="drop", exact_dependencies=True)


class EstimatorState:
    """One solution for every output. Its pickled state leaves out the rows.

    With positive coefficients, `active_sets` has the result for each output, and `system` is the
    solution without bounds.
    """

    def __init__(
        self,
        rows: Rows,
        system: SolvedSystem,
        settings: Settings,
        active_sets: Sequence[ActiveSet] = (),
    ) -> None:
        self.active_sets = active_sets
        self.rows = rows
        self.system = system
        self.settings = settings

    @classmethod
    def solve(cls, rows: Rows, settings: Settings, positive: bool) -> "EstimatorState":
        """Solve for positive slopes, or else for those whose norm is least."""
        if positive:
            region, settings = _positive(rows.encoding), _for_bounds(settings)
            system, optimum = solve_within(rows, region, settings)
            found = [ActiveSet.of(region, optimum, j) for j in range(optimum.coef.shape[1])]
            return cls(rows, system, settings, found)
        system = solve_freely(rows, settings._replace(free_intercept=rows.encoding.intercept))
        # Exact dependence is no fault here, and describing it is costly for a wide design.
        if system.least_kept_independence <= NEARLY_DEPENDENT:
            report_collinearity(OrdinaryEstimate(rows, system, settings))
        return cls(rows, system, settings)

    @property
    def coef(self) -> Floats:
        """The coefficients, with a column for each output."""
        if self.active_sets:
            return np.column_stack([found.coef for found in self.active_sets])
        return self.system.responses.coef

    def pickled(self) -> dict[str, Any]:
        """The state to pickle."""
        rows = self.rows
        state: dict[str, Any] = {
            "rank_tol": self.settings.rank_tol,
            "threads": self.settings.threads or None,
            "rows": pickles.rows_state(rows.encoding, rows.weighted, rows.counts),
            "weights": self.system.weights._asdict(),
            "system": state_of(self.system),
        }
        if self.active_sets:
            state["positive"] = [tuple(found[1:]) for found in self.active_sets]
        return pickles.versioned(state)

    @classmethod
    def unpickled(cls, state: Any) -> "EstimatorState":
        """Rebuild what this release or an earlier one pickled."""
        state = state if isinstance(state, dict) else pickles_0_2.estimator_state(state)
        pickles.check_version(state, "estimator")
        system = system_from(state["system"], WeightTotals(**state["weights"]))
        settings = estimator_settings(state["rank_tol"], state["threads"])
        rows = pickles.rows_from(state["rows"], _NO_ROWS)
        if "positive" not in state:
            return cls(rows, system, settings)
        region = _positive(rows.encoding)
        found = [ActiveSet(region, *each) for each in state["positive"]]
        return cls(rows, system, _for_bounds(settings), found)

    @lazy
    def singular_values(self) -> Floats:
        """Those of the weighted columns, centred if there is an intercept."""
        return self.system.singular_values(self.rows.counts.n_used, self.rows.encoding.intercept)

    @lazy
    def fits(self) -> tuple[Fit, ...]:
        """The fit of each output."""
        whole = OrdinaryEstimate(self.rows, self.system, self.settings)
        count = len(self.rows.encoding.response_names)
        if count > 1 and self.rows.readable:
            whole.check_unchanged("result_")
        estimates: Iterable[Estimate]
        estimates = [whole] if count == 1 else map(self._estimate_of, range(count))
        if self.active_sets:
            estimates = map(estimate_on, self.active_sets, estimates)
        return tuple(with_covariance(estimate, CLASSICAL) for estimate in estimates)

    def _estimate_of(self, output: int) -> Estimate:
        encoding = self.rows.encoding.for_response(output)
        if not self.rows.readable:
            absent = AbsentRows(encoding, self.rows.weighted, self.rows.counts, _NO_ROWS)
            return OrdinaryEstimate(absent, self.system.for_response(output), self.settings)
        rows = self.rows.in_memory("result_")
        rows = rows.replace(response=rows.observations.response[:, output], encoding=encoding)
        system = self.system.for_response(output, rows.fingerprint())
        return OrdinaryEstimate(rows, system, self.settings)
