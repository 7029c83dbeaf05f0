"""The form that every robust covariance takes, once its kind has summed the scores."""

import math
from typing import Any, Self

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._base.saved_values import Section, expect, write_matrix, write_number, write_vector
from perpend._data.labels import Grouping
from perpend._engine import linalg
from perpend._inference.covariance.classical import PERFECT_FIT, Covariance
from perpend._inference.distributions import Test
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import Hypothesis

#: A Gram matrix keeps 11 digits of variances that are within this factor of the largest.
GRAM_RANGE = 1e4
#: A function has no error if this share of its loadings is unmeasured. Less than that holds under
#: 1e-12 of its classical variance, and may be rounding.
_UNMEASURED_SHARE = 1e-6
#: Single residuals come from coefficients in two floats. Below this share of the inputs' rounding,
#: or about 1e-22 of the fit's terms, they keep fewer than 10 digits.
_LEAST_RESIDUAL = 2.0**-21
_TOO_EXACT = "the fit is perfect to over 21 digits, so rounding swamps its robust errors"


class Sandwich(Covariance):
    """A robust covariance, ``scale**2 * (added.T @ added - removed.T @ removed)``.

    It is kept as factors, because their products would round the small variances away.

    Parameters
    ----------
    unmeasured
        Directions of the basis of whose variance the residuals say nothing, such as rows of
        leverage 1.
    df
        That of t statistics, if not the residual degrees of freedom.
    noise
        The relative size of a variance that is indistinguishable from zero, if that is greater
        than the noise of the basis.
    """

    classical = False
    #: The coefficients' errors, where they were found more accurately than the factors give them.
    known_errors: Floats | None = None

    def __init__(
        self,
        estimate: Estimate,
        name: str,
        added: Floats,
        *,
        removed: Floats | None = None,
        unmeasured: Floats | None = None,
        df: int | None = None,
        noise: float | None = None,
        allows_dependence: bool = False,
        clusters: tuple[Grouping, ...] = (),
    ) -> None:
        super().__init__(estimate)
        no_rows = np.empty((0, estimate.rank))
        self.name = name
        self.scale = estimate.model.response_unit if estimate.df_resid > 0 else math.nan
        if estimate.residual_norm == 0:
            # The scores are then only the rounding of the coefficients.
            self.scale *= 0
        elif estimate.df_resid > 0 and (
            estimate.residual_norm < _LEAST_RESIDUAL * estimate.rounding_norm
        ):
            self.scale, self.untestable = math.nan, _TOO_EXACT
        self.df = self.df if df is None else df
        if noise is None:
            # With absorbed effects the basis may miss every row that has a residual. The scores
            # are then all rounding, and cannot be judged against one another.
            noise = noise_of_sums(estimate, added) if estimate.rows.encoding.absorbed else 0.0
        self.noise = max(estimate.basis_noise, noise)
        self.added = added
        self.removed = no_rows if removed is None else removed
        self.unmeasured = no_rows if unmeasured is None else unmeasured
        self.allows_dependence = allows_dependence
        self.clusters = clusters
        self._threads = estimate.rows.threads

    def save(self, estimate: Estimate) -> dict[str, Any]:
        """The section ``covariance`` of a saved model."""
        directions = estimate.directions
        known = {} if self.known_errors is None else {"errors": write_vector(self.known_errors)}
        return known | {
            "description": self.name,
            "df": int(self.df),
            "noise": write_number(self.noise),
            "added": write_matrix(self.added),
            "removed": write_matrix(self.removed),
            # These are fitted rows, which a file must not hold. Only their span matters.
            "unmeasured": write_matrix(np.linalg.qr(self.unmeasured).R),
            "directions": None if directions is None else write_matrix(directions),
        }

    @classmethod
    def load(cls, saved: Section, estimate: Estimate) -> Self:
        """Rebuild what `save` described, in the basis that the estimate has now."""
        expect(estimate.settings.sigma is None, "no known sigma beside a robust covariance")
        added, removed, unmeasured = (
            read_loadings(saved, saved, key, estimate, 2 * estimate.rank)
            for key in ("added", "removed", "unmeasured")
        )
        covariance = cls(
            estimate,
            saved.typed("description", str),
            added,
            removed=removed,
            unmeasured=unmeasured,
            df=saved.count("df", min(estimate.df_resid, 1)),
            noise=saved.number("noise", 0),
        )
        if "errors" in saved:
            covariance.known_errors = np.abs(saved.vector("errors", len(estimate.names)))
        return covariance

    def find_errors(
        self, estimate: Estimate, factor: Floats, scores: Floats, moves: Floats
    ) -> None:
        """Set `known_errors`, if `added` joins a factor and scores that so move the coefficients.

        A huge score can barely move a coefficient, which its product with the loadings would lose.
        """
        # The test for a variance of zero must not take its scale from the huge scores.
        norms, most = linalg.row_norms(scores), float(np.linalg.norm(factor)) or math.inf
        capped = np.vstack([scores / np.maximum(norms / most, 1)[:, None], factor])
        noise = noise_of_sums(estimate, capped) if self.allows_dependence else None
        rough = Sandwich(estimate, self.name, capped, unmeasured=self.unmeasured, noise=noise)
        errors = self.scale * linalg.row_norms(np.vstack([moves, factor @ estimate.loadings.T]).T)
        self.known_errors = np.where(np.isnan(rough.coefficient_errors(estimate)), np.nan, errors)

    def coefficient_errors(self, estimate: Estimate) -> Floats:
        if self.known_errors is not None:
            return self.known_errors
        errors = self.errors(estimate.loadings)
        return np.where(estimate.undetermined, np.nan, errors) if estimate.aliased else errors

    def coefficient_df(self, estimate: Estimate) -> float | Floats:
        return self.df_of(estimate.loadings)

    @property
    def description(self) -> str:
        return self.name

    def errors(self, loadings: Floats) -> Floats:
        sizes = linalg.row_norms(loadings)
        errors = excess = added = linalg.row_norms(loadings @ self.added.T)
        if len(self.removed):
            removed = linalg.row_norms(loadings @ self.removed.T)
            excess = added - removed
            errors = np.sqrt(np.abs(excess)) * np.sqrt(added + removed)
        if self.scale and (self.untestable != PERFECT_FIT or self.added.any()):
            defined = excess > self._least_error() * sizes
            if len(self.unmeasured) or np.count_nonzero(defined) < len(defined):
                errors = np.where(defined & self.measures(loadings) | (sizes == 0), errors, np.nan)
        return self.scale * errors

    def measures(self, loadings: Floats) -> Flags:
        """Which functions have no part in the unmeasured directions."""
        if not len(self.unmeasured):
            return np.ones(len(loadings), bool)
        least = max(self.noise, _UNMEASURED_SHARE) * linalg.row_norms(loadings)
        return linalg.row_norms(loadings @ self.unmeasured.T) <= least

    def matrix(self, loadings: Floats) -> Floats:
        added, removed = (self.scale * loadings @ part.T for part in (self.added, self.removed))
        return added @ added.T - removed @ removed.T

    def draws(self, normals: Floats) -> Floats:
        """Turn rows of standard normal numbers into errors of the fit, or NaN if none fit."""
        variances, axes = np.linalg.eigh(self.added.T @ self.added - self.removed.T @ self.removed)
        if variances.min(initial=0) < -self.noise * variances.max(initial=0):
            return np.full_like(normals, np.nan)
        draws: Floats = self.scale * (normals * np.sqrt(np.maximum(variances, 0))) @ axes.T
        return draws

    @property
    def why_unmeasured(self) -> str:
        """Why a function with a part in `unmeasured` has no error."""
        return f"it depends on a row of leverage 1, whose variance {self.name} cannot estimate"

    def why_no_error(self) -> str:
        reasons = [self.why_unmeasured] if len(self.unmeasured) else []
        reasons += ["its two-way variance is not positive"] if len(self.removed) else []
        if reasons:
            return ", or ".join(reasons)
        return "its robust variance is zero, as happens with too few clusters or rows behind it"

    def test(self, hypothesis: Hypothesis) -> Test:
        count = len(hypothesis.discrepancies)
        if self.untestable or not count:
            return super().test(hypothesis)
        wald, reason = self._wald(hypothesis.directions, hypothesis.discrepancies / self.scale)
        return self._wald_test(wald, count, reason)

    def _least_error(self) -> float:
        return self.noise * float(np.linalg.norm(self.added))

    def _wald(self, directions: Floats, discrepancies: Floats) -> tuple[float, str]:
        if not self.measures(directions).all():
            return math.nan, self.why_unmeasured
        count, least = len(discrepancies), self._least_error()
        factor = linalg.triangle(self.added @ directions.T, self._threads)
        if not linalg.clearly_exceeds(factor, least):
            rank = np.count_nonzero(np.linalg.svd(factor, compute_uv=False) > least)
            if rank < count:
                return math.nan, (
                    f"the covariance, {self.name}, can support only {rank} of the {count} "
                    "restrictions"
                )
        both = np.column_stack([discrepancies, directions @ self.removed.T])
        standardised = np.linalg.solve(factor.T, both)
        squares, removed = standardised[:, 0] ** 2, standardised[:, 1:]
        if removed.size:
            shares, axes = np.linalg.eigh(np.eye(count) - removed @ removed.T)
            if shares.min() <= self.noise:
                reason = "the two-way covariance of the restrictions is not positive definite"
                return math.nan, reason
            squares = (standardised[:, 0] @ axes) ** 2 / shares
        return float(squares.sum()), ""


