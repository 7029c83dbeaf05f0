"""The covariance for errors that are correlated within clusters."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import TooFewClustersError
from perpend._data.labels import Grouping
from perpend._data.specification import Roles
from perpend._engine import linalg
from perpend._engine.passes import cluster_scores
from perpend._inference.covariance.classical import CovarianceKind
from perpend._inference.covariance.sandwich import Sandwich
from perpend._inference.estimate import Estimate

#: A triangle has full rank if its diagonal exceeds its rounding error by this factor.
_FULL_RANK_MARGIN = 1e4
#: A cluster's dummy is in the model if the columns explain this fraction of it.
_EXPLAINED_FRACTION = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class Cluster(CovarianceKind):
    """Errors that may be correlated within clusters, in one way or two.

    The covariance has the factor G/(G − 1) · (n − 1)/(n − K), and tests have G − 1 degrees of
    freedom, for G clusters. With two ways it is V₁ + V₂ − V₁₂, and tests use the smaller G. With
    absorbed effects, n, G and K leave the singleton rows out. K is the rank, in which all the
    effects that are nested in the clusters count as one constant.

    Parameters
    ----------
    a, b
        The cluster of each row: a vector of labels, or the name of a column.
    """

    a: Any
    b: Any = None

    @property
    def labels(self) -> tuple[Any, ...]:
        """The label variables."""
        return (self.a,) if self.b is None else (self.a, self.b)

    def add_roles(self, roles: Roles) -> Roles:
        """Have the labels read with the rows."""
        return roles._replace(clusters=self.labels)

    def with_groupings(self, groupings: Mapping[str, tuple[Grouping, ...]]) -> "Cluster":
        """Use the labels as they were read with the rows, if they were kept."""
        return Cluster(*groupings["clusters"]) if "clusters" in groupings else self

    def estimate(self, estimate: Estimate) -> Sandwich:
        """Sum the scores of each cluster. Two ways also sum those of each pair of clusters."""
        sums = cluster_scores(estimate.rows, estimate.model, self.labels)
        names, scores, sizes = sums.names, sums.scores, sums.sizes
        counts = [int(np.count_nonzero(each)) for each in sizes]
        ways = list(zip(names, counts, strict=False))
        aside = " besides singleton rows" if estimate.informative_nobs < estimate.nobs else ""
        for name, count in ways:
            if count < 2:
                raise TooFewClustersError(
                    f"clustering needs at least 2 clusters, and {name!r} has {count}{aside}"
                )
        rows_less_k = estimate.df_resid + max(sums.nested_rank - 1, 0)
        rows_factor = (estimate.informative_nobs - 1) / max(rows_less_k, 1)
        factors = [
            linalg.triangle(each, estimate.rows.threads)
            * math.sqrt(rows_factor * count / (count - 1))
            for each, count in zip(scores, counts, strict=True)
        ]
        added = np.vstack(factors[:2])
        # Sums within clusters round in proportion to the residuals. If the model fits each cluster
        # by itself, the sums are nothing but that rounding.
        size = float(np.linalg.norm(added))
        cancellation = estimate.residual_norm / estimate.model.response_unit / size if size else 0.0
        return Sandwich(
            estimate,
            "clustered by " + " and ".join(f"{name} ({count:,} clusters)" for name, count in ways),
            added,
            removed=factors[2] if len(names) == 2 else None,
            df=min(counts) - 1,
            noise=min(estimate.basis_noise * cancellation, 2.0),
            allows_dependence=True,
            clusters=sums.groupings,
            own_effects=self._own_effects(estimate, scores, factors[:2]),
        )

    def _own_effects(
        self, estimate: Estimate, scores: list[Floats], factors: list[Floats]
    ) -> Floats | None:
        """The directions of the basis that are zero outside one cluster, such as its dummy."""
        if estimate.df_resid <= 0 or estimate.perfect:
            return None
        size = estimate.residual_norm / estimate.model.response_unit
        least, found = estimate.basis_noise * size, []
        for labels, own, factor in zip(self.labels, scores, factors, strict=False):
            if (np.abs(factor.diagonal()) > _FULL_RANK_MARGIN * least).sum() == estimate.rank:
                continue
            rank = int((np.linalg.svdvals(min(own, factor, key=len)) > least).sum())
            # Scores add up to zero. If they span less than that allows, the model is the cause.
            if not rank or rank < (linalg.row_norms(own) > least).sum() - 1:
                found.append(np.linalg.svd(factor).Vh[rank:])
            elif (constant := estimate.variation.constant) is not None:
                # Lowering the fit by a constant adds each cluster's projected dummy to its score.
                lowered = estimate.model.moved(-estimate.residual_norm * constant)
                dummies = cluster_scores(estimate.rows, lowered, [labels]).scores[0] - own
                norms = linalg.row_norms(dummies)
                in_model = (norms > least) & (
                    norms * norms > _EXPLAINED_FRACTION * size * (dummies @ constant)
                )
                found.append(dummies[in_model] / norms[in_model, None])
        return np.vstack(found) if any(map(len, found)) else None
