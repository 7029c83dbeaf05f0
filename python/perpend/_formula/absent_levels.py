"""Which coefficients of a common design lose their meaning in a fit that lacks some levels.

A term spans the indicator of each of its cells, which are the combinations of its levels. In a fit
without a row in some cell that indicator is zero, so no coefficient that takes part in it can be
estimated. For a baseline, these are the intercept and all the dummies.
"""

import math
from collections.abc import Callable
from typing import TypeAlias, cast

import numpy as np

from perpend._base.arrays import Flags, Floats, Positions
from perpend._data.observations import Observations
from perpend._formula.coding import FactorCoding
from perpend._formula.encoding import FormulaEncoding
from perpend._formula.layout import Codings, Subterm, subterm_columns
from perpend._formula.parse import Factor

#: Takes the cell of each input row and the number of cells, and says which cells each fit has.
Presence: TypeAlias = Callable[[Positions, int], Flags]


def inestimable_columns(observations: Observations, count: int, presence: Presence) -> Flags:
    """For each of `count` fits, the columns that it cannot estimate for lack of a cell."""
    lost = np.zeros((count, len(observations.encoding.names)), bool)
    if (raw_columns := observations.origin.raw_columns) is None:
        return lost
    encoding = cast(FormulaEncoding, observations.encoding)
    codings, categories = encoding.codings, raw_columns.levels.keys() - raw_columns.learners
    columns_of = subterm_columns(encoding.layout, codings, encoding.intercept)
    for term in encoding.resolved.parsed.terms:
        if not (crossed := [factor for factor in term if factor in categories]):
            continue
        shape = [codings[factor].n_levels for factor in crossed]
        # Only unused rows have negative codes.
        codes = tuple(np.asarray(raw_columns.factors[factor], np.int64) for factor in crossed)
        cells = np.ravel_multi_index(codes, shape, mode="clip")
        absent = ~presence(cells, math.prod(shape)).reshape(count, *shape)
        for subterm, columns in columns_of.items():
            if columns and _takes_part(subterm, term, codings):
                own = slice(columns.start, columns.stop)
                lost[:, own] |= _columns_of_cells(absent, crossed, subterm, codings)
    return lost


def _takes_part(subterm: Subterm, term: tuple[Factor, ...], codings: Codings) -> bool:
    """Whether the columns of a subterm are among those that add up to a term's indicators."""
    others = set(term).symmetric_difference(factor for factor, _ in subterm)
    return all(codings[f].spans_intercept and (f, True) not in subterm for f in others)


def _columns_of_cells(
    cells: Flags, crossed: list[Factor], subterm: Subterm, codings: Codings
) -> Flags:
    """For each fit, the subterm's columns that take part in the indicator of any of its cells."""
    ranks, found = dict(subterm), cells
    for factor in crossed:
        found = np.tensordot(found, _parts(codings[factor], ranks.get(factor)), (1, 0)) > 0
    # The first factor of a subterm varies fastest.
    order = [factor for factor, _ in reversed(subterm)]
    axes = {factor: axis for axis, factor in enumerate(crossed, 1)}
    moved = [axes[factor] for factor in order if factor in axes]
    found = np.moveaxis(found, moved, range(1, len(moved) + 1))
    sizes = [len(codings[factor].suffixes(ranks[factor])) for factor in order]
    own = [size if factor in axes else 1 for factor, size in zip(order, sizes, strict=True)]
    spread = np.broadcast_to(found.reshape(len(cells), *own), (len(cells), *sizes))
    return spread.reshape(len(cells), -1)


def _parts(coding: FactorCoding, reduced: bool | None) -> Floats:
    """For each level, 1 in the columns that make up its indicator.

    `reduced` is None for a subterm without this factor, which then acts as one constant column.
    """
    count = coding.n_levels
    if reduced is False and not coding.custom:
        return np.eye(count)
    size = 1 if reduced is None else len(coding.suffixes(reduced))
    if coding.baseline is None:
        # Other contrasts, such as sums, are measured from all the levels.
        return np.ones((count, size))
    parts = coding.table(True).copy() if reduced else np.zeros((count, 1))
    parts[coding.baseline] = 1
    return parts
