"""The observations of a fit, as the plots and the report read them."""

from typing import TypeVar

import numpy as np

from perpend._base.arrays import Codes, Floats, Positions
from perpend._base.errors import InputError
from perpend._base.frozen import lazy
from perpend._diagnostics.absorption import informative
from perpend._diagnostics.influence import influence
from perpend._diagnostics.refit import frequencies, precisions
from perpend._engine.rows import MemoryRows
from perpend._inference.covariance.classical import NO_RESIDUAL_DF, PERFECT_FIT, Covariance
from perpend._inference.estimate import Estimate
from perpend._table.table import Table

_PURPOSE = "this plot"
_Vector = TypeVar("_Vector", Floats, Codes)


class PlotData:
    """Vectors with an entry for each complete row of positive weight, each computed once.

    Singletons are left out, since their residuals of 0 would only draw a line through each plot.
    """

    def __init__(self, estimate: Estimate, covariance: Covariance) -> None:
        self.estimate = estimate
        self.covariance = covariance
        self.response_name = estimate.rows.encoding.response_names[0]

    @property
    def rows(self) -> MemoryRows:
        """The fitted rows, or an error if they are not in memory."""
        return self.estimate.rows.in_memory(_PURPOSE)

    @lazy
    def _drawn(self) -> Positions | slice:
        self.estimate.rows.in_memory(_PURPOSE)
        if self.estimate.absorbed is not None:
            # The labels are read as positions in a table, so they must be the fitted ones.
            self.estimate.check_unchanged(_PURPOSE)
        is_drawn = informative(self.estimate)
        return slice(None) if is_drawn.all() else np.flatnonzero(is_drawn)

    def observed(self, values: _Vector) -> _Vector:
        """Drop the singletons and the rows of weight 0 from a vector over the used rows."""
        return values[self._drawn]

    @lazy
    def positions(self) -> Positions:
        """Where the observations lie in the input."""
        return self.rows.positions()[self._drawn]

    def _observed_weights(self, weights: Floats | None) -> Floats | None:
        return None if weights is None else self.observed(weights)

    @lazy
    def weights(self) -> Floats | None:
        """The weights, of either kind."""
        return self._observed_weights(self.rows.weights())

    @lazy
    def frequencies(self) -> Floats | None:
        """The weights, if they are frequencies."""
        return self._observed_weights(frequencies(self.estimate))

    @lazy
    def precisions(self) -> Floats | None:
        """The weights, if they are precisions."""
        return self._observed_weights(precisions(self.estimate))

    @lazy
    def fitted(self) -> Floats:
        """The fitted values."""
        return self.observed(self.estimate.per_row("fitted", _PURPOSE))

    @lazy
    def residuals(self) -> Floats:
        """The unweighted residuals, with 0 in place of rounding noise."""
        residuals = self.observed(self.estimate.per_row("residuals", _PURPOSE))
        return np.zeros_like(residuals) if self.estimate.perfect else residuals

    @lazy
    def weighted_residuals(self) -> Floats:
        """The residuals times their root precisions, so that their variances should be equal."""
        precisions = self.precisions
        return self.residuals if precisions is None else self.residuals * np.sqrt(precisions)

    @lazy
    def _influence(self) -> Table:
        self.estimate.rows.in_memory(_PURPOSE)
        self.estimate.require_ordinary("influence")
        return influence(self.estimate)

    def measure(self, name: str) -> Floats:
        """A column of the influence table."""
        values: Floats = self.rows.take(self._influence[name])
        return self.observed(values)

    @lazy
    def standardized(self) -> Floats:
        """The standardized residuals, which are NaN at leverage 1, or an error if all would be."""
        values = self.measure("standardized")
        if self.estimate.perfect or np.isnan(values).all():
            reason = NO_RESIDUAL_DF if self.estimate.df_resid <= 0 else PERFECT_FIT
            raise InputError(f"there are no standardized residuals, because {reason}")
        return values

    def labels(self, which: Positions) -> list[str]:
        """Label some observations, by the pandas index or by position in the input."""
        return self.rows.observations.row_labels(self.positions[which].tolist())


def largest(scores: Floats, count: int) -> Positions:
    """The positions of the largest scores that are not NaN, from the largest down."""
    negated = -scores
    chosen = np.argpartition(negated, min(count, len(scores)) - 1)[:count]
    chosen = chosen[np.lexsort((chosen, negated[chosen]))]
    return chosen[~np.isnan(scores[chosen])]
