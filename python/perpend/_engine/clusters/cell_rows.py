"""Rows of the basis together with their absorbed effects, for effects that cross the clusters."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from perpend import _core
from perpend._base.arrays import Codes, Flags, Floats, Positions
from perpend._data.effect_levels import EffectColumn
from perpend._engine.cell_scan import join_lazily
from perpend._engine.cells import Cells
from perpend._engine.clusters.passes import fold_clusters
from perpend._engine.clusters.scores import Clustering
from perpend._engine.fingerprints import check_unchanged, combined_fingerprint
from perpend._engine.label_coding import code_integers, code_labels, joint_keys
from perpend._engine.model import FittedModel
from perpend._engine.rows import MemoryRows, Rows


class CellRows(NamedTuple):
    """Rows that have the same products within each cluster as the fitted ones.

    `basis` and `residuals` are multiplied by the root weights. A row whose cell has weight 0 holds
    variation within cells, and has no effects.
    """

    basis: Floats
    #: In multiples of `FittedModel.response_unit`.
    residuals: Floats
    clusters: Codes
    cells: Cells

    @classmethod
    def of(
        cls, rows: MemoryRows, model: FittedModel, positions: Positions | None, clusters: Codes
    ) -> "CellRows":
        """The rows at some positions, or all the used ones, which lie in these clusters."""
        basis = rows.evaluate(model, "whitened", positions)
        residuals = rows.evaluate(model, "residuals", positions)[:, 0] / model.response_unit
        cells = rows.cells()
        if (used := cells.used if positions is None else positions) is not None:
            cells = cells.at(used)
        if cells.weights is not None:
            weights = np.asarray(cells.weights, np.float64)
            cells = cells._replace(weights=weights)
            roots = np.sqrt(weights)
            # A row of weight 0 may have levels that no fitted row has, and so be NaN.
            basis[roots == 0], residuals[roots == 0] = 0, 0
            basis *= roots[:, None]
            residuals *= roots
        return cls(basis, residuals, clusters, cells)

    def within(self, chosen: Flags, directions: Floats, threads: int) -> Floats:
        """What the effects leave of ``basis @ directions`` in a fit of the chosen clusters."""
        rows = np.flatnonzero(chosen[self.clusters])
        values = np.asfortranarray((self.basis @ directions)[rows])
        if not self.cells.sets:
            return values
        cells = self.cells.at(rows)
        cells = cells._replace(sets=tuple(map(_with_few_levels, cells.sets)))
        if (weights := cells.weights) is None:
            return values - cells.project(values, threads)
        if (used := np.flatnonzero(weights)).size:
            roots = np.sqrt(weights[used])[:, None]
            values[used] -= roots * cells._replace(used=used).project(values[used] / roots, threads)
        return values

    def sample(self, step: int) -> "CellRows":
        """The rows of one level in `step`, a power of two, of the set with the most levels."""
        finest = max(self.cells.sets, key=lambda each: each.num_levels)
        rows = np.flatnonzero(finest.codes & (step - 1) == 0)
        cells = self.cells.at(rows)
        return CellRows(self.basis[rows], self.residuals[rows], self.clusters[rows], cells)

    def reduced(self, num_clusters: int) -> "CellRows":
        """One row for each cell of each cluster, and a few for the variation within those cells."""
        length, sets, weights, _ = self.cells
        weights = np.ones(length) if weights is None else np.asarray(weights, np.float64)
        if not length:
            return self._replace(cells=self.cells._replace(weights=weights))
        columns = [(self.clusters, num_clusters), *((s.codes, s.num_levels) for s in sets)]
        slopes = (code_labels(values, "a slope") for each in sets for values in each.slopes)
        columns += [(codes, len(levels)) for codes, levels, *_ in slopes]
        _, first, cell = np.unique(joint_keys(columns), return_index=True, return_inverse=True)
        totals, roots = np.bincount(cell, weights), np.sqrt(weights)
        shares = np.divide(roots, np.sqrt(totals)[cell], out=np.zeros(length), where=roots > 0)
        values = np.column_stack([self.basis, self.residuals])
        means = np.column_stack([np.bincount(cell, shares * column) for column in values.T])
        varied = np.flatnonzero(shares < 1)
        deviations = values[varied] - shares[varied, None] * means[cell[varied]]
        stacks = _core.merge(
            _core.ClusterStackPass(num_clusters=num_clusters),
            _core.ClusterStacks(rows=deviations, clusters=self.clusters[varied]),
            _core.ClusterStacks(rows=deviations[:0]),
        )
        kept = np.flatnonzero(totals)
        values = np.vstack([means[kept], stacks.rows])
        # The rows of variation within cells have weight 0, so any labels do: they get row 0's.
        sources = np.pad(first[kept], (0, len(stacks.rows)))
        weights = np.pad(totals[kept], (0, len(stacks.rows)))
        cells = Cells(len(sources), tuple(each.take(sources) for each in sets), weights, None)
        clusters = np.concatenate([self.clusters[first[kept]], stacks.clusters])
        return CellRows(np.asfortranarray(values[:, :-1]), values[:, -1], clusters, cells)


def _with_few_levels(effects: EffectColumn) -> EffectColumn:
    """Renumber the levels if they outnumber the rows, since a fit has work for each."""
    if effects.num_levels <= len(effects.codes):
        return effects
    codes, levels = code_integers(effects.codes)
    return EffectColumn(codes, len(levels), effects.slopes)


def gather_cells(rows: Rows, model: FittedModel, clustering: Clustering, chosen: Flags) -> CellRows:
    """The rows of the chosen clusters. Chunks are reduced, so that memory follows the cells."""
    in_chunks, count = clustering.codes is None, len(chosen)
    step, merge = partial(_gather, model, chosen, in_chunks), partial(_merge, count)
    parts = fold_clusters(rows, model, clustering, step, merge)
    return _joined(count, parts) if parts[1:] else parts[0]


def gather_observations(rows: Rows, model: FittedModel, frequency: bool) -> CellRows:
    """Every observation, as a cluster of its own. They take as much memory as the design."""
    found = rows.gather(partial(_observations, model, frequency), (), "the bootstrap")
    parts, fingerprints = zip(*found, strict=True)
    check_unchanged(combined_fingerprint(fingerprints), model.fingerprint)
    whole = _stacked(parts) if parts[1:] else parts[0]
    return whole._replace(clusters=np.arange(len(whole.basis), dtype=np.int32))


def _observations(
    model: FittedModel, frequency: bool, rows: MemoryRows, _groups: object
) -> tuple[CellRows, int]:
    positions, fingerprint = rows.positions(), rows.fingerprint()
    if (weights := rows.weights()) is not None and frequency:
        positions = np.repeat(positions, weights.astype(np.int64))
        rows = rows.replace(weights=np.broadcast_to(1.0, rows.observations.n_rows))
    elif weights is not None:
        positions = positions[weights > 0]
    return CellRows.of(rows, model, positions, np.zeros(len(positions), np.int32)), fingerprint


def _gather(
    model: FittedModel, chosen: Flags, reduce: bool, rows: MemoryRows, codes: Codes
) -> tuple[CellRows, ...]:
    clusters, positions = rows.take(codes), None
    if not chosen.all():
        kept = np.flatnonzero(chosen[clusters])
        used = rows.observations.used
        clusters, positions = clusters[kept], kept if used is None else used[kept]
    found = CellRows.of(rows, model, positions, clusters)
    return (found.reduced(len(chosen)) if reduce else found,)


def _merge(
    count: int, earlier: tuple[CellRows, ...], later: tuple[CellRows, ...]
) -> tuple[CellRows, ...]:
    return join_lazily(earlier + later, lambda part: part.cells.length, partial(_joined, count))


def _joined(num_clusters: int, parts: Sequence[CellRows]) -> CellRows:
    return _stacked(parts).reduced(num_clusters)


def _stacked(parts: Sequence[CellRows]) -> CellRows:
    basis, residuals, clusters, cells = zip(*parts, strict=True)
    sets = tuple(
        EffectColumn(
            np.concatenate([each.codes for each in pieces]),
            pieces[0].num_levels,
            tuple(map(np.concatenate, zip(*(each.slopes for each in pieces), strict=True))),
        )
        for pieces in zip(*(each.sets for each in cells), strict=True)
    )
    weights = None if cells[0].weights is None else np.concatenate([c.weights for c in cells])
    joined = Cells(sum(each.length for each in cells), sets, weights, None)
    return CellRows(np.vstack(basis), np.concatenate(residuals), np.concatenate(clusters), joined)
