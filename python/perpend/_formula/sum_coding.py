"""The change of columns that puts every category in sum-to-zero coding."""

import itertools
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._data.terms import Recoding
from perpend._formula.coding import FactorCoding
from perpend._formula.layout import Codings, Layout, Subterm, subterm_columns, width
from perpend._formula.parse import Factor


def sum_coding(layout: Layout, codings: Codings, intercept: bool) -> list[Recoding]:
    """The blocks of A in X_sum = X A that differ from the identity.

    Columns mix only with those that have the same numeric factors.
    """
    blocks = defaultdict[frozenset[Factor], list[tuple[Subterm, range]]](list)
    for subterm, span in subterm_columns(layout, codings, intercept).items():
        key = frozenset(factor for factor, _ in subterm if not codings[factor].spans_intercept)
        blocks[key].append((subterm, span))
    found = []
    for members in blocks.values():
        subterms, columns = [own for own, _ in members], [j for _, own in members for j in own]
        own_codings = {factor: codings[factor] for factor, _ in itertools.chain(*subterms)}
        if columns and any(coding.levels is not None for coding in own_codings.values()):
            found.append(Recoding(columns, _block(subterms, own_codings, len(columns))))
    return found


def _block(subterms: list[Subterm], codings: Codings, n_columns: int) -> Floats:
    """Solve for one block, by writing both designs in one basis that needs no rows.

    For each category the basis has a constant and the sum-to-zero columns, and for an
    interaction their products.
    """
    recoded = dict(codings)
    for factor, reduced in itertools.chain(*subterms):
        levels = codings[factor].levels
        if reduced and levels is not None:
            if len(codings[factor].reduced) != len(levels) - 1:
                raise _no_sum_coding()
            matrix = np.vstack([np.eye(len(levels) - 1), -np.ones(len(levels) - 1)])
            recoded[factor] = codings[factor]._replace(matrix=matrix)
    basis_rows: dict[Hashable, slice] = {}
    pieces = [_coordinates(subterms, version, basis_rows) for version in (codings, recoded)]
    size = max(rows.stop for rows in basis_rows.values())
    fitted, wanted = np.zeros((2, size, n_columns))
    for matrix, entries in zip((fitted, wanted), pieces, strict=True):
        for rows, columns, submatrix in entries:
            matrix[rows, columns] = submatrix
    if size == n_columns and not any(coding.custom for coding in codings.values()):
        return np.linalg.solve(fitted, wanted).astype(np.float64, copy=False)
    norms = np.maximum(np.linalg.norm(fitted, axis=0), np.finfo(float).tiny)
    change: Floats = np.linalg.lstsq(fitted / norms, wanted)[0] / norms[:, None]
    if not np.allclose(fitted @ change, wanted, rtol=0, atol=1e-9):
        raise _no_sum_coding()
    return change


def _coordinates(
    subterms: list[Subterm], codings: Codings, basis_rows: dict[Hashable, slice]
) -> list[tuple[slice, slice, Floats]]:
    """The design's coordinates in the basis, as (rows, columns, submatrix).

    `basis_rows` gives the rows of each set of factors, and gains the sets that it lacks.
    """
    entries, first, size = [], 0, max((rows.stop for rows in basis_rows.values()), default=0)
    for subterm in subterms:
        columns = slice(first, first := first + width(subterm, codings))
        for chosen in itertools.product(
            *(_split(f, codings[f], reduced) for f, reduced in subterm)
        ):
            # The basis orders its factors by name, since a:b and b:a share it.
            order = sorted(range(len(subterm)), key=lambda i: subterm[i][0])
            operands: list[Any] = [
                x for i, (_, table) in enumerate(chosen) for x in (table, [i, len(subterm) + i])
            ]
            axes = [*order, *reversed(range(len(subterm), 2 * len(subterm)))]
            submatrix = np.einsum(*operands, axes) if subterm else np.ones(1)
            height = int(np.prod([len(table) for _, table in chosen]))
            key = frozenset(factor for factor, _ in chosen if factor is not None)
            if key not in basis_rows:
                basis_rows[key] = slice(size, size := size + height)
            entries.append(
                (basis_rows[key], columns, submatrix.reshape(height, width(subterm, codings)))
            )
    return entries


def _split(
    factor: Factor, coding: FactorCoding, reduced: bool
) -> list[tuple[Factor | None, Floats]]:
    """A factor's columns as a constant, keyed by None, plus sum-to-zero columns."""
    table = coding.table(reduced)
    if not coding.spans_intercept:
        return [(factor, table)]
    mean = table.mean(axis=0, keepdims=True)
    return [(None, mean), (factor, (table - mean)[:-1])]


def _no_sum_coding() -> InputError:
    return InputError(
        "a custom coding in this formula spans other columns than sum-to-zero coding does, so "
        "type III tests are not defined: use type=2, or a coding such as contr.sum"
    )
