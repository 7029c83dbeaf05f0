"""The part of the hat matrix that absorbed effects give to pairs of clusters.

The notation is that of ``cpp/include/perpend/effect_leverage.h``.
"""

from typing import Any

import numpy as np

from perpend import _core
from perpend._base.arrays import Codes, Floats
from perpend._base.frozen import lazy
from perpend._engine.cells import Cells
from perpend._engine.clusters.nesting import is_nested


def sparse_pieces(column: Floats, clusters: Codes, count: int) -> Any:
    """A sparse array with a row for each cluster, which holds that cluster's part of a column."""
    from scipy import sparse

    starts = np.arange(len(column) + 1)
    return sparse.csc_array((column, clusters, starts), (count, len(column))).tocsr()


class CrossingEffects:
    """The absorbed effects at some rows, which lie in clusters."""

    def __init__(
        self, leverage: _core.EffectLeverage, cells: Cells, clusters: Codes, threads: int
    ) -> None:
        self.leverage = leverage
        self.rows = _core.effect_rows(leverage, cells.view(), threads)
        self._cells = cells
        self._clusters = clusters
        self._num_eliminated = len(leverage.starts) - 1

    @property
    def dimension(self) -> int:
        """The number of nodes that `beside` adds."""
        return self._num_eliminated + len(self.leverage.inverse) - self._first_node

    def beside(self, dense: Floats, column: Floats) -> Any:
        """A sparse array with a row for each cluster: `dense`, and then a column's sums by node."""
        from scipy import sparse

        pieces = sparse_pieces(column, self._clusters, len(dense))
        return sparse.hstack([sparse.csr_array(dense), pieces @ self._design], "csr")

    def solve(self, sums: Floats) -> Floats:
        """The effects whose rows have these sums by node."""
        factor = self._factor
        if self._first_node:
            return factor.T @ (factor @ sums)
        eliminated, rest = np.split(sums, [self._num_eliminated])
        rest = factor.T @ (factor @ (rest - self._coupling.T @ eliminated))
        return np.concatenate([eliminated - self._coupling @ rest, rest])

    @lazy
    def _first_node(self) -> int:
        """The first node that is kept. If the largest set is nested, its sums are 0 and omitted."""
        _, sets, weights, _ = self._cells
        codes, count, _ = sets[self.leverage.largest]
        rows = slice(None) if weights is None else weights > 0
        return self._num_eliminated if is_nested(codes[rows], count, self._clusters[rows]) else 0

    @lazy
    def _design(self) -> Any:
        from scipy import sparse

        nodes, values = self.rows.nodes.T, self.rows.values.T
        starts = np.arange(len(nodes) + 1) * nodes.shape[1]
        shape = len(nodes), self._first_node + self.dimension
        design = sparse.csr_array((values.flatten(), nodes.flatten(), starts), shape)
        return design[:, self._first_node :] if self._first_node else design

    @lazy
    def _coupling(self) -> Any:
        from scipy import sparse

        own = self.leverage
        shape = self._num_eliminated, len(own.inverse)
        return sparse.csr_array((own.coupling, own.columns, own.starts), shape, copy=True)

    @lazy
    def _factor(self) -> Floats:
        return np.tril(self.leverage.inverse)
