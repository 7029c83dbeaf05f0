"""The change of columns that puts every category in sum-to-zero coding."""

import itertools
from collections.abc import Hashable
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._formula.coding import FactorCoding
from perpend._formula.layout import Codings, Layout, Part, width
from perpend._formula.parse import Factor


def sum_coding(layout: Layout, codings: Codings, intercept: bool) -> Floats | None:
    """Solve X_sum = X A, by writing both designs in one basis that needs no rows.

    For each category the basis has a constant and the sum-to-zero columns, and for an
    interaction their products.
    """
    if all(codings[f].levels is None for own in layout.parts for part in own for f, _ in part):
        return None
    parts: list[Part] = [()] * intercept + [part for own in layout.parts for part in own]
    recoded = dict(codings)
    for factor, reduced in itertools.chain(*parts):
        levels = codings[factor].levels
        if reduced and levels is not None:
            if len(codings[factor].reduced) != len(levels) - 1:
                raise _no_sum_coding()
            coding = np.vstack([np.eye(len(levels) - 1), -np.ones(len(levels) - 1)])
            recoded[factor] = codings[factor]._replace(coding=coding)
    starts: dict[Hashable, slice] = {}
    pieces = [_coordinates(parts, version, starts) for version in (codings, recoded)]
    size = max(rows.stop for rows in starts.values())
    own, wanted = np.zeros((2, size, len(layout.names)))
    for matrix, entries in zip((own, wanted), pieces, strict=True):
        for rows, columns, block in entries:
            matrix[rows, columns] = block
    if size == len(layout.names) and not any(shape.custom for shape in codings.values()):
        return np.linalg.solve(own, wanted).astype(np.float64, copy=False)
    norms = np.maximum(np.linalg.norm(own, axis=0), np.finfo(float).tiny)
    change: Floats = np.linalg.lstsq(own / norms, wanted)[0] / norms[:, None]
    if not np.allclose(own @ change, wanted, rtol=0, atol=1e-9):
        raise _no_sum_coding()
    return change


def _coordinates(
    parts: list[Part], codings: Codings, starts: dict[Hashable, slice]
) -> list[tuple[slice, slice, Floats]]:
    """The blocks of the matrix that gives the design from the basis, whose rows `starts` allots."""
    entries, first, size = [], 0, max((rows.stop for rows in starts.values()), default=0)
    for part in parts:
        columns = slice(first, first := first + width(part, codings))
        for chosen in itertools.product(*(_split(f, codings[f], rank) for f, rank in part)):
            # The basis orders its factors by name, since a:b and b:a share it.
            order = sorted(range(len(part)), key=lambda i: part[i][0])
            operands: list[Any] = [
                x for i, (_, table) in enumerate(chosen) for x in (table, [i, len(part) + i])
            ]
            axes = [*order, *reversed(range(len(part), 2 * len(part)))]
            block = np.einsum(*operands, axes) if part else np.ones(1)
            height = int(np.prod([len(table) for _, table in chosen]))
            key = frozenset(factor for factor, _ in chosen if factor is not None)
            if key not in starts:
                starts[key] = slice(size, size := size + height)
            entries.append((starts[key], columns, block.reshape(height, width(part, codings))))
    return entries


def _split(
    factor: Factor, shape: FactorCoding, reduced: bool
) -> list[tuple[Factor | None, Floats]]:
    """A factor's columns as a constant, keyed by None, plus sum-to-zero columns."""
    table = shape.table(reduced)
    if not shape.spans_intercept:
        return [(factor, table)]
    mean = table.mean(axis=0, keepdims=True)
    return [(None, mean), (factor, (table - mean)[:-1])]


def _no_sum_coding() -> InputError:
    return InputError(
        "a custom coding in this formula spans other columns than sum-to-zero coding does, so "
        "type III tests are not defined: use type=2, or a coding such as contr.sum"
    )
