"""Anderson and Rubin's confidence set (1949), which is valid however weak the instruments are.

It holds each b for which the instruments have no significant effect on y − b d. With
b = centre + s × step, their effect is t₀ − s t₁, and its covariance is Ω₀ + s Ω₁ + s² Ω₂. The
set ends where the Wald statistic equals its critical value c, and so at the real roots of
det(c Ω(s) − t(s) t(s)'), which are eigenvalues.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from perpend._base.arrays import Floats
from perpend._engine import linalg
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import check_level, special
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import Hypothesis, within_range
from perpend._inference.instruments.stages import Stages

#: A root beyond this many steps is the rounding of one at infinity.
_FARTHEST = 1e9
#: Rounding can turn two real roots that are this close into a complex pair.
_NEARLY_REAL = 1e-4


class AndersonRubin(NamedTuple):
    """The test statistic as a function of the coefficient."""

    centre: float
    step: float
    #: The rows t₀ and t₁, and Ω₀ to Ω₂ along a first axis.
    effects: Floats
    covariances: Floats
    #: The degrees of freedom of the F distribution.
    df: tuple[int, int]

    @classmethod
    def measure(
        cls, stages: Stages, covariance_of: Callable[[Estimate], Covariance], first: Covariance
    ) -> Self | str:
        """Read the rows, given the first stage's covariance. Text says why there is no set."""
        rows, directions = stages.design.rows, stages.instrument_directions
        noise, strength = stages.first.of_endogenous(0)
        centre = float(stages.second.system.coef[-1])
        if linalg.norm(strength) < noise.norm:
            # With weak instruments the estimate may be far off. The centre moves to where the
            # model's residuals are orthogonal to the first stage's, so that Ω does not cancel.
            centre += float(stages.second.residual_slopes[0])
        residuals, effect = stages.first.of_difference(rows, centre)
        at_centre = covariance_of(stages.scores(residuals))
        reason = at_centre.test(Hypothesis(directions, effect)).reason
        if not (reason or noise.negligible):
            reason = first.test(Hypothesis(directions, strength)).reason
        if reason:
            return f"there is no Anderson-Rubin set, because {reason}"
        step = residuals.norm / math.hypot(noise.norm, linalg.norm(strength))
        step = max((centre + step) - centre, math.ulp(centre))
        beside = covariance_of(stages.scores(stages.first.of_difference(rows, centre + step)[0]))

        # With t₁ along the first axis, its size cannot swamp Ω on the others.
        pair = np.column_stack([strength * step, effect]) / residuals.norm
        axes, triangle = np.linalg.qr(pair, mode="reduced" if first.classical else "complete")
        loadings = axes.T @ directions / residuals.norm
        constant, square = at_centre.matrix(loadings), first.matrix(loadings * step)
        covariances = np.array([constant, beside.matrix(loadings) - constant - square, square])
        return cls(centre, step, triangle.T[::-1], covariances, (len(directions), int(first.df)))

    def intervals(self, level: float) -> list[tuple[float, float]]:
        """The parts of the set, in ascending order. There may be none, and they may be infinite."""
        check_level(level)
        with within_range("the Anderson-Rubin statistic"):
            return self._accepted(self.df[0] * float(special().fdtri(*self.df, level)))

    def _accepted(self, critical: float) -> list[tuple[float, float]]:
        from scipy.linalg import solve_triangular
        from scipy.optimize import brentq

        def excess(s: float) -> float:
            effect = np.array([1, -s]) @ self.effects
            try:
                root = np.linalg.cholesky(np.tensordot([1, s, s * s], self.covariances, 1))
            except np.linalg.LinAlgError:
                return critical  # The statistic has grown without bound on the way here.
            return float(np.square(solve_triangular(root, effect, lower=True)).sum()) - critical

        # The eigenvalues only say where to look, and the ends are then found to full precision.
        roots = self._rough_roots(critical)
        outermost = 2 * max(map(abs, roots), default=0.0) + 1
        trials = sorted({-outermost, 0.0, outermost, *((a + b) / 2 for a, b in pairwise(roots))})
        inside = [excess(s) <= 0 for s in trials]
        ends = [-math.inf] * inside[0]
        for (a, was_inside), (b, is_inside) in pairwise(zip(trials, inside, strict=True)):
            if was_inside != is_inside:
                root = brentq(excess, a, b, xtol=1e-300, maxiter=2000)
                ends.append(self.centre + self.step * root)
        ends += [math.inf] * inside[-1]
        return list(zip(ends[::2], ends[1::2], strict=True))

    def _rough_roots(self, critical: float) -> list[float]:
        (start, slope), size = self.effects, self.effects.shape[1]
        cross = np.outer(start, slope)
        squares = np.array([np.outer(start, start), -cross - cross.T, np.outer(slope, slope)])
        constant, *others = critical * self.covariances - squares
        # In 1/s, the leading matrix is regular even if the first stage has no noise.
        companion = np.vstack(
            [-np.linalg.solve(constant, np.hstack(others)), np.eye(size, 2 * size)]
        )
        values = np.linalg.eigvals(companion)
        real = values.real[np.abs(values.imag) <= _NEARLY_REAL * np.abs(values.real)]
        return sorted((1 / real[np.abs(real) > 1 / _FARTHEST]).tolist())
