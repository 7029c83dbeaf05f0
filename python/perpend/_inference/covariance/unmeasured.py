"""Finds what clustering cannot measure: whatever could not be estimated without some one cluster.

Such a function is fitted by one cluster alone, whose residuals then say nothing of its variance.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from perpend._base.arrays import Flags, Floats, Positions
from perpend._engine import linalg
from perpend._engine.clusters.cell_rows import CellRows, gather_cells
from perpend._engine.clusters.passes import cluster_shares, weighted_gram
from perpend._engine.clusters.scores import Clustering, ClusterScores
from perpend._engine.passes import cluster_scores
from perpend._inference.estimate import Estimate
from perpend._inference.ordinary import OrdinaryEstimate

NEEDS_ONE_CLUSTER = (
    "it could not be estimated without one of the clusters, so clustering cannot measure its "
    "variance"
)

#: A unit direction is lost if the other clusters leave it a norm below this.
LOST = 1e-7
#: A triangle has full rank if its diagonal exceeds its rounding error by this factor.
_FULL_RANK_MARGIN = 1e4
#: A part of the rows *determines* a direction if it has this share of the norm that an even spread
#: would give it. A smaller norm is tested further, since it may be rounding error.
_DETERMINED = 1e-2
#: The first sample has this many rows for each column, and some more.
_SAMPLE_ROWS = 64
#: A sample takes at least one level in this many. A thinner one's norms would be too small to pass.
_LONGEST_STEP = 256


def unmeasured_directions(
    estimate: Estimate, labels: Sequence[Any], sums: ClusterScores, lost: float = LOST
) -> Floats:
    """Orthonormal rows that span the directions of the basis that some one cluster determines."""
    found = [np.empty((0, estimate.rank))]
    if estimate.rank and estimate.df_resid > 0 and not estimate.perfect:
        unsearched = () if estimate.needs_no_cluster else labels
        for way, variable in enumerate(unsearched):
            clustering = sums.clustering(way, variable, estimate.absorbed is not None)
            if clustering.crossing:
                found += _lost_by_refits(estimate, clustering, lost)
            else:
                found.append(_confined_to_one(estimate, clustering, sums.scores[way]))
        if estimate.structural is not None:
            found.append(_lost_by_own_columns(estimate.structural, labels, sums))
    if len(directions := np.concatenate(found)) and len(found) > 2:
        _, sizes, axes = np.linalg.svd(directions, full_matrices=False)
        return axes[sizes > math.sqrt(LOST)]
    return directions


def measured_axes(unmeasured: Floats) -> Floats:
    """Orthonormal columns that span the rest of the basis."""
    if not len(unmeasured):
        return np.eye(unmeasured.shape[1])
    return np.linalg.qr(unmeasured.T, mode="complete").Q[:, len(unmeasured) :]


def _lost_by_own_columns(
    structural: Estimate, labels: Sequence[Any], sums: ClusterScores
) -> Floats:
    """The directions of a fit with instruments in which the model's own columns need one cluster.

    The basis spans the first stages' fits, which vary wherever the instruments do. So the rule is
    applied to the least-squares fit on the columns themselves, unless quick tests show no need.
    """
    absorbing, nothing = structural.absorbed is not None, np.empty((0, structural.rank))
    ways = (sums.clustering(way, variable, absorbing) for way, variable in enumerate(labels))
    if not any(_may_need_one(structural, way) for way in ways):
        return nothing
    rows, settings = structural.rows, structural.settings._replace(collinear="drop")
    plain = OrdinaryEstimate(rows, rows.solve(settings), settings)
    lost = unmeasured_directions(plain, labels, cluster_scores(rows, plain.model, labels))
    if not len(lost):
        return nothing
    kept = structural.system.kept
    loadings, coefficients = structural.loadings[kept], np.nan_to_num(plain.loadings[kept]) @ lost.T
    sizes = linalg.row_norms(loadings)[:, None]
    return np.linalg.qr(np.linalg.solve(loadings / sizes, coefficients / sizes)).Q.T


def _may_need_one(estimate: Estimate, clustering: Clustering) -> bool:
    """Whether a direction might be lost, by tests that need no orthonormal basis."""
    if clustering.codes is None:
        # In chunks they would cost as many passes as the fit that they may spare.
        return True
    if clustering.crossing:
        return next(_lost_by_refits(estimate, clustering, _DETERMINED), None) is not None
    return bool(_doubtful(estimate, clustering).shape[1])


def _confined_to_one(estimate: Estimate, clustering: Clustering, scores: Floats) -> Floats:
    """The directions in which Z is zero outside one cluster. No effects may cross the clusters."""
    rows, model, noise = estimate.rows, estimate.model, estimate.basis_noise
    # Such a direction has no score in any cluster, which usually rules all of them out.
    least = noise * estimate.residual_norm / model.response_unit
    if len(scores) > estimate.rank:
        scores = linalg.triangle(scores, rows.threads)
        if (np.abs(scores.diagonal()) > _FULL_RANK_MARGIN * least).all():
            return np.empty((0, estimate.rank))
    candidates = _null_space(scores, least)
    count = len(clustering.sizes)
    if candidates.shape[1] > 1:
        # If each cluster's weights get a factor of their own, the direction is an eigenvector of
        # the Gram matrix, with that factor as its eigenvalue. Others fall between the two bands.
        factors = 1 + np.arange(count) / (4 * count)
        factors[1::2] += 2
        gram = weighted_gram(rows, model.rotated(candidates), clustering, factors)
        values, axes = np.linalg.eigh(gram, UPLO="U")
        distances = np.abs(values[:, None] - factors).min(axis=1)
        candidates = candidates @ axes[:, distances <= max(LOST, 4 * noise)]
    if not candidates.shape[1]:
        return candidates.T
    shares = np.sort(cluster_shares(rows, model.rotated(candidates), clustering), axis=0)
    # The error of an eigenvector is the noise over the distance between two factors.
    confined: Flags = shares[:-1].sum(axis=0) <= max(LOST, 10 * count * noise) ** 2
    return candidates.T[confined]


def _lost_by_refits(estimate: Estimate, clustering: Clustering, lost: float) -> Iterator[Floats]:
    """The directions that the effects explain outside one cluster, for each cluster that has some.

    If two groups of clusters each determine a direction, no one cluster is needed for it. Small
    groups usually settle that. Otherwise the search halves the clusters, so it fits the effects
    again only for those that something depends on.
    """
    rows, model, sizes = estimate.rows, estimate.model, clustering.sizes
    if not (directions := _doubtful(estimate, clustering)).shape[1]:
        return
    clusters = _shuffled(sizes)
    whole = gather_cells(rows, model.rotated(directions), clustering, sizes > 0)
    pending = [(half, np.eye(directions.shape[1])) for half in np.array_split(clusters, 2)]
    while pending:
        dropped, doubtful_now = pending.pop()
        others = np.flatnonzero(~_flags(sizes, dropped) & (sizes > 0))
        tolerance = max(lost, estimate.basis_noise) if len(dropped) == 1 else None
        left = _undetermined(estimate, whole, sizes, others, doubtful_now, tolerance)
        if left.shape[1] and len(dropped) == 1:
            yield (directions @ left).T
        elif left.shape[1]:
            pending += [(half, left) for half in np.array_split(dropped, 2)]


def _shuffled(sizes: Floats) -> Positions:
    """The clusters that have rows. Neighbouring codes often share a treatment, so they part."""
    clusters = np.flatnonzero(sizes)
    turns = np.arange(len(clusters)) * (math.sqrt(5) - 1) / 2
    return clusters[np.argsort(turns - np.floor(turns))]


def _doubtful(estimate: Estimate, clustering: Clustering) -> Floats:
    """Columns that span all but the directions that two small groups of clusters each determine."""
    sizes, directions = clustering.sizes, np.eye(estimate.rank)
    wanted = _SAMPLE_ROWS * (estimate.rank + 16)
    if sizes.sum() < wanted:
        return directions
    clusters = _shuffled(sizes)
    totals = np.cumsum(sizes[clusters])
    count = max(int(np.searchsorted(totals, wanted)) + 1, 2)
    if 8 * count > len(clusters):
        return directions
    chosen = clusters[: 2 * count]
    sample = gather_cells(estimate.rows, estimate.model, clustering, _flags(sizes, chosen))
    doubtful = [
        _undetermined(estimate, sample, sizes, group, directions) for group in np.split(chosen, 2)
    ]
    if not (spans := np.hstack(doubtful)).shape[1]:
        return spans
    axes, spreads, _ = np.linalg.svd(spans, full_matrices=False)
    return axes[:, spreads > estimate.basis_noise]


def _undetermined(
    estimate: Estimate,
    rows: CellRows,
    sizes: Floats,
    clusters: Positions,
    directions: Floats,
    tolerance: float | None = None,
) -> Floats:
    """The combinations of some directions that the effects explain in these clusters."""
    threads, chosen = estimate.rows.threads, _flags(sizes, clusters)
    determined = _DETERMINED * math.sqrt(sizes[clusters].sum() / sizes.sum())
    tolerance = determined if tolerance is None else tolerance
    if _sample_exceeds(rows, chosen, directions, 2 * max(tolerance, determined), threads):
        return directions[:, :0]
    within = rows.within(chosen, directions, threads)
    factor = linalg.triangle(within, threads)
    if linalg.clearly_exceeds(factor, tolerance):
        return directions[:, :0]
    return directions @ _null_space(factor, tolerance)


def _sample_exceeds(
    rows: CellRows, chosen: Flags, directions: Floats, least: float, threads: int
) -> bool:
    """Whether the effects leave this norm of every direction in a sample, and so in the whole."""
    count = directions.shape[1]
    step = int(np.count_nonzero(chosen[rows.clusters])) // (_SAMPLE_ROWS * (count + 16))
    if step < 4 or not rows.cells.sets:
        return False
    sample = rows.sample(min(1 << (step.bit_length() - 1), _LONGEST_STEP))
    if np.count_nonzero(chosen[sample.clusters]) <= count:
        return False
    factor = linalg.triangle(sample.within(chosen, directions, threads), threads)
    return linalg.clearly_exceeds(factor, least)


def _null_space(matrix: Floats, tolerance: float) -> Floats:
    _, spreads, axes = np.linalg.svd(matrix)
    return axes[np.count_nonzero(spreads > tolerance) :].T


def _flags(sizes: Floats, clusters: Positions) -> Flags:
    flags = np.zeros(len(sizes), bool)
    flags[clusters] = True
    return flags
