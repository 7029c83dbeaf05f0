"""What every covariance offers, and the classical one.

A covariance is a matrix in the basis, so that of any function follows from its loadings.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._data.labels import Grouping
from perpend._data.specification import Roles
from perpend._engine import linalg
from perpend._inference.distributions import Test, chi2_test, f_test
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import Hypothesis
from perpend._inference.noise import is_testable, reference_df

if TYPE_CHECKING:
    from perpend._engine.clusters.rows import ClusterRows

NO_RESIDUAL_DF = "there are no residual degrees of freedom"
PERFECT_FIT = "the fit is perfect, so the residuals are only rounding noise"
_NOTHING_TO_TEST = "there is nothing to test"


class Covariance:
    """The classical covariance, ``scale**2`` times the identity."""

    classical = True
    #: Whether the errors of different rows may be correlated.
    allows_dependence = False
    #: The cluster of each row, for each way of clustering, if the rows are in memory.
    clusters: tuple[Grouping, ...] = ()
    #: The name of the variable that lags follow, and of the units that they stay within. With a
    #: time and no unit, errors may be correlated across all the rows of nearby periods.
    time: str | None = None
    unit: str | None = None
    #: Under CR1, the number of equal clusters that would measure each coefficient as well.
    effective_clusters: Floats | None = None
    #: With it, the mean square of the clusters' sizes over their squared mean: 1 if they are even.
    size_spread = 1.0
    #: Whether a search found every direction to be determined without any one of the clusters.
    needs_no_cluster = False

    def __init__(self, estimate: Estimate) -> None:
        df_resid, known_sigma = estimate.df_resid, estimate.settings.sigma
        self.scale = estimate.sigma
        #: The degrees of freedom of F tests, and by default of t tests. Infinite if sigma is known.
        self.df: float = reference_df(df_resid, known_sigma)
        #: Why no test can be made, if none can.
        self.untestable = ""
        if not is_testable(df_resid, estimate.perfect, known_sigma):
            self.untestable = NO_RESIDUAL_DF if df_resid <= 0 else PERFECT_FIT

    @property
    def description(self) -> str:
        """The choice, as the summary states it."""
        return "classical, with known sigma" if self.df == math.inf else "classical"

    @property
    def reference(self) -> str:
        """The distribution of the coefficients' tests, as the summary states it."""
        return "normal tests" if self.df == math.inf else f"t tests on {self.df:,} df"

    def save(self, estimate: Estimate) -> dict[str, Any] | None:
        """The section ``covariance`` of a saved model. The classical one needs none."""
        return None

    def coefficient_errors(self, estimate: Estimate) -> Floats:
        """The standard errors of the coefficients."""
        return estimate.unit_errors * self.scale

    def coefficient_df(self, estimate: Estimate) -> float | Floats:
        """The degrees of freedom of the coefficients' t statistics."""
        return self.df

    def df_of(self, loadings: Floats) -> float | Floats:
        """The degrees of freedom of the functions with these loadings: one number, or one each."""
        return self.df

    def errors(self, loadings: Floats) -> Floats:
        """The standard errors of the functions with these loadings."""
        return self.scale * linalg.row_norms(loadings)

    def matrix(self, loadings: Floats) -> Floats:
        """The covariance matrix of the functions with these loadings."""
        scaled = self.scale * loadings
        return scaled @ scaled.T

    def draws(self, normals: Floats) -> Floats:
        """Turn rows of standard normal numbers into errors of the fit, in the basis."""
        return self.scale * normals

    def why_no_error(self) -> str:
        """Why `errors` can give NaN where a test is otherwise possible."""
        return ""

    def why_no_df(self) -> str:
        """Why `df_of` can give NaN for a function that has an error."""
        return ""

    def cluster_rows(self, estimate: Estimate) -> tuple["ClusterRows", float]:
        """The rows of the clusters, and the power of I − H_gg that divides their residuals."""
        raise InputError(
            f"the bootstrap needs a clustered or an HC covariance, and this one is "
            f"{self.description}: call with_cov(perpend.Cluster(...)) or with_cov('HC1') first"
        )

    def test(self, hypothesis: Hypothesis) -> Test:
        """The Wald test."""
        return self.test_sum_of_squares(hypothesis.discrepancies, len(hypothesis.discrepancies))

    def test_sum_of_squares(self, discrepancies: Floats, count: int) -> Test:
        """The classical test of discrepancies that have `count` degrees of freedom."""
        if self.untestable or not count:
            return self.unavailable(count, self.untestable or _NOTHING_TO_TEST)
        ratio = linalg.norm(discrepancies) / self.scale
        return self._wald_test(ratio * ratio, count, "")

    def unavailable(self, count: int, reason: str) -> Test:
        """A test of `count` restrictions that cannot be made."""
        return self._wald_test(math.nan, count, reason)

    def _wald_test(self, wald: float, count: int, reason: str) -> Test:
        if self.df == math.inf:
            return chi2_test(wald, count, reason)
        return f_test(wald / max(count, 1), count, int(self.df), reason)


class CovarianceKind(ABC):
    """A choice of covariance, as ``cov=`` takes it."""

    @abstractmethod
    def estimate(self, estimate: Estimate) -> Covariance:
        """Estimate the covariance of a fit, with whatever passes over its rows that takes."""

    @property
    def allows_instruments(self) -> bool:
        """Whether `iv` offers this choice."""
        return False

    def add_roles(self, roles: Roles) -> Roles:
        """Add the variables that are read with the rows, and whose missing values drop rows."""
        return roles

    def with_groupings(self, groupings: Mapping[str, tuple[Grouping, ...]]) -> "CovarianceKind":
        """The same choice, with those variables as they were read."""
        return self


class _Classical(CovarianceKind):
    allows_instruments = True

    def estimate(self, estimate: Estimate) -> Covariance:
        return Covariance(estimate)

    def __reduce__(self) -> str:
        return "CLASSICAL"


CLASSICAL: CovarianceKind = _Classical()
