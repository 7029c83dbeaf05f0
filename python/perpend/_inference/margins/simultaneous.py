"""The distribution of the largest |t| in a family of comparisons: Tukey's and Dunnett's.

The tail for normal statistics is tabulated once, as its ratio to the tail of one comparison. The
tail for t statistics is its mean over the estimated noise level. All integrals are trapezoid sums
of smooth functions, which converge geometrically and keep the relative accuracy of small p-values.
SciPy's own functions integrate afresh for each p-value, and its Dunnett's p is random.
"""

import inspect
import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from perpend._base.arrays import Floats
from perpend._inference.distributions import critical_value, special

_RANGE_EDGES = np.concatenate([np.arange(0, 8, 0.25), np.arange(8.0, 19)])
_FACTOR_EDGES = np.array([0, 0.25, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 12])
_SOBOL_EDGES = np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 6, 12])
#: Points double until a tail moves by less than this, or points times comparisons reach the limit.
_SOBOL_TOLERANCE, _MOST_SOBOL_WORK = 1.5e-4, 1 << 19
#: Tails whose bound is below `_RARE` are sampled, unless one factor explains the correlations to
#: within `_CLOSE_FIT`.
_RARE, _CLOSE_FIT = 0.2, 0.02
_BLOCK_CELLS = 1 << 15
_ROOT_TWO = math.sqrt(2)


class LargestT:
    """The largest |t| of `count` comparisons. `normal_tail` is that of infinite df."""

    def __init__(
        self, count: int, normal_tail: Callable[[Floats], Floats], edges: Floats, degree: int
    ) -> None:
        nodes = chebyshev.chebpts1(degree + 1)
        limits = (edges[:-1] + np.diff(edges) * (nodes[:, None] + 1) / 2).ravel()
        ratios = np.clip(normal_tail(limits) / special().erfc(limits / _ROOT_TWO), 1, count)
        self._count, self._edges = count, edges
        self._series = np.linalg.solve(
            chebyshev.chebvander(nodes, degree), np.log(ratios).reshape(degree + 1, -1)
        )

    def p(self, t: Floats, df: float | Floats) -> Floats:
        """The probability that some |t| of the family exceeds each of these."""
        df = np.broadcast_to(df, t.shape)
        p, sizes = np.full(t.shape, np.nan), np.minimum(np.abs(t), 1e150)
        normal, studentized = (df == np.inf) & ~np.isnan(t), (df < np.inf) & (df > 0) & ~np.isnan(t)
        with np.errstate(under="ignore"):
            if normal.any():
                p[normal] = self._normal_tail(sizes[normal])
            if studentized.any():
                p[studentized] = self._tail(sizes[studentized], df[studentized])
        return np.asarray(np.minimum(p, 1))

    def critical_value(self, level: float, df: float | Floats) -> Floats:
        """The half-width, in standard errors, of intervals that hold together at this level."""
        df, alpha = np.atleast_1d(np.asarray(df, np.float64)), 1 - level
        least, most = critical_value(level, df), critical_value(1 - alpha / self._count, df)
        # The secant method, between no adjustment and Bonferroni's, on nearly linear log tails.
        with np.errstate(divide="ignore", invalid="ignore"):
            earlier, later = least, most
            missed = np.log(self.p(earlier, df) / alpha)
            for _ in range(30):
                miss = np.log(self.p(later, df) / alpha)
                step = miss * np.log(later / earlier) / (miss - missed)
                step[~np.isfinite(step)] = 0
                earlier, later, missed = later, np.clip(later * np.exp(-step), least, most), miss
                if not (np.abs(later - earlier) > 1e-11 * later).any():
                    break
        return np.asarray(later)

    def _normal_tail(self, limits: Floats) -> Floats:
        edges, within = self._edges, np.minimum(limits, self._edges[-1])
        piece = np.searchsorted(edges[1:-1], within)
        local = 2 * (within - edges[piece]) / np.diff(edges)[piece] - 1
        ratios = np.exp(chebyshev.chebval(local, self._series[:, piece], tensor=False))
        tail: Floats = ratios * special().erfc(limits / _ROOT_TWO)
        return tail

    def _tail(self, t: Floats, df: Floats) -> Floats:
        """Integrate over the log of the estimated noise level, about the integrand's peak."""
        depth = (36 + math.log(self._count)) / df
        below, above = np.sqrt(depth) + depth, np.log1p(2 * depth + 2 * np.sqrt(depth)) / 2
        steps = (below + above) * np.sqrt(2 * df + 25 + 4 * math.log(self._count) ** 2) / 0.6
        shares = np.linspace(0, 1, min(int(steps.max()) + 2, _BLOCK_CELLS))
        tails, rows = np.empty(len(t)), _BLOCK_CELLS // len(shares)
        for start in range(0, len(t), rows):
            part = slice(start, start + rows)
            own_t, own_df = t[part, None], df[part, None]
            offsets = (below + above)[part, None] * shares - below[part, None]
            logs = offsets - np.log1p(own_t * own_t / own_df) / 2
            terms = _noise_density(logs, own_df) * self._normal_tail(own_t * np.exp(logs))
            tails[part] = terms.sum(axis=1) / _noise_density(offsets, own_df).sum(axis=1)
        return tails


