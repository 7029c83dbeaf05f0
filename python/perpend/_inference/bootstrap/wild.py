"""The restricted wild bootstrap, without refits.

Let the columns W be the hypothesis's directions at the rows, X those columns as the covariance
adjusts them for leverage, H the hat matrix, and u the residuals under the hypothesis. A draw
multiplies each cluster's u by a weight v. A refit would have the discrepancies Σ v_g W_g'u_g,
and cluster h would have the score v_h X_h'u_h − Σ v_g X_h'H u_g. Both are linear in v and in u.

The covariance's constant factor is common to all draws, so it is left out.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.checks import generator, whole_number
from perpend._engine import linalg
from perpend._engine.clusters.rows import ClusterRows
from perpend._inference.bootstrap.interval import count_extreme, outermost_accepted, quartics
from perpend._inference.bootstrap.weights import WildWeights
from perpend._inference.contrasts import read_hypothesis
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import Test, check_level
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import orthonormal, within_range

#: An interval keeps five numbers for each draw.
MAX_DRAWS = 10_000_000
#: Statistics that agree to this relative margin are tied, unless the basis has more noise.
_TIE = 2.0**-36
#: A block of draws holds about this many numbers, so that it stays in cache.
_BLOCK_SIZE = 2**16
#: Narrower blocks would spend their time on reading the clusters' coordinates.
_LEAST_WIDTH = 8
#: The most entries in the matrix that takes weights to scores.
_MAX_MATRIX_SIZE = 2**22


def bootstrap(
    estimate: Estimate,
    covariance: Covariance,
    given: Any,
    targets: Any,
    draws: Any,
    seed: Any,
    level: Any,
) -> Test:
    """Test linear equations by the bootstrap, and for one equation find the interval too."""
    draws, random = whole_number("draws", draws, 1, MAX_DRAWS), generator(seed)
    check_level(level)
    estimate.rows.require_readable("the bootstrap")
    with within_range("the hypothesis"):
        matrix, targets = read_hypothesis(estimate, given, targets)
        hypothesis = orthonormal(estimate, matrix, targets)
        reason = covariance.test(hypothesis).reason
    rows, power = covariance.cluster_rows(estimate)
    if reason and len(matrix) > 1:
        return Test(math.nan, (len(matrix),), math.nan, "bootstrap F", reason)
    if reason:
        return Test(math.nan, (), math.nan, "bootstrap t", reason, (math.nan, math.nan), level)
    samples = _Samples(rows, power, hypothesis.directions, estimate.basis_noise, draws, random)
    unit, count = estimate.model.response_unit, len(matrix)
    # The root of the covariance's constant factor, which only the reported statistic has.
    factor = covariance.errors(hypothesis.directions[:1])[0] / unit / abs(samples.triangle[0, 0])
    if count > 1:
        with within_range("the hypothesis"):
            wald, p = _test_several(samples, hypothesis.discrepancies / unit)
        statistic = float(wald / factor**2 / count)
        return Test(statistic, (count,), p, "bootstrap F", draws=samples.weights.draws)
    values, loadings, _ = estimate.project(np.vstack([matrix, matrix]), np.append(0.0, targets))
    value, discrepancy = values.tolist()
    error = float(covariance.errors(loadings[:1])[0])
    t, polynomials = discrepancy / error, _polynomials(samples)
    draws = samples.weights.draws
    # The hypothesis's direction may point against the function that the user wrote.
    factor = math.copysign(factor, loadings[0] @ hypothesis.directions[0])
    p = count_extreme(polynomials, t * factor) / draws if abs(t) > samples.tie else 1.0
    lower, upper = sorted(
        float(value - error / factor * outermost_accepted(polynomials, level, sign))
        for sign in (1, -1)
    )
    return Test(t, (), p, "bootstrap t", "", (lower, upper), float(level), draws)


class _Samples:
    """The draws for one hypothesis, restated so that the data's own scores are orthonormal."""

    def __init__(
        self,
        rows: ClusterRows,
        power: float,
        directions: Floats,
        noise: float,
        draws: int,
        random: "np.random.Generator",
    ) -> None:
        self.rows, self.tie = rows, max(_TIE, noise)
        #: The directions at the rows, which are orthonormal.
        self.columns = rows.along(directions.T)
        adjusted = rows.adjusted(self.columns, power)
        scores = rows.sums(adjusted * rows.residuals[:, None])
        #: The directions' errors are this triangle's transpose times uncorrelated ones.
        self.triangle: Floats = np.linalg.qr(scores).R
        standardise = np.linalg.inv(self.triangle)
        self._plain, self._adjusted = self.columns @ standardise, adjusted @ standardise
        self._clusters = self._active_clusters()
        self._coordinates = [
            each[self._clusters] for each in rows.coordinates_of_each(self._adjusted)
        ]
        self.weights = WildWeights(len(self._clusters), draws, random)

    def _active_clusters(self) -> Positions:
        """The clusters whose weights can matter, in an order that depends on their data alone.

        A seed then gives the same draws, whatever the labels, the order of the rows or the chunks.
        """
        rows, residuals = self.rows, self.rows.residuals
        squares = residuals * residuals
        shares = rows.sums(squares / squares.sum() + (self.columns * self.columns).sum(axis=1))
        active = np.flatnonzero(shares > self.tie * self.tie)
        pulls = linalg.row_norms(rows.sums(self.columns * residuals[:, None]))[active]
        return active[np.argsort(-pulls, kind="stable")]

    def blocks(self) -> Iterator[Floats]:
        """The weights, as draws × clusters."""
        count, span = self._coordinates[0].shape
        size = max(count * len(self._coordinates), span)
        return self.weights.blocks(max(_BLOCK_SIZE // size, _LEAST_WIDTH))

    def refits(self, residuals: Floats) -> "_Refits":
        """Prepare the refits to a column of residuals, times any weights."""
        rows, clusters = self.rows, self._clusters
        return _Refits(
            rows,
            rows.sums(self._plain * residuals[:, None])[clusters],
            rows.sums(self._adjusted * residuals[:, None])[clusters],
            rows.coordinates(residuals)[clusters],
            self._coordinates,
            self.weights.draws,
        )


class _Refits:
    """The two linear maps from a draw's weights: to its discrepancies, and to its scores."""

    def __init__(
        self,
        rows: ClusterRows,
        pulls: Floats,
        own_scores: Floats,
        residual_coordinates: Any,
        column_coordinates: list[Any],
        draws: int,
    ) -> None:
        self._rows, self._pulls, self._own_scores = rows, pulls, own_scores.T.copy()
        self._residual_coordinates = residual_coordinates
        self._column_coordinates = column_coordinates
        self._matrix: Floats | None = None
        count, span = residual_coordinates.shape
        # With few clusters, one product with a square matrix is cheaper than going through H.
        if count <= min(draws, max(4 * span, 128)) and count * pulls.size <= _MAX_MATRIX_SIZE:
            parts = np.array_split(np.eye(count), -(-count * span // _MAX_MATRIX_SIZE))
            self._matrix = np.vstack([self.scores(part).reshape(len(part), -1) for part in parts])

    def discrepancies(self, weights: Floats) -> Floats:
        """Draws × restrictions."""
        return weights @ self._pulls

    def scores(self, weights: Floats) -> Floats:
        """Draws × restrictions × clusters."""
        if self._matrix is not None:
            return (weights @ self._matrix).reshape(len(weights), *self._own_scores.shape)
        fitted = self._rows.metric((weights @ self._residual_coordinates).T).T
        scores = weights[:, None, :] * self._own_scores
        for restriction, coordinates in enumerate(self._column_coordinates):
            scores[:, restriction] -= fitted @ coordinates.T
        return scores


def _polynomials(samples: _Samples) -> Floats:
    """For one restriction, the quartic in t that says where each draw is as extreme as t."""
    # Under the null value at which the data have the statistic t, u = residuals + t × shift.
    shift = samples.columns[:, 0] * abs(samples.triangle[0, 0])
    lines = [samples.refits(each) for each in (samples.rows.residuals, shift)]
    draws, done = samples.weights.draws, 0
    polynomials = np.empty((5, draws))
    for weights in samples.blocks():
        numerators = np.array([each.discrepancies(weights)[:, 0] for each in lines])
        fixed, moving = (each.scores(weights)[:, 0] for each in lines)
        pairs = (fixed, fixed), (fixed, moving), (moving, moving)
        squares = np.array([np.einsum("ij,ij->i", *pair) for pair in pairs])
        polynomials[:, done : done + len(weights)] = quartics(numerators, squares, samples.tie)
        done += len(weights)
    return polynomials


def _test_several(samples: _Samples, discrepancies: Floats) -> tuple[float, float]:
    """The Wald statistic and its p-value."""
    count = len(discrepancies)
    wald = float(np.square(np.linalg.solve(samples.triangle.T, discrepancies)).sum())
    refits = samples.refits(samples.rows.residuals + samples.columns @ discrepancies)
    extreme, draws = 0, samples.weights.draws
    for weights in samples.blocks():
        found, scores = refits.discrepancies(weights), refits.scores(weights)
        grams = scores @ scores.transpose(0, 2, 1)
        # A draw whose covariance is singular gets a huge statistic, and so counts as extreme.
        grams += np.finfo(float).eps * np.maximum(grams * np.eye(count), np.eye(count) * 2.0**-52)
        walds = np.einsum("ij,ij->i", found, np.linalg.solve(grams, found[..., None])[..., 0])
        # One weight for all clusters only rescales the data, so it ties whatever the rounding.
        tied = (weights == weights[:, :1]).all(axis=1)
        extreme += int(np.count_nonzero(tied | (np.abs(walds) >= wald * (1 - 2 * samples.tie))))
    return wald, extreme / draws if math.sqrt(wald) > samples.tie else 1.0
