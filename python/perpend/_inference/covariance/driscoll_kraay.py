"""Driscoll and Kraay's covariance (Review of Economics and Statistics, 1998), for panels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from perpend._base.errors import InputError, TooFewClustersError
from perpend._data.labels import Grouping
from perpend._data.level_array import LevelArray
from perpend._data.observations import column_title, label_name
from perpend._data.periods import order_periods
from perpend._data.specification import Roles
from perpend._engine.clusters.scores import ClusterScores
from perpend._engine.label_coding import unite
from perpend._engine.passes import cluster_scores
from perpend._engine.row_scores import observed_labels
from perpend._inference.covariance.bartlett import ScoreSeries, check_lags, chosen_lags
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.sandwich import Sandwich, noise_of_sums
from perpend._inference.covariance.unmeasured import unmeasured_directions
from perpend._inference.estimate import Estimate

_PURPOSE = "a Driscoll-Kraay covariance"


class PeriodSandwich(Sandwich):
    """A covariance whose scores were summed by period."""

    @property
    def why_unmeasured(self) -> str:
        """Why a function with a part in `unmeasured` has no error."""
        return (
            "it could not be estimated without one of the periods, so Driscoll-Kraay errors cannot "
            "measure its variance"
        )

    def save(self, estimate: Estimate) -> dict[str, Any]:
        """The section ``covariance`` of a saved model."""
        return super().save(estimate) | {"by_period": True}


@dataclass(frozen=True, eq=False)
class DriscollKraay(CovarianceKind):
    """Errors that may be correlated across all the rows of one period, and of nearby periods.

    It is `HAC` of each period's summed scores, with no small-sample factor. Tests have T − 1
    degrees of freedom, for T periods. It needs many periods, however many rows each has. A
    function of the coefficients that could not be estimated without some one period has no error.

    Parameters
    ----------
    time
        The period of each row: a vector of numbers or dates, or the name of a column. Gaps between
        whole numbers count, and other times are ranked.
    lags
        The last lag that Bartlett's kernel counts. The default is ⌊4 (T/100)^(2/9)⌋.
    """

    time: Any
    lags: int | None = None

    def __post_init__(self) -> None:
        if self.time is None or isinstance(self.time, int | float):
            raise InputError(
                "DriscollKraay takes the time first, as a vector or the name of a column, not "
                f"{self.time!r}: write DriscollKraay('year', lags=2)"
            )
        check_lags(self.lags)

    def add_roles(self, roles: Roles) -> Roles:
        """Have the times read with the rows."""
        return roles._replace(time=(self.time,))

    def with_groupings(self, groupings: Mapping[str, tuple[Grouping, ...]]) -> "DriscollKraay":
        """Use the times as they were read with the rows, if they were kept."""
        return replace(self, time=groupings["time"][0]) if "time" in groupings else self

    def estimate(self, estimate: Estimate) -> Sandwich:
        """Sum the scores of each period, and then the lagged products of those sums."""
        name = label_name(self.time, 0, "time")
        sums = cluster_scores(estimate.rows, estimate.model, [self.time])
        count = int(np.count_nonzero(sums.sizes[0]))
        if count < 2:
            aside = " besides singleton rows" if estimate.informative_nobs < estimate.nobs else ""
            raise TooFewClustersError(
                f"DriscollKraay needs at least 2 periods, and {name!r} has {count}{aside}"
            )
        series = self._series(estimate, sums, name)
        added = series.factor(sums.scores[0], estimate.rows.threads)
        covariance = PeriodSandwich(
            estimate,
            f"Driscoll-Kraay ({count:,} periods, {series.describe(name)})",
            added,
            unmeasured=unmeasured_directions(estimate, [self.time], sums),
            df=count - 1,
            noise=noise_of_sums(estimate, added),
            allows_dependence=True,
        )
        covariance.time = name
        return covariance

    def _series(self, estimate: Estimate, sums: ClusterScores, name: str) -> ScoreSeries:
        labels, sizes = sums.labels[0], sums.sizes[0]
        observed = np.flatnonzero(sizes)
        if estimate.informative_nobs < estimate.nobs and len(observed) < len(sizes):
            # A period of singleton rows adds no score, but it stands between its neighbours.
            present = observed_labels(estimate.rows, self.time, _PURPOSE)
            _, (own, found) = unite([LevelArray.of(labels), present])
            observed = np.flatnonzero(np.isin(own, found))
        lags = chosen_lags(self.lags, len(observed))
        return ScoreSeries(*order_periods(labels, observed, column_title(name), lags + 1), lags)
