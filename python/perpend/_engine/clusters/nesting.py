"""Finds the sets of effects that are nested in clusters, and their joint rank.

A set is *nested* in a way of clustering if each of its levels lies in one cluster. It may be
absorbed, or be a term made of categories alone. Only rows that carry information count: those of
positive weight that are no singletons of the absorbed effects.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Codes, Flags, Floats
from perpend._data.column_groups import Coded, group_width
from perpend._data.effect_levels import EffectColumn
from perpend._data.labels import Grouping
from perpend._data.observations import Encoding, Observations
from perpend._data.terms import Term
from perpend._engine import linalg
from perpend._engine.cells import Cells
from perpend._engine.label_coding import code_integers
from perpend._engine.model import FittedModel

#: Rows are checked in blocks that double up to the second size, so a set that crosses costs little.
_FIRST_BLOCK, _LARGEST_BLOCK = 1 << 11, 1 << 15


class _NestedSet(NamedTuple):
    codes: Codes
    num_levels: int
    #: The ways of clustering in which it is nested.
    ways: tuple[int, ...]

    def lies_in(self, clusters: Codes) -> bool:
        return is_nested(self.codes, self.num_levels, clusters)


class Nesting(NamedTuple):
    """The sets that are nested in some rows, with their codes in each row or each distinct cell."""

    #: The key is an absorbed set's position, or a term.
    sets: dict[int | Term, _NestedSet]
    #: The cluster codes of each way.
    clusters: Sequence[Codes]

    @classmethod
    def of(
        cls, observations: Observations, model: FittedModel, groups: Sequence[Grouping]
    ) -> "Nesting":
        """Check every set against the clusters of one or two ways."""
        candidates = dict(_sets_of(observations))
        if not candidates:
            return cls({}, ())
        rows = _informative_rows(observations, model)
        clusters = [each.codes[rows] for each in groups]
        ways = tuple(range(len(clusters)))
        sets = {
            key: _NestedSet(codes[rows], count, ways) for key, (codes, count) in candidates.items()
        }
        return cls(sets, clusters)._checked()

    def distinct(self) -> "Nesting":
        """The same sets, with each combination of their levels once."""
        if not self.sets:
            return Nesting({}, ())
        (cells, count, _), *others = self.sets.values()
        for codes, num_levels, _ in others if len(cells) else ():
            cells, found = code_integers(cells.astype(np.int64) * num_levels + codes)
            count = len(found)
        row_of_cell = np.full(count, -1)
        row_of_cell[cells] = np.arange(len(cells))
        rows = row_of_cell[row_of_cell >= 0]
        sets = {key: each._replace(codes=each.codes[rows]) for key, each in self.sets.items()}
        return Nesting(sets, [codes[rows] for codes in self.clusters])

    def merge(self, other: "Nesting", new_codes: Sequence[Sequence[Codes]]) -> "Nesting":
        """The sets nested in both. For each way, `new_codes` renumbers each side's clusters."""
        sets = {}
        for key, (codes, count, ways) in self.sets.items():
            if (later := other.sets.get(key)) is not None:
                common = tuple(way for way in ways if way in later.ways)
                sets[key] = _NestedSet(np.concatenate([codes, later.codes]), count, common)
        if not sets:
            return Nesting({}, ())
        sides = zip(new_codes, self.clusters, other.clusters, strict=True)
        clusters = [np.concatenate([new[0][own], new[1][later]]) for new, own, later in sides]
        return Nesting(sets, clusters)._checked().distinct()

    def crosses(self, encoding: Encoding) -> bool:
        """Whether some absorbed set is not nested in the first way."""
        sets = map(self.sets.get, range(len(encoding.absorbed)))
        return any(each is None or 0 not in each.ways for each in sets)

    def rank(self, encoding: Encoding, model: FittedModel, threads: int) -> int:
        """The joint rank of the sets' constants, less what constraints take from it."""
        if not self.sets or not len(self.clusters[0]):
            return 0
        if (effects := model.record.effects) is not None and self._are_the_absorbed(encoding):
            # Each singleton row adds 1 to the rank.
            return effects.structure.rank - int(sum(effects.structure.singletons))
        rank = _joint_rank(list(self.sets.values()), threads)
        terms = [key for key in self.sets if isinstance(key, Term)]
        if terms and model.restrictions is not None:
            rank -= _restricted_rank(model.restrictions, encoding, terms)
        return rank

    def _are_the_absorbed(self, encoding: Encoding) -> bool:
        """Whether the constants of the nested sets are all of the absorbed effects, and no more."""
        absorbed = encoding.absorbed
        return list(self.sets) == list(range(len(absorbed))) and not any(s.slopes for s in absorbed)

    def _checked(self) -> "Nesting":
        """Leave out the ways that a set crosses, and the sets that cross all."""
        sets = {}
        for key, each in self.sets.items():
            if ways := tuple(way for way in each.ways if each.lies_in(self.clusters[way])):
                sets[key] = each._replace(ways=ways)
        return self._replace(sets=sets)


