"""The members of `Fit` that are numbers about the whole fit."""

from __future__ import annotations

import math

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.frozen import Frozen, lazy
from perpend._inference import collinearity, quality, wald
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test, two_sided_p
from perpend._inference.estimate import Estimate
from perpend._inference.parsing.names import names_of
from perpend._table.table import Table


class FitStatistics(Frozen):
    """A fit's coefficients, sizes and measures of quality."""

    _estimate: Estimate
    _covariance: Covariance

    # Coefficients

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coefficients."""
        return self._estimate.names

    @lazy
    def coef(self) -> Floats:
        """The coefficients. Under ``collinear="drop"``, those of aliased columns are NaN."""
        return self._estimate.coef

    @lazy
    def se(self) -> Floats:
        """The standard errors."""
        return self._covariance.coefficient_errors(self._estimate)

    @lazy
    def t(self) -> Floats:
        """The coefficients over their standard errors."""
        return wald.t_statistics(self._estimate.coef, self.se, self._covariance)

    @lazy
    def p(self) -> Floats:
        """The two-sided p-values."""
        return two_sided_p(self.t, self._covariance.coefficient_df(self._estimate))

    @lazy
    def vcov(self) -> Floats:
        """The covariance matrix of the coefficients. For combinations, `contrast` is more exact."""
        return wald.covariance_matrix(self._estimate, self._covariance)

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return the lower and upper confidence limits of the coefficients, as a p × 2 array."""
        df = self._covariance.coefficient_df(self._estimate)
        return wald.intervals(self.coef, self.se, df, level)

    def coefficients(self, level: float = 0.95) -> Table:
        """Return ``estimate``, ``se``, ``t``, ``p``, ``ci_lower`` and ``ci_upper`` by name."""
        return wald.coefficient_table(self._estimate, self._covariance, level)

    def __getitem__(self, name: str) -> wald.Coefficient:
        row = wald.position_of(name, self._estimate)
        if row is None:
            return wald.BASELINE
        return wald.Coefficient(*(float(v[row]) for v in (self.coef, self.se, self.t, self.p)))

    def __contains__(self, name: object) -> bool:
        match = names_of(self._estimate.rows.encoding).find(name) if isinstance(name, str) else None
        return match is not None and match.kind == "coefficient"

    # Without this, a loop would ask for the coefficients named 0, 1, ...
    __iter__ = None

    # Sizes

    @property
    def nobs(self) -> int:
        """The number of complete rows of positive weight, or the sum of frequency weights."""
        return self._estimate.nobs

    @property
    def rank(self) -> int:
        """The number of independent columns and absorbed effects, less any that constraints fix."""
        return self._estimate.total_rank

    @property
    def df_model(self) -> int:
        """The rank, less 1 if the model can fit a constant."""
        return self.rank - self._estimate.variation.fits_constant

    @property
    def df_resid(self) -> int:
        """The number of observations less the rank."""
        return self._estimate.df_resid

    @property
    def aliased(self) -> tuple[str, ...]:
        """The names of the columns that depend on earlier ones, or that a category explains."""
        return tuple(self.names[column] for column in self._estimate.aliased)

    @lazy
    def active(self) -> tuple[str, ...]:
        """The bounds and inequalities that bind. Inference treats them as equalities."""
        found = self._estimate.active_set
        return () if found is None else found.active

    @lazy
    def dropped_rows(self) -> Positions:
        """The positions of the rows that were left out for missing values."""
        rows = self._estimate.rows
        if not rows.counts.n_dropped:
            return np.empty(0, np.int64)
        return rows.in_memory("dropped_rows").dropped_rows()

    # Quality

    @property
    def sigma(self) -> float:
        """The noise level: the root of ``rss / df_resid``, or the known value if one was given."""
        return self._estimate.sigma

    @property
    def sigma_mle(self) -> float:
        """The maximum-likelihood noise level, the root of ``rss / nobs``."""
        return self._estimate.residual_norm / math.sqrt(self.nobs)

    @property
    def rss(self) -> float:
        """The weighted sum of the squared residuals."""
        return self._estimate.residual_norm * self._estimate.residual_norm

    @property
    def ess(self) -> float:
        """The explained sum of squares, ``tss - rss``."""
        return quality.explained_squares(self._estimate)

    @property
    def tss(self) -> float:
        """The total sum of squares: about the mean if the columns span a constant, else about 0."""
        return self._estimate.variation.total_norm * self._estimate.variation.total_norm

    @property
    def r2(self) -> float:
        """``ess / tss``."""
        return quality.r_squared(self._estimate)

    @property
    def adj_r2(self) -> float:
        """R² adjusted for the degrees of freedom."""
        return quality.adjusted_r_squared(self._estimate)

    @property
    def r2_within(self) -> float:
        """One less `rss` over that of the absorbed effects alone. NaN if none are absorbed."""
        return quality.within_r_squared(self._estimate)

    @lazy
    def f_test(self) -> Test:
        """The test that nothing matters but the constant or the absorbed effects, if any."""
        return wald.overall_test(self._estimate, self._covariance)

    @lazy
    def goodness_of_fit(self) -> Test:
        """The χ² test of the residuals against a known `sigma`. Without one it is NaN."""
        return quality.goodness_of_fit(self._estimate)

    @property
    def loglik(self) -> float:
        """The normal log-likelihood, which includes ½ Σ log w for precisions, or −½ log det V."""
        return quality.log_likelihood(self._estimate)

    @property
    def aic(self) -> float:
        """Akaike's criterion. It counts ``rank + 1`` parameters, or `rank` if sigma is known."""
        return quality.information_criterion(self._estimate, 2)

    @property
    def bic(self) -> float:
        """The Bayesian criterion, with the parameters that `aic` counts."""
        return quality.information_criterion(self._estimate, math.log(self.nobs))

    @lazy
    def condition_number(self) -> float:
        """That of the weighted design with columns of unit length; infinite if any is aliased."""
        return collinearity.condition_number(self._estimate)
