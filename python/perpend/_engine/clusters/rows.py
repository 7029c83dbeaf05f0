"""The rows behind CR2, CR3 and the bootstrap, and the parts of the hat matrix that those need.

Below, H is the hat matrix of the weighted rows, absorbed effects included, and H_gg is its block
for cluster g. A *piece* of a column is its part in one cluster.
"""

from typing import Any

import numpy as np

from perpend import _core
from perpend._base.arrays import Codes, Floats
from perpend._base.frozen import lazy
from perpend._engine.clusters.cell_rows import CellRows, gather_cells, gather_observations
from perpend._engine.clusters.crossing_effects import CrossingEffects, sparse_pieces
from perpend._engine.clusters.passes import run_by_cluster
from perpend._engine.clusters.scores import Clustering
from perpend._engine.fingerprints import check_unchanged
from perpend._engine.model import FittedModel
from perpend._engine.rows import MemoryRows, Rows

#: A cluster with this many numbers in the basis is worth a matrix product of its own.
_LARGE_CLUSTER = 2048
#: With fewer columns, reducing dense rows to triangles is as fast as keeping their nonzeros.
_LEAST_SPARSE_COLUMNS = 128


class ClusterRows:
    """Rows that have the same products within each cluster as the fitted ones.

    Parameters
    ----------
    basis, residuals
        Z and e, times the root weights. The residuals are multiples of the response's unit.
    clusters
        The code of each row. Every cluster has rows.
    noise
        The relative error of the basis.
    axes
        Set if `basis` is ``Z @ axes``, which leaves out directions that lie within single clusters.
    design
        A SciPy sparse array, if the rows of the basis are ``design @ basis``.
    """

    _design: Any = None

    def __init__(
        self,
        basis: Floats,
        residuals: Floats,
        clusters: Codes,
        noise: float,
        threads: int,
        axes: Floats | None = None,
        effects: CrossingEffects | None = None,
        design: Any = None,
    ) -> None:
        self.residuals = residuals
        self.count = int(clusters.max(initial=-1)) + 1
        #: The length of `coordinates`.
        self.dimension = basis.shape[1] + (0 if effects is None else effects.dimension)
        self._basis = np.asfortranarray(basis)
        self._clusters = clusters
        self._noise = noise
        self._threads = threads
        self._axes = axes
        self._effects = effects
        self._design = design

    def along(self, directions: Floats) -> Floats:
        """``Z @ directions``, as far as the clusters can measure it, in column-major order."""
        directions = directions if self._axes is None else self._axes.T @ directions
        columns = (directions.T @ self._basis.T).T
        return columns if self._design is None else np.asfortranarray(self._design @ columns)

    def sums(self, values: Floats) -> Floats:
        """Sum a vector, or the rows of a matrix, within each cluster."""
        if values.ndim == 1:
            return np.bincount(self._indices, values, self.count).astype(np.float64, copy=False)
        sums = np.empty((self.count, values.shape[1]), order="F")
        for column, target in zip(values.T, sums.T, strict=True):
            target[:] = self.sums(column)
        return sums

    def scores(self, column: Floats) -> Floats:
        """The product of each piece of a column with Z."""
        scores: Floats = self._products(column[:, None])[0]
        return scores if self._axes is None else scores @ self._axes.T

    def adjusted(self, columns: Floats, power: float) -> Floats:
        """Multiply each piece of the columns by the pseudoinverse of ``(I - H_gg) ** power``."""
        return self._adjust(columns, power)[0] if power else columns

    def adjusted_scores(self, power: float) -> tuple[Floats, Floats]:
        """The scores of the adjusted residuals, and each I − H_gg's least eigenvalue in them."""
        residuals, gaps = self._adjust(self.residuals[:, None], power)
        return self.scores(residuals[:, 0]), gaps

    def _adjust(self, columns: Floats, power: float) -> tuple[Floats, Floats]:
        effects = self._effects
        return _core.adjust_for_leverage(
            self._basis,
            self._clusters,
            self.count,
            self._noise,
            None if effects is None else effects.leverage,
            None if effects is None else effects.rows,
            self._design,
            np.asfortranarray(columns),
            power,
            self._threads,
        )

    def coordinates(self, column: Floats) -> Any:
        """A row for each piece of a column. It is a SciPy sparse array if effects cross clusters.

        Pieces x and y have ``x @ H @ y == coordinates(x) @ metric(coordinates(y))``, if they are
        orthogonal to the effects that are nested in the clusters.
        """
        return self.coordinates_of_each(column[:, None])[0]

    def coordinates_of_each(self, columns: Floats) -> list[Any]:
        """The `coordinates` of several columns, for which the basis is read once."""
        slopes = self._products(columns)
        if self._effects is None:
            return list(slopes)
        return list(map(self._effects.beside, slopes, columns.T))

    def metric(self, coordinates: Floats) -> Floats:
        """Apply H to dense coordinates, which stand in columns."""
        if self._effects is None:
            return coordinates
        slopes, sums = np.split(coordinates, [self._basis.shape[1]])
        return np.concatenate([slopes, self._effects.solve(sums)])

    def _products(self, columns: Floats) -> Floats:
        """For each column, the product of each of its pieces with the stored basis."""
        basis, clusters = self._basis, self._clusters
        products = np.empty((columns.shape[1], basis.shape[1], self.count)).transpose(0, 2, 1)
        if self._design is not None:
            for column, target in zip(columns.T, products, strict=True):
                sums = sparse_pieces(column, clusters, self.count) @ self._design
                target[:] = sums.toarray() @ basis
        elif basis.size >= _LARGE_CLUSTER * self.count and (clusters[1:] >= clusters[:-1]).all():
            starts = np.searchsorted(clusters, np.arange(self.count + 1))
            for cluster, part in enumerate(map(slice, starts, starts[1:])):
                products[:, cluster] = columns[part].T @ basis[part]
        else:
            for column, target in zip(columns.T, products, strict=True):
                for j, axis in enumerate(basis.T):
                    target[:, j] = self.sums(axis * column)
        return products

    @lazy
    def _indices(self) -> Any:
        return self._clusters.astype(np.intp)


