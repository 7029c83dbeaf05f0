"""The covariances for errors that are correlated within clusters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.checks import choice
from perpend._base.errors import InputError, TooFewClustersError
from perpend._data.labels import Grouping
from perpend._data.specification import Roles
from perpend._engine import linalg
from perpend._engine.clusters.scores import ClusterScores
from perpend._engine.passes import cluster_scores
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.cluster_balance import size_spread
from perpend._inference.covariance.cluster_refits import refit_small_gaps, wild_clusters
from perpend._inference.covariance.cluster_sandwich import ClusterSandwich, rows_of_clusters
from perpend._inference.covariance.cluster_ways import describe_ways
from perpend._inference.covariance.sandwich import noise_of_sums, with_scores
from perpend._inference.covariance.satterthwaite import Satterthwaite
from perpend._inference.covariance.unmeasured import LOST, measured_axes, unmeasured_directions
from perpend._inference.estimate import Estimate

#: The residuals of a cluster are multiplied by I − H_gg to minus this power.
_LEVERAGE_POWERS = {"CR1": 0.0, "CR2": 0.5, "CR3": 1.0}
#: With effects that cross the clusters, 1 − h keeps too few digits below the square of this.
_LOST_WHEN_ADJUSTED = 1e-4


@dataclass(frozen=True, eq=False)
class Cluster(CovarianceKind):
    """Errors that may be correlated within clusters, in one way or two.

    A function of the coefficients that could not be estimated without some one cluster has no
    error, and is NaN. With absorbed effects, n, G and K leave the singleton rows out.

    Parameters
    ----------
    a, b
        The cluster of each row: a vector of labels, or the name of a column.
    kind
        ``"CR1"`` has the factor G/(G − 1) · (n − 1)/(n − K), and tests on G − 1 degrees of freedom,
        for G clusters. K is the rank, in which all the effects that are nested in the clusters
        count as one constant. With two ways it is V₁ + V₂ − V₁₂, and tests use the smaller G.

        ``"CR2"`` is Bell and McCaffrey's, with Satterthwaite's degrees of freedom for each
        function. ``"CR3"`` is the jackknife about the full estimate, times (G − 1)/G, with tests
        on G − 1. Both suit few or uneven clusters, and take one way.
    """

    a: Any
    b: Any = None
    kind: Literal["CR1", "CR2", "CR3"] = field(default="CR1", kw_only=True)

    def __post_init__(self) -> None:
        choice("kind", self.kind, tuple(_LEVERAGE_POWERS))
        if isinstance(self.b, str) and self.b in _LEVERAGE_POWERS:
            raise TypeError(f"the kind is a keyword: write Cluster(..., kind={self.b!r})")
        is_pair = isinstance(self.a, list | tuple) and len(self.a) == 2
        if is_pair and all(isinstance(name, str) for name in self.a):
            raise TypeError(f"each way is an argument: write Cluster{tuple(self.a)!r}")
        if self.b is not None and self.kind != "CR1":
            raise InputError(f"{self.kind} takes one way of clustering: give one, or use CR1")

    @property
    def labels(self) -> tuple[Any, ...]:
        """The label variables."""
        return (self.a,) if self.b is None else (self.a, self.b)

    @property
    def allows_instruments(self) -> bool:
        """A fit with instruments has no leverage."""
        return not _LEVERAGE_POWERS[self.kind]

    def add_roles(self, roles: Roles) -> Roles:
        """Have the labels read with the rows."""
        return roles._replace(clusters=self.labels)

    def with_groupings(self, groupings: Mapping[str, tuple[Grouping, ...]]) -> "Cluster":
        """Use the labels as they were read with the rows, if they were kept."""
        if "clusters" not in groupings:
            return self
        return Cluster(*groupings["clusters"], kind=self.kind)

    def estimate(self, estimate: Estimate) -> ClusterSandwich:
        """Sum the scores of each cluster. Two ways also sum those of each pair of clusters."""
        power = _LEVERAGE_POWERS[self.kind]
        coefficients = None if power else _unit_rows(estimate.loadings)
        sums = cluster_scores(estimate.rows, estimate.model, self.labels, coefficients)
        counts = _count_clusters(estimate, sums)
        lost = _LOST_WHEN_ADJUSTED if power else LOST
        unmeasured = unmeasured_directions(estimate, self.labels, sums, lost)
        clustering, satterthwaite, refitted = sums.clustering(0, self.a), None, None
        if power:
            wild = wild_clusters(estimate, clustering, unmeasured)
            omitted = unmeasured[:0] if len(wild) else unmeasured
            rows = rows_of_clusters(estimate, clustering, omitted, self.kind == "CR2")
            adjusted, gaps = rows.adjusted_scores(power)
            gaps[wild] = 0
            if refitted := refit_small_gaps(estimate, clustering, adjusted, gaps, power):
                adjusted[refitted.clusters] = 0
            scores = [adjusted]
            factors = [1 - 1 / counts[0] if self.kind == "CR3" else 1.0]
            if self.kind == "CR2":
                satterthwaite = Satterthwaite(measured_axes(unmeasured), rows)
        else:
            rows_less_k = estimate.df_resid + max(sums.nested_rank - 1, 0)
            rows_factor = (estimate.informative_nobs - 1) / max(rows_less_k, 1)
            scores, factors = sums.scores, [rows_factor * count / (count - 1) for count in counts]
            factors = factors if estimate.small_sample_factor else [1.0] * len(counts)
        triangles = [
            linalg.triangle(each, estimate.rows.threads) * math.sqrt(factor)
            for each, factor in zip(scores, factors, strict=True)
        ]
        added = np.concatenate(triangles[:2])
        if refitted:
            large, moves = (math.sqrt(factors[0]) * each for each in refitted[1:])
            added = with_scores(added, large)
        ways = describe_ways(zip(sums.names, counts, strict=False))
        covariance = ClusterSandwich(
            estimate,
            f"{self.kind}, " * bool(power) + ways,
            added,
            removed=triangles[2] if len(triangles) > 1 else None,
            unmeasured=unmeasured,
            df=min(counts) - 1,
            noise=noise_of_sums(estimate, added),
            allows_dependence=True,
            clusters=sums.groupings,
        )
        if refitted:
            covariance.find_errors(estimate, triangles[0], large, moves)
            covariance.has_wild_cluster = bool(len(wild))
        covariance.satterthwaite, covariance.power = satterthwaite, power
        covariance.clustering = clustering if self.b is None else None
        covariance.effective_clusters = None if power else _effective_clusters(sums.shares)
        covariance.size_spread = max(map(size_spread, sums.sizes[:2]))
        covariance.needs_no_cluster = not (covariance.untestable or len(unmeasured))
        return covariance


def _count_clusters(estimate: Estimate, sums: ClusterScores) -> list[int]:
    counts = [int(np.count_nonzero(each)) for each in sums.sizes]
    aside = " besides singleton rows" if estimate.informative_nobs < estimate.nobs else ""
    for name, count in zip(sums.names, counts, strict=False):
        if count < 2:
            raise TooFewClustersError(
                f"clustering needs at least 2 clusters, and {name!r} has {count}{aside}"
            )
    return counts


def _unit_rows(loadings: Floats) -> Floats:
    sizes = linalg.row_norms(loadings)
    return loadings / np.where(sizes > 0, sizes, 1.0)[:, None]


def _effective_clusters(shares: list[Floats]) -> Floats:
    """Carter, Schnepel and Steigerwald's effective number, for the worse of the ways."""
    squares = reduce(np.maximum, (np.einsum("gj,gj->j", each, each) for each in shares))
    return 1 / np.where(squares > 0, squares, np.nan)
