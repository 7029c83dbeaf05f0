"""What the labels of absorbed effects decide: their rank, their components and what they link.

A level has a *node* for its constant and one for each slope. A vector by node holds effects, with
each slope taken about its level's centre.
"""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from perpend import _core
from perpend._base.arrays import Codes, Flags, Floats, Positions
from perpend._base.frozen import lazy
from perpend._engine.cells import Cells

_Entry = TypeVar("_Entry", bound=np.generic)

#: A row is linked if its products with the null vectors cancel to this share of their terms.
_LINK_TOLERANCE = 2.0**-26
#: Two errors of this size stay within that tolerance.
_SAME = _LINK_TOLERANCE / 4
#: The relative error of a level's centre.
_CENTRE_ERROR = 2.0**-50
#: The arrays of so many cells stay in the cache.
_CELLS_AT_ONCE = 1 << 14


class AbsorbedEffects:
    """The sets of absorbed effects of a solution."""

    def __init__(self, record: _core.SolveResult) -> None:
        assert record.model.effects is not None
        self._structure = structure = record.model.effects.structure
        self._norms = record.absorbed
        self.rank: int = structure.rank

    @property
    def rank_is_exact(self) -> bool:
        """Whether `rank` is proved. Otherwise it is an upper bound."""
        return self._structure.rank_is_exact

    @property
    def total_norm(self) -> float:
        """The weighted norm of the first response about its mean."""
        assert self._norms is not None
        return float(self._norms.total_norm[0])

    @property
    def explained_norm(self) -> float:
        """The part of `total_norm` that the effects alone explain."""
        return float(self.explained_norms[0])

    @property
    def explained_norms(self) -> Floats:
        """The `explained_norm` of every response."""
        assert self._norms is not None
        total, within = self._norms.total_norm, self._norms.within_norm
        norms: Floats = np.sqrt(np.maximum(total - within, 0)) * np.sqrt(total + within)
        return norms

    @property
    def levels(self) -> Positions:
        """For each set, the number of levels that have rows of positive weight."""
        return np.array(self._structure.levels, np.int64)

    @property
    def redundant(self) -> Positions:
        """For each set, the number of its nodes that add nothing to the rank."""
        return np.array(self._structure.redundant, np.int64)

    @property
    def singletons(self) -> Positions:
        """For each set, the number of singleton rows found in it. No row counts twice."""
        return np.array(self._structure.singletons, np.int64)

    def by_level(self, by_node: NDArray[_Entry], position: int) -> NDArray[_Entry]:
        """One set's part of a vector by node, with a row for each code."""
        structure = self._structure
        start, stop = structure.offsets[position : position + 2]
        return by_node[start:stop].reshape(-1, structure.widths[position], *by_node.shape[1:])

    def components(self, position: int) -> Codes:
        """The connected component of each code of a set, or -1 for a level without rows."""
        return self.by_level(self._structure.component, position)[:, 0]

    def centres(self, position: int) -> Floats:
        """The centre of each slope, with a row for each code of a set."""
        return self.by_level(self._structure.centres, position)[:, 1:]

    def at(self, cells: Cells, by_node: Floats) -> Floats:
        """The sum of the effects at each used cell."""
        return sum((terms for terms, _ in self._terms(cells, by_node)), np.zeros(1))

    def unseen(self, cells: Cells, position: int) -> Flags:
        """Which used cells have a level of one set that had no row of positive weight."""
        if self._structure.levels[position] == cells.sets[position].num_levels:
            return np.zeros(cells.n_used, bool)
        return (self.components(position) < 0).take(cells.take(cells.sets[position].codes))

    def in_singleton_levels(self, cells: Cells) -> Flags:
        """Which used cells have a level that holds singleton rows alone."""
        flags = np.zeros(cells.n_used, bool)
        for position, each in enumerate(cells.sets):
            by_code = self.by_level(np.asarray(self._structure.is_singleton), position)[:, 0]
            flags |= by_code[cells.take(each.codes)] > 0
        return flags

    def linked(self, cells: Cells) -> Flags:
        """Which used cells have a sum of effects that the fitted rows determine."""
        linked = np.full(cells.n_used, bool(self._usual_levels))
        for usual, each in zip(self._usual_levels, cells.sets, strict=False):
            if not usual.all():
                linked &= usual.take(cells.take(each.codes))
        doubtful = np.flatnonzero(~linked)
        for start in range(0, len(doubtful), _CELLS_AT_ONCE):
            some = doubtful[start : start + _CELLS_AT_ONCE]
            used = some if cells.used is None else cells.used[some]
            linked[some] = self._linked(cells._replace(used=used))
        return linked

    def determines(self, by_node: Floats, slope_sizes: Floats) -> bool:
        """Whether the rows determine a weighted sum of the effects.

        `slope_sizes` are the sizes of the numbers whose differences gave the slopes' weights.
        """
        if not self._null_vectors.size:
            return True
        allowed = _LINK_TOLERANCE * np.abs(by_node) + _CENTRE_ERROR * slope_sizes
        vectors = self._null_vectors
        return bool((np.abs(by_node @ vectors) <= allowed @ np.abs(vectors)).all())

    @lazy
    def _null_vectors(self) -> Floats:
        return np.asfortranarray(self._structure.null_vectors)

    @lazy
    def _usual_levels(self) -> list[Flags]:
        """For each set, levels of which every combination is linked. The list may be empty.

        They share their entries in the null vectors, as most do if one component is large.
        """
        if max(self._structure.widths) > 1 or not self.levels.all():
            return []
        vectors, flags, terms = self._null_vectors, [], []
        for position in range(len(self.levels)):
            usual = self.components(position) >= 0
            if vectors.size:
                entries = self.by_level(vectors, position)[:, 0]
                terms.append(np.median(entries[usual], axis=0))
                usual &= (np.abs(entries - terms[-1]) <= _SAME * np.abs(terms[-1])).all(axis=1)
            flags.append(usual)
        cancels = np.abs(np.sum(terms, axis=0)) <= _SAME * np.abs(terms).sum(axis=0)
        return flags if cancels.all() else []

    def _linked(self, cells: Cells) -> Flags:
        linked: Flags = ~np.any([self.unseen(cells, k) for k in range(len(cells.sets))], axis=0)
        for vector in self._null_vectors.T:
            product = allowed = np.zeros(1)
            for terms, error in self._terms(cells, vector):
                product = product + terms
                allowed = allowed + (_LINK_TOLERANCE * np.abs(terms) + error)
            linked &= np.abs(product) <= allowed
        return linked

    def _terms(self, cells: Cells, by_node: Floats) -> Iterator[tuple[Floats, Floats | float]]:
        """Each node's term at the used cells, and how far the rounding of its centre moves it."""
        for position, (codes, _, slopes) in enumerate(cells.sets):
            used = cells.take(codes)
            values = self.by_level(by_node, position).take(used, axis=0)
            yield values[:, 0], 0.0
            for k, slope in enumerate(slopes):
                centres, effects = self.centres(position)[used, k], values[:, k + 1]
                error = _CENTRE_ERROR * np.abs(effects * centres)
                yield effects * (cells.take(slope) - centres), error