def _sets_of(observations: Observations) -> Iterator[tuple[int | Term, tuple[Codes, int]]]:
    """Each set's key, codes and number of levels."""
    for position, each in enumerate(observations.effects):
        yield position, (each.codes, each.num_levels)
    encoding = observations.encoding
    # A term's last group of columns crosses all of its categories.
    ending_at = {term.columns.stop: term for term in encoding.effect_terms if term.columns}
    stop = int(encoding.intercept)
    for group in observations.column_groups if ending_at else ():
        stop += group_width(group)
        if isinstance(group, Coded) and stop in ending_at:
            yield ending_at[stop], (group.codes, len(group.table))


def _informative_rows(observations: Observations, model: FittedModel) -> Flags | slice:
    """The rows that carry information. Flags select long runs of rows faster than positions do."""
    kept: list[Flags] = []
    if observations.used is not None:
        kept.append(np.zeros(observations.n_rows, bool))
        kept[0][observations.used] = True
    if observations.weights is not None:
        kept.append(observations.weights != 0)
    if (effects := model.record.effects) is not None and any(effects.structure.singletons):
        structure = effects.structure
        for k, (codes, _, _) in enumerate(observations.effects):
            nodes = slice(structure.offsets[k], structure.offsets[k + 1], structure.widths[k])
            if (by_level := np.asarray(structure.is_singleton)[nodes] > 0).any():
                # A row that is not used may have no level.
                kept.append(~by_level.take(codes, mode="clip"))
    kept = [flags for flags in kept if not flags.all()]
    return reduce(operator.and_, kept) if kept else slice(None)


def is_nested(codes: Codes, num_levels: int, clusters: Codes) -> bool:
    """Whether all the rows of each level have one cluster. No code may be negative."""
    first = slice(_FIRST_BLOCK)
    # The clusters are often the set itself.
    if (codes[first] == clusters[first]).all() and (codes == clusters).all():
        return True
    cluster_of = np.full(num_levels, -1, clusters.dtype)
    start, size = 0, _FIRST_BLOCK
    while start < len(codes):
        block, expected = codes[start : start + size], clusters[start : start + size]
        # In sorted rows, most repeat the one before them.
        changes = (block[1:] != block[:-1]) | (expected[1:] != expected[:-1])
        if 2 * np.count_nonzero(changes) < len(block):
            heads = np.flatnonzero(np.append(True, changes))
            block, expected = block.take(heads), expected.take(heads)
        known = cluster_of.take(block)
        if len(new := np.flatnonzero(known != expected)):
            if known.take(new).max() >= 0:
                return False
            block, expected = block.take(new), expected.take(new)
            cluster_of[block] = expected
            if (cluster_of.take(block) != expected).any():
                return False
        start, size = start + size, min(2 * size, _LARGEST_BLOCK)
    return True


def _joint_rank(sets: list[_NestedSet], threads: int) -> int:
    """The rank of the dummies of some sets. A set in which another is nested adds nothing."""
    finest: list[_NestedSet] = []
    for each in sets:
        if not any(other.lies_in(each.codes) for other in finest):
            finest = [*(other for other in finest if not each.lies_in(other.codes)), each]
    if len(finest) == 1:
        occurs = np.zeros(finest[0].num_levels, bool)
        occurs[finest[0].codes] = True
        return int(np.count_nonzero(occurs))
    columns = tuple(EffectColumn(each.codes, each.num_levels, ()) for each in finest)
    return Cells(len(finest[0].codes), columns, None, None).rank(threads)


def _restricted_rank(restrictions: Floats, encoding: Encoding, terms: list[Term]) -> int:
    """The number of independent restrictions on the columns that span some terms' levels."""
    spans = np.zeros(len(encoding.names), bool)
    spans[0] = encoding.intercept
    for part in encoding.terms:
        spans[part.columns] = any(part.factors <= term.factors for term in terms)
    sizes = np.abs(restrictions)
    exact = np.where(sizes > linalg.CANCELLED * sizes.max(axis=1, keepdims=True), restrictions, 0)
    return len(linalg.independent_columns(exact[:, spans].T).kept)