def _noise_density(logs: Floats, df: Floats) -> Floats:
    """The density of log(s / sigma), up to a factor."""
    return np.exp(df * (logs - np.expm1(2 * logs) / 2))


@lru_cache(maxsize=32)
def tukey(n_means: int) -> LargestT:
    """All pairs of so many independent means with equal variance: the studentized range / √2."""
    step = 0.45 / math.sqrt(1 + 0.6 * math.log(n_means) ** 2)
    greatest = np.arange(-8.5, 21, step)
    below = special().ndtr(greatest)
    density = n_means * np.exp(-greatest * greatest / 2) * below ** (n_means - 1)

    def normal_tail(limits: Floats) -> Floats:
        # Given the greatest mean, each other one lies too far below it with this probability.
        far = np.minimum(special().ndtr(greatest - _ROOT_TWO * limits[:, None]) / below, 1)
        some = -np.expm1((n_means - 1) * np.log1p(-far))
        return np.asarray((some * density).sum(axis=1) * step / math.sqrt(2 * math.pi))

    with np.errstate(divide="ignore", under="ignore"):
        return LargestT(n_means * (n_means - 1) // 2, normal_tail, _RANGE_EDGES, 11)


def dunnett(correlation: Floats) -> LargestT:
    """Comparisons with any correlations. It is fastest if they come from one shared control.

    Given one common factor, such comparisons are independent, or nearly so (Hsu, J. Comput. Graph.
    Stat., 1992). What dependence remains is integrated on fixed Sobol points, by Genz's separation
    of variables (the same journal and year).
    """
    count, shares = len(correlation), _common_factor(correlation)
    own = np.sqrt(1 - shares * shares)
    remainder = correlation - np.outer(shares, shares) - np.diag(own * own)
    with np.errstate(divide="ignore", under="ignore"):
        if (misfit := float(np.abs(remainder).max())) < 1e-9:
            points = min(int(24 * math.sqrt(1 + math.log(count)) / own.min()), 4096)
            tail = partial(_Conditional(shares, own, None).tail, points=points)
            return LargestT(count, tail, _FACTOR_EDGES, 9)
        conditional = _separated(correlation, shares, misfit)

        def normal_tail(limits: Floats) -> Floats:
            # If the factor fits poorly, Sobol points miss a far tail, so that is sampled instead.
            bounds = count * special().erfc(limits / _ROOT_TWO)
            is_rare, tails = (bounds < _RARE) & (misfit > _CLOSE_FIT), np.empty(len(limits))
            tails[~is_rare] = conditional.converged(limits[~is_rare])
            if is_rare.any():
                tails[is_rare] = _rare_tails(correlation, limits[is_rare], bounds[is_rare])
            return tails

        return LargestT(count, normal_tail, _SOBOL_EDGES, 4 if count < 30 else 6)


def _rare_tails(correlation: Floats, limits: Floats, bounds: Floats) -> Floats:
    """Bonferroni's bounds, times the mean of 1 / (the number beyond the limit, given that one is).

    That is the estimator of Owen, Maximov and Chertkov (Electron. J. Stat., 2019).
    """
    count, functions = len(correlation), special()
    most = 1 << min(16, (4 * _MOST_SOBOL_WORK // count).bit_length() - 1)
    uniforms = np.clip(_sobol(count + 1, most), 2.0**-53, None)
    variances, axes = np.linalg.eigh(correlation)
    free = (axes * np.sqrt(np.maximum(variances, 0)))[:, ::-1] @ functions.ndtri(uniforms[1:])
    chosen, depths = np.divmod(uniforms[0] * count, 1)
    pulls = correlation[:, chosen.astype(np.intp)]
    free -= pulls * free[chosen.astype(np.intp), np.arange(most)]
    tails = np.empty(len(limits))
    for k, (limit, bound) in enumerate(zip(limits, bounds, strict=True)):
        part = slice(most if bound > _RARE / 8 else most // 16)
        beyond = -functions.ndtri((1 - depths[part]) * bound / (2 * count))
        exceeding = (np.abs(free[:, part] + pulls[:, part] * beyond) > limit).sum(axis=0)
        tails[k] = bound * (1 / np.maximum(exceeding, 1)).mean()
    return tails


def _common_factor(correlation: Floats) -> Floats:
    """Each comparison's correlation with the factor, from r_ij r_ik / r_jk over all j and k."""
    others = correlation - np.eye(len(correlation))
    squares = others * others
    triads, pairs = (others @ others * others).sum(axis=1), squares.sum() - 2 * squares.sum(axis=1)
    shares = np.divide(triads, pairs, out=np.abs(others).max(axis=1), where=pairs > 1e-12)
    shares = np.sqrt(np.clip(shares, 0, 1 - 1e-6))
    return np.asarray(np.copysign(shares, correlation[shares.argmax()]))


def _separated(correlation: Floats, shares: Floats, misfit: float) -> "_Conditional":
    """The factor, shrunk until what it leaves is a covariance, and the triangle of that."""
    from scipy.linalg import qr

    variances, axes = np.linalg.eigh(correlation)
    variances = np.maximum(variances, 1e-8)
    precision = float((shares * shares / (1 - shares * shares)).sum())
    # The part of the factor that the comparisons determine must be below 1. Close to 1, the last
    # comparison is nearly a step function of the others, so that is allowed only for a good fit.
    determined = float(((shares @ axes) ** 2 / variances).sum())
    allowed = min(precision / (1 + precision), max(1 - misfit, 0.5))
    shares = shares * math.sqrt(allowed / determined) if determined > allowed else shares
    unexplained = (axes * variances) @ axes.T - np.outer(shares, shares)
    root = np.linalg.cholesky(unexplained + 1e-10 * np.eye(len(shares)))
    # With the greatest remaining variance first, the later coordinates matter least.
    upper, order = qr(root.T, mode="r", pivoting=True)
    triangle = np.asarray(upper.T * np.sign(np.diag(upper)), np.float64)
    return _Conditional(shares[order], np.diag(triangle), triangle)


class _Conditional:
    """Normal statistics ``shares * factor + triangle @ normals``, with diagonal `own`."""

    def __init__(self, shares: Floats, own: Floats, triangle: Floats | None) -> None:
        self._shares, self._own, self._triangle = shares, own, triangle

    def converged(self, limits: Floats) -> Floats:
        """The tails, from ever more points for the limits whose tails still move."""
        points, errors = 128, np.full(len(limits), 2 * _SOBOL_TOLERANCE)
        tails, moving = self.tail(limits, points), np.arange(len(limits))
        while len(moving) and (points := 2 * points) * len(self._own) <= _MOST_SOBOL_WORK:
            better = self.tail(limits[moving], points)
            # One small change may be chance, so the error estimate at most halves in a step.
            errors[moving] = np.maximum(np.abs(better - tails[moving]), errors[moving] / 2)
            tails[moving], moving = better, moving[errors[moving] > _SOBOL_TOLERANCE]
        return tails

    def tail(self, limits: Floats, points: int) -> Floats:
        """The probability that some statistic exceeds each limit, by a rule of so many points."""
        functions, triangle, limits = special(), self._triangle, limits[:, None]
        # By symmetry the factor is positive. It is spread so as to reach past each limit.
        evenly = (np.arange(points) + 0.5) / points
        factor = (1.2 + limits * np.abs(self._shares).max() / 2) * np.arctanh(evenly)
        density = np.exp(-factor * factor / 2) / (1 - evenly * evenly)
        log_inside = np.zeros_like(factor)
        uniforms = np.empty((0, points))
        if triangle is not None:
            sample = _sobol(len(triangle), points)
            uniforms = sample[1:, sample[0].argsort()]
        normals = np.empty((0 if triangle is None else len(triangle), *factor.shape))
        for j in range(len(self._own)):
            centre = self._shares[j] * factor
            if triangle is not None:
                centre += np.tensordot(triangle[j, :j], normals[:j], 1)
            under = functions.ndtr((-limits - centre) / self._own[j])
            outside = np.minimum(under + functions.ndtr((centre - limits) / self._own[j]), 1)
            log_inside += np.log1p(-outside)
            if j < len(uniforms):
                quantile = np.clip(under + uniforms[j] * (1 - outside), 1e-300, 1 - 2**-53)
                normals[j] = functions.ndtri(quantile)
        return np.asarray((density * -np.expm1(log_inside)).sum(axis=1) / density.sum(axis=1))


def _sobol(dimension: int, points: int) -> Floats:
    """A fixed scrambling of Sobol's points, one to a column."""
    from scipy.stats import qmc

    # SciPy 1.15 renamed `seed` to `rng`, and plans to drop the old name.
    keyword = "rng" if "rng" in inspect.signature(qmc.Sobol).parameters else "seed"
    seeding: dict[str, Any] = {keyword: 0}
    return np.asarray(qmc.Sobol(dimension, **seeding).random(points).T)
