"""What a clustered covariance adds to a sandwich: its own degrees of freedom, and its clusters."""

import math
from typing import Any, Self

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._base.saved_values import Section, write_matrix, write_vector
from perpend._engine.clusters.rows import (
    ClusterRows,
    cross_clusters,
    sparse_clusters,
    stack_clusters,
)
from perpend._engine.clusters.scores import Clustering
from perpend._inference.covariance.sandwich import Sandwich, read_loadings
from perpend._inference.covariance.satterthwaite import MAX_KEPT_FUNCTIONS, Satterthwaite
from perpend._inference.covariance.unmeasured import NEEDS_ONE_CLUSTER, measured_axes
from perpend._inference.distributions import Test, f_test
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import Hypothesis

_SWAMPED = "the rounding of one cluster's huge score hides its variance"


class ClusterSandwich(Sandwich):
    """CR1, CR2 or CR3."""

    #: None with two ways, and in a loaded model.
    clustering: Clustering | None = None
    #: The power of I − H_gg that divides the residuals: 0 for CR1, 1/2 for CR2 and 1 for CR3.
    power = 0.0
    #: Set for CR2.
    satterthwaite: Satterthwaite | None = None
    #: Whether a cluster only seems to determine some of `unmeasured`, by its wild values.
    has_wild_cluster = False
    _coefficient_df: Floats | None = None

    @property
    def why_unmeasured(self) -> str:
        """Why a function with a part in `unmeasured` has no error."""
        return NEEDS_ONE_CLUSTER

    def why_no_error(self) -> str:
        """Why a function can have no error."""
        reason = super().why_no_error()
        return reason if self.known_errors is None else f"{reason}, or {_SWAMPED}"

    @property
    def reference(self) -> str:
        """The distribution of the coefficients' tests, as the summary states it."""
        return "t tests on Satterthwaite's df" if self.satterthwaite else super().reference

    def cluster_rows(self, estimate: Estimate) -> tuple[ClusterRows, float]:
        """The rows of the clusters, and the power of I − H_gg that divides their residuals."""
        if self.clustering is None:
            raise InputError(
                "the bootstrap takes one way of clustering: call with_cov(perpend.Cluster(...)) "
                "with the variable that has fewer clusters"
            )
        omitted = self.unmeasured[:0] if self.has_wild_cluster else self.unmeasured
        return rows_of_clusters(estimate, self.clustering, omitted), self.power

    def matrix(self, loadings: Floats) -> Floats:
        """Like a contrast, an entry is NaN if the rounding of a refitted score swamps it."""
        matrix = super().matrix(loadings)
        if self.known_errors is not None:
            swamped = np.isnan(self.errors(loadings))
            matrix[swamped, :] = matrix[:, swamped] = np.nan
        return matrix

    def df_of(self, loadings: Floats) -> float | Floats:
        """The degrees of freedom of the functions with these loadings."""
        if self.satterthwaite is None or self.untestable:
            return self.df
        df, measured = np.full(len(loadings), np.nan), self.measures(loadings)
        df[measured] = self.satterthwaite.separate(loadings[measured])
        # A function that constraints fix has an interval of no width, whatever its df.
        return np.where(loadings.any(axis=1), df, self.df)

    def why_no_df(self) -> str:
        """Why `df_of` can give NaN for a function that has an error."""
        return self.satterthwaite.why_unknown if self.satterthwaite else ""

    def coefficient_df(self, estimate: Estimate) -> float | Floats:
        """The degrees of freedom of the coefficients' t statistics."""
        if self.satterthwaite is None:
            return self.df
        if self._coefficient_df is None:
            self._coefficient_df = np.full(len(estimate.names), self.df_of(estimate.loadings))
        return self._coefficient_df

    def test(self, hypothesis: Hypothesis) -> Test:
        """The Wald test. CR2 refers it to Hotelling's T², as in the HTZ test."""
        test, count = super().test(hypothesis), len(hypothesis.discrepancies)
        if self.satterthwaite is None or test.reason:
            return test
        wishart_df = self.satterthwaite.joint(hypothesis.directions)
        if math.isnan(wishart_df):
            return self.unavailable(count, self.why_no_df())
        if (df := wishart_df - count + 1) <= 0:
            return self.unavailable(count, f"CR2 has too few clusters for {count} restrictions")
        return f_test(test.statistic * df / wishart_df, count, df)

    def save(self, estimate: Estimate) -> dict[str, Any]:
        """The section ``covariance`` of a saved model."""
        clusters: dict[str, Any] = {}
        if self.effective_clusters is not None:
            clusters["effective"] = write_vector(self.effective_clusters)
            clusters["size_spread"] = self.size_spread
        if (own := self.satterthwaite) is not None:
            clusters["df"] = write_vector(np.asarray(self.coefficient_df(estimate)))
            if own.kept is not None:
                size = own.axes.shape[1] ** 2
                clusters["axes"] = write_matrix(own.axes.T)
                clusters["moments"] = write_matrix(np.triu(own.kept.reshape(size, size)))
        return super().save(estimate) | {"clusters": clusters}

    @classmethod
    def load(cls, saved: Section, estimate: Estimate) -> Self:
        """Rebuild what `save` described."""
        covariance, size = super().load(saved, estimate), len(estimate.names)
        clusters = saved.section("clusters")
        if "effective" in clusters:
            covariance.effective_clusters = clusters.vector("effective", size)
            covariance.size_spread = clusters.number("size_spread", 0)
        if "df" in clusters:
            covariance._coefficient_df = clusters.vector("df", size)
            axes, moments = measured_axes(covariance.unmeasured), None
            if "moments" in clusters:
                axes = read_loadings(saved, clusters, "axes", estimate, MAX_KEPT_FUNCTIONS).T
                count = axes.shape[1]
                upper = np.triu(clusters.matrix("moments", count**2, count**2))
                moments = (upper + np.triu(upper, 1).T).reshape((count,) * 4)
            covariance.satterthwaite = Satterthwaite(axes, None, moments)
        return covariance


def rows_of_clusters(
    estimate: Estimate, clustering: Clustering, unmeasured: Floats, for_df: bool = False
) -> ClusterRows:
    """Read the rows of a fit's clusters, `for_df` if they are to give Satterthwaite's df."""
    rows, noise = estimate.rows, estimate.basis_noise
    if clustering.crossing:
        return cross_clusters(rows, estimate.leverage_model, clustering, noise)
    # Like nested effects, what lies within single clusters changes no result. Leaving it out keeps
    # the triangles small where each cluster has a dummy.
    axes = measured_axes(unmeasured) if len(unmeasured) else None
    reading = rows, estimate.model if axes is None else estimate.model.rotated(axes), clustering
    # Those df adjust a dense column for each coefficient, which triangles may make much shorter.
    if for_df and 2 * np.minimum(clustering.sizes, estimate.rank).sum() < clustering.sizes.sum():
        return stack_clusters(*reading, noise, axes)
    return sparse_clusters(*reading, noise, axes) or stack_clusters(*reading, noise, axes)
