"""The covariance of the fit in its basis, from which that of any function of it follows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._base.wording import listed
from perpend._engine import linalg
from perpend._inference.distributions import Test, chi2_test, f_test
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import Hypothesis

NO_RESIDUAL_DF = "there are no residual degrees of freedom"
PERFECT_FIT = "the fit is perfect, so the residuals are only rounding noise"
OWN_EFFECTS = (
    "the model fits effects of single clusters, whose residuals then cancel, so clustering cannot "
    "measure the variance of those effects"
)
_NOTHING_TO_TEST = "there is nothing to test"
#: A variance is understated if the clusters' own effects hold more of the classical one than this.
_OWN_SHARE = 0.01


class Covariance:
    """The classical covariance, ``scale**2`` times the identity."""

    classical = True
    #: Whether the errors of different rows may be correlated.
    allows_dependence = False

    def __init__(self, estimate: Estimate) -> None:
        self.scale = estimate.sigma
        #: Of t statistics. Infinite if the noise level is known.
        self.df: float = estimate.df_resid
        #: Why no test can be made, if none can.
        self.untestable = ""
        if estimate.settings.sigma is not None:
            self.df = math.inf
        elif estimate.df_resid <= 0:
            self.untestable = NO_RESIDUAL_DF
        elif estimate.perfect:
            self.untestable = PERFECT_FIT

    @property
    def description(self) -> str:
        """The choice, as the summary states it."""
        return "classical, with known sigma" if self.df == math.inf else "classical"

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

    def gaps_in_errors(self) -> str:
        """Why `errors` can give NaN where a test is otherwise possible."""
        return ""

    def understates(self, loadings: Floats) -> Flags:
        """Which functions have a part whose variance this covariance takes for zero."""
        return np.zeros(len(loadings), bool)

    def caveats(self, labels: Sequence[str], loadings: Floats, errors: Floats) -> list[str]:
        """Notes on the standard errors that are numbers, but not to be trusted."""
        flags = self.understates(loadings) & ~np.isnan(errors)
        names = listed(list(compress(labels, flags)))
        note = f"Do not use the standard errors or tests of {names}: {OWN_EFFECTS}."
        return [note] if names else []

    def test(self, hypothesis: Hypothesis) -> Test:
        """The Wald test."""
        return self.test_sum_of_squares(hypothesis.gaps, len(hypothesis.gaps))

    def test_sum_of_squares(self, gaps: Floats, count: int) -> Test:
        """The classical test of gaps that have `count` degrees of freedom."""
        if self.untestable or not count:
            return self.unavailable(count, self.untestable or _NOTHING_TO_TEST)
        ratio = linalg.norm(gaps) / self.scale
        return self._refer(ratio * ratio, count, "")

    def unavailable(self, count: int, reason: str) -> Test:
        """A test of `count` restrictions that cannot be made."""
        return self._refer(math.nan, count, reason)

    def _refer(self, wald: float, count: int, reason: str) -> Test:
        if self.df == math.inf:
            return chi2_test(wald, count, reason)
        return f_test(wald / max(count, 1), count, int(self.df), reason)


@dataclass(eq=False)
class Sandwich(Covariance):
    """A robust covariance, ``scale**2 * (added.T @ added - removed.T @ removed)``.

    Factors keep the small variances that their products would round away.
    """

    name: str
    scale: float
    df: float
    untestable: str
    #: A relative size that is indistinguishable from zero.
    noise: float
    added: Floats
    removed: Floats
    #: The basis at rows of leverage 1, whose residuals say nothing of their variance.
    unmeasured: Floats
    allows_dependence: bool = False
    #: Unit directions that the model fits within single clusters, which leaves them no scores.
    own_effects: Floats | None = None

    classical = False

    @property
    def description(self) -> str:
        """The choice, as the summary states it."""
        return self.name

    def errors(self, loadings: Floats) -> Floats:
        """The standard errors of the functions with these loadings."""
        sizes = linalg.row_norms(loadings)
        added = linalg.row_norms(loadings @ self.added.T)
        removed = linalg.row_norms(loadings @ self.removed.T)
        excess = added - removed
        defined = excess > self._least_error() * sizes
        defined &= linalg.row_norms(loadings @ self.unmeasured.T) <= self.noise * sizes
        errors = np.sqrt(np.abs(excess)) * np.sqrt(added + removed)
        no_residuals = self.untestable == PERFECT_FIT and not self.added.any()
        return self.scale * np.where(defined | (sizes == 0) | no_residuals, errors, np.nan)

    def matrix(self, loadings: Floats) -> Floats:
        """The covariance matrix of the functions with these loadings."""
        added, removed = (self.scale * loadings @ part.T for part in (self.added, self.removed))
        return added @ added.T - removed @ removed.T

    def draws(self, normals: Floats) -> Floats:
        """Turn rows of standard normal numbers into errors of the fit, or NaN if none fit."""
        variances, axes = np.linalg.eigh(self.added.T @ self.added - self.removed.T @ self.removed)
        if variances.min(initial=0) < -self.noise * variances.max(initial=0):
            return np.full_like(normals, np.nan)
        draws: Floats = self.scale * (normals * np.sqrt(np.maximum(variances, 0))) @ axes.T
        return draws

    def gaps_in_errors(self) -> str:
        """Why `errors` can give NaN where a test is otherwise possible."""
        if len(self.unmeasured):
            return f"it depends on a row of leverage 1, whose variance {self.name} cannot estimate"
        if len(self.removed):
            return "its two-way variance is not positive"
        if self.own_effects is not None:
            return OWN_EFFECTS
        return "its robust variance is zero, as happens with too few clusters or rows behind it"

    def understates(self, loadings: Floats) -> Flags:
        """Which functions have a part whose variance this covariance takes for zero."""
        if self.own_effects is None:
            return super().understates(loadings)
        own = linalg.row_norms(loadings @ self.own_effects.T)
        return own > math.sqrt(_OWN_SHARE) * linalg.row_norms(loadings)

    def test(self, hypothesis: Hypothesis) -> Test:
        """The Wald test."""
        count = len(hypothesis.gaps)
        if self.untestable or not count:
            return super().test(hypothesis)
        wald, reason = self._wald(hypothesis.directions, hypothesis.gaps / self.scale)
        return self._refer(wald, count, reason)

    def _least_error(self) -> float:
        return self.noise * float(np.linalg.norm(self.added))

    def _wald(self, directions: Floats, gaps: Floats) -> tuple[float, str]:
        if np.linalg.norm(directions @ self.unmeasured.T) > self.noise * len(gaps):
            return math.nan, self.gaps_in_errors()
        _, spreads, axes = np.linalg.svd(self.added @ directions.T, full_matrices=False)
        rank = int((spreads > self._least_error()).sum())
        if rank < len(gaps):
            return math.nan, (
                f"the covariance, {self.name}, can support only {rank} of the {len(gaps)} "
                "restrictions"
            )
        standardise = axes / spreads[:, None]
        removed = standardise @ (directions @ self.removed.T)
        shares, axes = np.linalg.eigh(np.eye(len(gaps)) - removed @ removed.T)
        if shares.min() <= self.noise:
            return math.nan, "the two-way covariance of the restrictions is not positive definite"
        return float(((standardise @ gaps @ axes) ** 2 / shares).sum()), ""
