"""CR2 and CR3 for a cluster that nearly decides a coefficient, from a fit without that cluster.

A *gap* is an eigenvalue of I − H_gg. Dividing by a small one magnifies the rounding of the basis
and of the residuals. The cluster's CR3 score u is how far the fit moves without it, which a refit
gives with no division. If T holds the refit's loadings of the basis, TT' inverts I − Z_g'Z_g, and
the CR2 score is (TT')^(−1/2) u.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.errors import AccuracyWarning, RankError, warn
from perpend._engine import linalg
from perpend._engine.clusters.passes import cluster_shares, least_entries, without_cluster
from perpend._engine.clusters.scores import Clustering
from perpend._inference.covariance.unmeasured import LOST
from perpend._inference.estimate import Estimate
from perpend._inference.leverage import doubtful_gap

#: A score can have a relative error of the roundoff over the gap, so a smaller gap is refitted.
_SMALL_GAP = 1e-3
#: Without a refit, 10 digits need a gap of this size plus this multiple of the basis's noise.
_LEAST_GAP, _NOISE_MARGIN = 1e-5, 1e7
#: Uneven weights in small levels can give most clusters a small gap.
_MAX_REFITS = 64


class Refitted(NamedTuple):
    """The clusters that were refitted, with a row for each."""

    clusters: Positions
    scores: Floats
    #: The products of the scores with the coefficients' loadings, where those could cancel.
    moves: Floats


def wild_clusters(estimate: Estimate, clustering: Clustering, unmeasured: Floats) -> Positions:
    """The clusters that only seem to determine a coefficient, because they dwarf its other values.

    The basis cannot tell those from a cluster's own dummy, but the column's entries can. Clusters
    are numbered among those that have rows.
    """
    if not len(unmeasured):
        return np.empty(0, np.intp)
    sizes = linalg.row_norms(estimate.loadings)
    dwarfed = np.flatnonzero(sizes > 0)
    dwarfed = dwarfed[least_entries(estimate.rows)[dwarfed] * sizes[dwarfed] < LOST]
    directions = estimate.loadings[dwarfed] / sizes[dwarfed, None]
    directions = directions[linalg.row_norms(directions @ unmeasured.T) > 0.5]
    if not len(directions):
        return np.empty(0, np.intp)
    shares = cluster_shares(estimate.rows, estimate.model.rotated(directions.T), clustering)
    return np.unique(shares[clustering.sizes > 0].argmax(axis=0))


def refit_small_gaps(
    estimate: Estimate, clustering: Clustering, scores: Floats, gaps: Floats, power: float
) -> Refitted | None:
    """Find the scores again where a cluster's least gap is small, or warn if that cannot be."""
    small = np.flatnonzero(gaps < _small_gap(estimate))
    if not (len(small) and estimate.rank) or estimate.df_resid <= 0 or estimate.perfect:
        return None
    small = small[np.argsort(gaps[small], kind="stable")]
    codes, found = np.flatnonzero(clustering.sizes), {}
    # Effects that cross the clusters are part of I − H_gg, and T does not hold them.
    if power == 1 or not clustering.crossing:
        functions = _Functions(estimate)
        for cluster in small[:_MAX_REFITS]:
            if (refit := _refit(estimate, clustering, codes[cluster])) is not None:
                found[cluster] = functions.score(refit, scores[cluster], power)
    least = _LEAST_GAP + _NOISE_MARGIN * estimate.basis_noise
    if any(gaps[cluster] < least for cluster in small if cluster not in found):
        warn(
            "some clusters nearly decide a coefficient or an effect, so CR2 and CR3 may have fewer "
            "than 10 correct digits: correct any wild values, narrow the weights, or use CR1",
            AccuracyWarning,
        )
    if not found:
        return None
    return Refitted(np.array(list(found)), *map(np.array, zip(*found.values(), strict=True)))


def _small_gap(estimate: Estimate) -> float:
    return max(_SMALL_GAP, doubtful_gap(estimate))


def _refit(estimate: Estimate, clustering: Clustering, code: int) -> Estimate | None:
    """The fit without one cluster, if it can be found to the promised digits."""
    if (rows := without_cluster(estimate.rows, estimate.model, clustering, code)) is None:
        return None
    try:
        system = rows.solve(estimate.settings._replace(collinear="drop"))
    except RankError:
        return None
    # Columns that share a wild value can be aliased with its cluster, and not without it.
    is_same_model = system.rank <= estimate.system.rank
    return estimate.refit(rows, system) if system.accurate and is_same_model else None


class _Functions:
    """Estimable functions that carry a refit's results into the fit's basis with no cancellation.

    The first have loadings near the identity, and the others stand for the coefficients.
    """

    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate
        sizes = linalg.row_norms(estimate.loadings)
        scales = np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
        axes, triangle = np.linalg.qr(estimate.loadings * scales[:, None])
        functions = np.vstack([np.linalg.solve(triangle, axes.T) * scales, np.diag(scales > 0)])
        if estimate.aliased:
            functions[:, estimate.aliased] -= functions @ estimate.null_space()
        # Both fits subtract these in two floats, so a move may be tiny beside its coefficient.
        self._functions, self._targets = functions, estimate.project(functions).values
        self._own = estimate.project(functions, self._targets)

    def score(self, refit: Estimate, rough: Floats, power: float) -> tuple[Floats, Floats]:
        """A cluster's score and its moves, from the fit without it and from its `rough` score."""
        estimate, rank = self._estimate, self._estimate.rank
        values, loadings, null_components = refit.project(self._functions, self._targets)
        moves = (self._own.values - values) / estimate.model.response_unit
        to_basis = partial(np.linalg.solve, self._own.loadings[:rank])
        # What the cluster determines exactly has no score.
        lost = to_basis(null_components[:rank])
        lost /= np.maximum(linalg.row_norms(lost.T), np.finfo(float).tiny)
        kept = np.linalg.svd(lost).U[:, rank - refit.rank :]
        score = kept.T @ to_basis(moves[:rank])
        if power == 1:
            return kept @ score, moves[rank:]
        axes, growths, _ = np.linalg.svd(kept.T @ to_basis(loadings[:rank]), full_matrices=False)
        # A growth is a gap to the power −1/2. The largest rounds the lesser ones, and `rough`
        # is then the more accurate along those.
        largest = growths.max(initial=0)
        small = growths > max((2 * _small_gap(estimate)) ** -0.5, largest**0.5, 1e-12 * largest)
        along, axes = score @ axes[:, small] / growths[small], kept @ axes[:, small]
        score = rough + axes @ (along - rough @ axes)
        return score, estimate.loadings @ score
