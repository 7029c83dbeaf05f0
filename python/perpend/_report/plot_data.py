"""The observations of a fit, as the plots and the report read them."""

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.errors import InputError
from perpend._base.frozen import lazy
from perpend._diagnostics.influence import influence
from perpend._engine.rows import MemoryRows
from perpend._inference.covariance.classical import NO_RESIDUAL_DF, PERFECT_FIT, Covariance
from perpend._inference.estimate import Estimate
from perpend._table.table import Table

_PURPOSE = "this plot"


class PlotData:
    """Vectors with an entry for each complete row of positive weight, each computed once."""

    def __init__(self, estimate: Estimate, covariance: Covariance) -> None:
        self.estimate = estimate
        self.covariance = covariance
        self.response_name = estimate.rows.encoding.response_names[0]

    @property
    def rows(self) -> MemoryRows:
        """The fitted rows, or an error if they are not in memory."""
        return self.estimate.rows.in_memory(_PURPOSE)

    @lazy
    def _counted(self) -> Positions | slice:
        weights = self.rows.weights()
        return slice(None) if weights is None or weights.all() else np.flatnonzero(weights)

    def of_used(self, values: Floats) -> Floats:
        """Take the observations from a vector over the complete rows."""
        return values[self._counted]

    @lazy
    def positions(self) -> Positions:
        """Where the observations lie in the input."""
        return self.rows.positions()[self._counted]

    @lazy
    def weights(self) -> Floats | None:
        """The weights, of either kind."""
        weights = self.rows.weights()
        return None if weights is None else self.of_used(weights)

    @property
    def counts(self) -> Floats | None:
        """How often each row occurred, if the weights are frequencies."""
        return self.weights if self.estimate.settings.frequency else None

    @property
    def precisions(self) -> Floats | None:
        """The weights, if they are precisions."""
        return None if self.estimate.settings.frequency else self.weights

    @lazy
    def fitted(self) -> Floats:
        """The fitted values."""
        return self.of_used(self.estimate.per_row("fitted", _PURPOSE))

    @lazy
    def residuals(self) -> Floats:
        """The unweighted residuals, with 0 in place of rounding noise."""
        residuals = self.of_used(self.estimate.per_row("residuals", _PURPOSE))
        return np.zeros_like(residuals) if self.estimate.perfect else residuals

    @lazy
    def weighted_residuals(self) -> Floats:
        """The residuals on the scale on which the model gives them equal variances."""
        precisions = self.precisions
        return self.residuals if precisions is None else self.residuals * np.sqrt(precisions)

    @lazy
    def _influence(self) -> Table:
        self.estimate.rows.in_memory(_PURPOSE)
        return influence(self.estimate)

    def measure(self, name: str) -> Floats:
        """A column of the influence table."""
        return self.of_used(self.rows.take(self._influence[name]))

    @lazy
    def standardized(self) -> Floats:
        """The standardized residuals, which are NaN at leverage 1, or an error if all would be."""
        values = self.measure("standardized")
        if self.estimate.perfect or np.isnan(values).all():
            reason = NO_RESIDUAL_DF if self.estimate.df_resid <= 0 else PERFECT_FIT
            raise InputError(f"there are no standardized residuals, because {reason}")
        return values

    def labels(self, which: Positions) -> list[str]:
        """Name some of the observations, by the pandas index or by position in the input."""
        return self.rows.observations.row_labels(self.positions[which].tolist())


def largest(scores: Floats, count: int) -> Positions:
    """The positions of the largest scores that are not NaN, from the largest down."""
    lowered = -scores
    chosen = np.argpartition(lowered, min(count, len(scores)) - 1)[:count]
    chosen = chosen[np.lexsort((chosen, lowered[chosen]))]
    return chosen[~np.isnan(scores[chosen])]