def read_loadings(
    covariance: Section, saved: Section, key: str, estimate: Estimate, most_rows: int
) -> Floats:
    """Read a matrix whose rows are in the saved basis, and give it in the estimate's."""
    loadings = saved.matrix(key, range(most_rows + 1), estimate.rank)
    if (now := estimate.directions) is not None:
        # Another machine or release may choose another basis of the constrained space.
        then = covariance.matrix("directions", len(now), estimate.rank)
        if not np.array_equal(then, now):
            loadings = loadings @ (then.T @ now)
    # In the layout that a fit gives them, their products round as they did before.
    return np.asfortranarray(loadings)


def noise_of_sums(estimate: Estimate, added: Floats) -> float:
    """The `noise` of a factor whose scores were summed within clusters or periods."""
    # The sums round in proportion to the residuals. If the model fits each cluster by itself, they
    # are nothing but that rounding.
    size = float(np.linalg.norm(added))
    cancellation = estimate.residual_norm / estimate.model.response_unit / size if size else 0.0
    return min(estimate.basis_noise * cancellation, 2.0)


def with_scores(factor: Floats, scores: Floats) -> Floats:
    """The triangle of a factor and some more scores, which may be huge."""
    stacked = np.vstack([scores, factor])
    # Householder QR keeps the digits of small rows if the large ones come first.
    order = np.argsort(-linalg.row_norms(stacked), kind="stable")
    return np.asfortranarray(np.linalg.qr(stacked[order]).R)


def gram_factor(gram: Floats) -> tuple[Floats, float]:
    """F for which F'F has this upper triangle, and the ratio of its extreme eigenvalues.

    A ratio within `GRAM_RANGE` may be given as that bound.
    """
    if linalg.exceeds(gram, gram.trace() / GRAM_RANGE):
        return np.asarray(np.linalg.cholesky(gram.T).T, np.float64), GRAM_RANGE
    variances, axes = np.linalg.eigh(gram, UPLO="U")
    least, greatest = variances.min(initial=math.inf), variances.max(initial=0.0)
    spread = greatest / least if least > 0 else math.inf
    return np.sqrt(np.maximum(variances, 0))[:, None] * axes.T, spread