def stack_clusters(
    rows: Rows, model: FittedModel, clustering: Clustering, noise: float, axes: Floats | None
) -> ClusterRows:
    """Reduce each cluster to a triangle. Absorbed effects must be nested in the clusters.

    The model must be rotated to any `axes`.
    """
    request = _core.ClusterStackPass(num_clusters=len(clustering.sizes))
    stacks = run_by_cluster(rows, model, clustering, request)
    informative = clustering.sizes > 0
    kept = slice(None) if informative.all() else informative[stacks.clusters]
    values, clusters = stacks.rows[kept], _renumbered(clustering, stacks.clusters[kept])
    return ClusterRows(values[:, :-1], values[:, -1], clusters, noise, rows.threads, axes)


def sparse_clusters(
    rows: Rows, model: FittedModel, clustering: Clustering, noise: float, axes: Floats | None
) -> ClusterRows | None:
    """Like `stack_clusters`, but keep the nonzeros of a wide, sparse design that is in memory."""
    if clustering.codes is None or len(rows.encoding.names) < _LEAST_SPARSE_COLUMNS:
        return None
    own = rows.in_memory("a clustered covariance")
    found = own.call_core(_core.sparse_basis, model.record, own.view(), rows.threads)
    if found is None:
        return None
    design, factor, residuals, fingerprint = found
    check_unchanged(fingerprint, model.fingerprint)
    clusters = own.take(clustering.codes)
    if not (kept := (clustering.sizes > 0)[clusters]).all():
        design, residuals, clusters = design[kept], residuals[kept], clusters[kept]
    clusters = _renumbered(clustering, clusters)
    return ClusterRows(factor, residuals, clusters, noise, rows.threads, axes, design=design)


def cross_clusters(
    rows: Rows, model: FittedModel, clustering: Clustering, noise: float
) -> ClusterRows:
    """Keep the cells of each cluster, with their effects. The model must know their leverage."""
    if isinstance(rows, MemoryRows):
        check_unchanged(rows.fingerprint(), model.fingerprint)
    found = gather_cells(rows, model, clustering, clustering.sizes > 0)
    found = found._replace(clusters=_renumbered(clustering, found.clusters))
    return _with_effects(found, model, noise, rows.threads)


def single_rows(rows: Rows, model: FittedModel, noise: float, frequency: bool) -> ClusterRows:
    """Make each observation a cluster. The model must know the leverage of any effects."""
    return _with_effects(gather_observations(rows, model, frequency), model, noise, rows.threads)


def _with_effects(found: CellRows, model: FittedModel, noise: float, threads: int) -> ClusterRows:
    effects = None
    if (leverage := model.record.effect_leverage) is not None:
        effects = CrossingEffects(leverage, found.cells, found.clusters, threads)
    return ClusterRows(found.basis, found.residuals, found.clusters, noise, threads, None, effects)


def _renumbered(clustering: Clustering, codes: Codes) -> Codes:
    """The codes among the clusters that carry information."""
    informative = clustering.sizes > 0
    return codes if informative.all() else (np.cumsum(informative, dtype=np.int32) - 1)[codes]
