"""The mean derivative of the fit in one variable, as a function of the coefficients."""

import operator
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.errors import InputError
from perpend._data.column_groups import ColumnGroup
from perpend._data.level_matching import match_levels
from perpend._data.raw_columns import RawColumns
from perpend._formula.parse import Factor
from perpend._inference.estimate import Estimate
from perpend._inference.margins.grid import Axis, ReferenceGrid, joined, sums_by_cell
from perpend._inference.margins.predictors import Predictors, ProductColumns
from perpend._inference.margins.rows import CountedChunk, fold_counted

_SCALED = re.compile(r"(center|scale|standardize)\([^()]+\)")


def slope_functions(estimate: Estimate, grid: ReferenceGrid, variable: str) -> tuple[Floats, bool]:
    """A function for each cell, or NaN if no row is in it, and whether the rows were needed."""
    predictors, shown = grid.predictors, {axis.name for axis in grid.shown}
    functions, by_rows = np.zeros((grid.n_cells, len(estimate.names))), []
    for product in predictors.products:
        if not (varying := _varying(predictors, product, variable)):
            continue
        is_linear = len(varying) == 1 and _is_linear(predictors, varying[0])
        names = grid.names_behind(f for f in product.factors if not (is_linear and f in varying))
        if shown.issuperset(names):
            columns, positions = grid.points(names)
            count = positions.shape[1]
            # A constant derivative is the same at any value.
            columns = joined([RawColumns({variable: np.zeros(count)}, {}, {}), columns])
            for part, groups in _derivatives(predictors, [product], variable, columns, count):
                functions[:, part] += grid.average(names, positions, groups)
        else:
            by_rows.append((product, names))
    if by_rows:
        products = [product for product, _ in by_rows]
        unset = sorted({name for _, names in by_rows for name in names} - shown)
        job = _RowJob.of(grid, variable, products)
        purpose = f"without a value in at= for {' and '.join(map(repr, unset))}, the mean slope"
        sums = fold_counted(estimate, partial(_sum_rows, job), operator.add, purpose)
        sizes = sums[:, -1:]
        functions += sums[:, :-1] / np.where(sizes > 0, sizes, np.nan)
    return functions, bool(by_rows)


def check_variable(predictors: Predictors, variable: str) -> None:
    """Refuse a variable in which the fit has no derivative."""
    formula = predictors.formula
    if formula is not None and variable in formula.resolved.times:
        raise InputError(
            f"{variable!r} holds times, so a slope in it has no unit: compute a column of days "
            "or years before the fit"
        )
    is_number = formula is None or formula.resolved.numeric.get(variable)
    is_read = any(_varying(predictors, product, variable) for product in predictors.products)
    if variable in predictors.categories or not (is_number and is_read):
        raise InputError(
            f"{variable!r} enters the model as a category, which has no slope: use pairwise"
        )
    predictors.refuse_absorbed([variable])


def _varying(predictors: Predictors, product: ProductColumns, variable: str) -> list[Factor]:
    """The numeric factors that read the variable. A category is flat between its steps."""
    numeric = (f for f in product.factors if predictors.codings[f].levels is None)
    return [factor for factor in numeric if variable in predictors.inputs[factor]]


def _is_linear(predictors: Predictors, factor: Factor) -> bool:
    """Whether a factor is a variable itself, or that variable centred or scaled."""
    if not factor.is_code or predictors.formula is None:
        return True
    argument = factor.text.partition("(")[2][:-1].strip("`")
    is_known = predictors.formula.resolved.is_allowlisted(factor)
    return (
        is_known and bool(_SCALED.fullmatch(factor.text)) and [argument] == factor.expression.names
    )


def _derivatives(
    predictors: Predictors,
    products: list[ProductColumns],
    variable: str,
    columns: RawColumns,
    n_rows: int,
) -> Iterator[tuple[slice, list[ColumnGroup]]]:
    """The parts of each product's derivative, by the product rule, and the columns they add to."""
    values = cache(partial(predictors.values, columns=columns, n_rows=n_rows))
    slopes = cache(
        partial(predictors.derivative, variable=variable, columns=columns, n_rows=n_rows)
    )
    for product in products:
        for varying in _varying(predictors, product, variable):
            arrays = {f: slopes(f) if f == varying else values(f) for f in product.factors}
            yield product.columns, predictors.column_groups(product, arrays, n_rows)


class _RowJob(NamedTuple):
    """What to sum over the rows. It holds no data, so it can be sent to where they are."""

    variable: str
    products: list[ProductColumns]
    #: The shown axes. Those in `at` are set in every row, and the others split the rows.
    axes: list[Axis]
    at: frozenset[str]
    #: The variables that are read, and the factors that keep their fitted values.
    names: frozenset[str]
    kept: frozenset[Factor]

    @classmethod
    def of(cls, grid: ReferenceGrid, variable: str, products: list[ProductColumns]) -> "_RowJob":
        predictors, at = grid.predictors, frozenset(grid.at)
        names, kept = set[str](), set[Factor]()
        for factor in {factor for product in products for factor in product.factors}:
            behind = grid.names_behind([factor])
            if predictors.codings[factor].levels is None:
                if variable in behind or not factor.is_code or at.intersection(behind):
                    names.update(behind)
                    continue
            elif at.intersection(behind):
                names.update(behind)
                continue
            kept.add(factor)
        return cls(variable, products, grid.shown, at, frozenset(names - at), frozenset(kept))


def _sum_rows(job: _RowJob, chunk: CountedChunk) -> Floats:
    """For each cell, the sum of the derivatives of the columns, and then the number of rows."""
    predictors, n_rows = Predictors(chunk.rows.encoding), chunk.n_rows
    shape = [len(axis.values) for axis in job.axes]
    sums = np.zeros((*shape, len(predictors.encoding.names) + 1))
    if not n_rows:
        return sums.reshape(-1, sums.shape[-1])
    cells, count, repeats = np.zeros(n_rows, np.int64), 1, chunk.counted.repeats
    for axis in job.axes:
        if axis.name not in job.at:
            cells = cells * len(axis.values) + _positions(axis, chunk)
            count *= len(axis.values)
    fitted = chunk.columns(job.names, job.kept)
    set_axes = [axis for axis in job.axes if axis.name in job.at]
    sizes = np.bincount(cells, repeats, count)
    for setting in np.ndindex(*(len(axis.values) for axis in set_axes)):
        chosen = {axis.name: k for axis, k in zip(set_axes, setting, strict=True)}
        given = (axis.columns.take(np.full(n_rows, chosen[axis.name])) for axis in set_axes)
        columns, own = joined([fitted, *given]), np.zeros((count, sums.shape[-1]))
        own[:, -1] = sizes
        for part, groups in _derivatives(predictors, job.products, job.variable, columns, n_rows):
            own[:, part] += sums_by_cell(groups, cells, count, repeats)
        target = sums[tuple(chosen.get(axis.name, slice(None)) for axis in job.axes)]
        target[...] = own.reshape(target.shape)
    return sums.reshape(-1, sums.shape[-1])


def _positions(axis: Axis, chunk: CountedChunk) -> Positions:
    """Where each row lies along an axis that has all of a variable's values."""
    for factor, codes in axis.columns.factors.items():
        return np.argsort(codes)[chunk.columns((), [factor]).factors[factor]]
    if isinstance(numbers := axis.columns.values.get(axis.name), np.ndarray):
        return np.searchsorted(numbers[:-1], chunk.numbers(axis.name))
    labels = chunk.labels(axis.name)
    assert labels is not None
    return labels.recode(match_levels(axis.values, labels.levels, None)).astype(np.int64)
