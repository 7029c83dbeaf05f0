"""The tables of adjusted means, of their pairwise differences and of slopes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._base.checks import choice, is_hashable
from perpend._base.errors import InputError
from perpend._base.wording import listed, unused_name
from perpend._data.level_matching import UNSEEN, match_levels
from perpend._inference import wald
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import check_level
from perpend._inference.estimate import Estimate
from perpend._inference.hypothesis import within_range
from perpend._inference.margins import multiplicity
from perpend._inference.margins.grid import Axis, ReferenceGrid, plain, spell
from perpend._inference.margins.mean_effects import mean_effects
from perpend._inference.margins.pairs import Differences
from perpend._inference.margins.predictors import Predictors
from perpend._inference.margins.slopes import check_variable, slope_functions
from perpend._table.table import Table

MAX_COMPARISONS = 1_000_000
MAX_WITH_CONTROL = 2000
_BLOCK_CELLS = 1 << 20
_ONLY_DIFFERENCES = (
    "a robust covariance does not cover absorbed effects: pairwise gives the differences with "
    "their errors"
)
_UNDETERMINED = (
    "The means are NaN because the rows do not determine the average of the absorbed effects, as "
    "when sets are nested or a combination of levels has no row: pairwise gives the differences."
)
_UNSETTLED = "the absorbed sets are too weakly linked to find the variance of their average"


@within_range("at")
def means(
    estimate: Estimate, covariance: Covariance, variable: Any, by: Any, at: Any, level: float
) -> Table:
    """The adjusted mean at each level of a variable, within each level of `by`."""
    check_level(level)
    grid, n_by = mean_grid(estimate, variable, by, at)
    found, reasons = estimate_means(estimate, covariance, grid)
    columns = found.columns(covariance, level)
    del columns["t"], columns["p"]
    title = f"Adjusted means of {estimate.rows.encoding.response_names[0]}"
    notes = [*mean_notes(estimate, grid), *reasons]
    return _table(grid.shown[:n_by], grid.shown[n_by:], None, columns, title, notes)


def mean_grid(estimate: Estimate, variable: Any, by: Any, at: Any) -> tuple[ReferenceGrid, int]:
    """The grid that shows `by` and then the variable, and the number of axes in `by`."""
    predictors = Predictors(estimate.rows.encoding)
    outer, inner = predictors.find_all(by, "by"), predictors.find_all(variable, "variable")
    if not inner:
        raise InputError("name the variable whose levels are wanted, as in 'g'")
    if len({*outer, *inner}) < len(outer) + len(inner):
        raise InputError(f"a variable is named twice among {listed([*inner, *outer])}")
    return ReferenceGrid(estimate, predictors, outer + inner, at), len(outer)


def estimate_means(
    estimate: Estimate, covariance: Covariance, grid: ReferenceGrid
) -> tuple[wald.Estimates, list[str]]:
    """The adjusted means, and the reasons for any NaN."""
    chosen = [*(axis.name for axis in grid.shown), *grid.at]
    grid.predictors.refuse_absorbed(grid.variables_of(chosen))
    functions = grid.means(grid.predictors.products)
    if estimate.absorbed is not None:
        return _with_mean_effects(estimate, covariance, functions, set(grid.predictors.categories))
    functions[:, : estimate.rows.encoding.intercept] = 1
    found = wald.Estimates.of(estimate.project(functions), covariance)
    return found, found.reasons(estimate, covariance)


def _with_mean_effects(
    estimate: Estimate, covariance: Covariance, functions: Floats, categories: set[str]
) -> tuple[wald.Estimates, list[str]]:
    """The fit of the average effects plus a step from their columns."""
    average = mean_effects(estimate, categories, covariance.classical)
    functions = functions - average.columns
    if not estimate.full_rank:
        weights = estimate.system.weights
        unit = math.sqrt(weights.num_rows / weights.sum)
        functions = estimate.system.null_space.snapped(functions, unit)
    steps = wald.Estimates.of(estimate.project(functions), covariance)
    error = covariance.scale * average.unit_error if covariance.classical else math.nan
    found = steps._replace(
        values=average.value + steps.values, errors=np.hypot(steps.errors, error)
    )
    if math.isnan(average.value):
        return found._replace(estimable=np.zeros(len(functions), bool)), [_UNDETERMINED]
    why = ""
    if not covariance.classical:
        why = _ONLY_DIFFERENCES
    elif math.isnan(average.unit_error):
        why = _UNSETTLED
    return found, found.reasons(estimate, covariance, why)


def mean_notes(estimate: Estimate, grid: ReferenceGrid) -> list[str]:
    """What the means are adjusted to."""
    effects = "The absorbed effects are averaged evenly over their levels."
    return grid.notes() + [effects] * (estimate.absorbed is not None)


@within_range("at")
def pairwise(
    estimate: Estimate,
    covariance: Covariance,
    variable: Any,
    by: Any,
    at: Any,
    adjust: str,
    control: Any,
    level: float,
) -> Table:
    """The differences between adjusted means. Each level of `by` is a family of its own."""
    choice("adjust", adjust, ("tukey", "dunnett", *multiplicity.GENERAL))
    check_level(level)
    if adjust == "dunnett" and control is None:
        raise InputError("adjust='dunnett' compares each level with one other: name it in control=")
    grid, n_by = mean_grid(estimate, variable, by, at)
    outer, inner = grid.shown[:n_by], grid.shown[n_by:]
    labels = [spell(label) for label in cell_labels(inner)]
    n_families = grid.n_cells // len(labels)
    is_dunnett = control is not None and adjust not in multiplicity.GENERAL
    later, earlier = _pairs(inner, len(labels), control, n_families, is_dunnett)
    functions = _compared_functions(grid, inner).reshape(n_families, len(labels), -1)
    step = len(later) if is_dunnett else max(_BLOCK_CELLS // functions.shape[2], 1)
    parts, families = [], []
    for family in functions:
        differences = Differences(estimate, family, int(earlier[0]))
        for start in range(0, len(later), step):
            projection = differences.between(later[start:][:step], earlier[start:][:step])
            parts.append(own := wald.Estimates.of(projection, covariance))
            if is_dunnett:
                families.append(_dunnett(own, projection.loadings, covariance, level))
    found = wald.Estimates.joined(parts)
    t = found.t(covariance)
    if is_dunnett:
        p, widths, (note, *_) = zip(*families, strict=True)
        adjusted = multiplicity.Adjusted(np.concatenate(p), np.concatenate(widths), note)
    elif adjust == "tukey":
        adjusted = multiplicity.adjust_tukey(t, found.df, level, len(labels))
    else:
        adjusted = multiplicity.adjust(adjust, t, found.df, level, len(later))
    index = [
        f"{labels[j]} - {labels[i]}" for j, i in zip(later.tolist(), earlier.tolist(), strict=True)
    ]
    title = f"Differences in adjusted means of {estimate.rows.encoding.response_names[0]}"
    notes = [*grid.notes(), adjusted.note, *found.reasons(estimate, covariance)]
    return _table(outer, inner, index, found.columns(covariance, level, adjusted), title, notes)


def _compared_functions(grid: ReferenceGrid, compared: list[Axis]) -> Floats:
    """The means without the terms that cancel in every difference, which may need the rows."""
    predictors, names = grid.predictors, [axis.name for axis in compared]
    predictors.refuse_absorbed(grid.variables_of(names))
    products = predictors.products
    return grid.means(p for p in products if set(grid.names_behind(p.factors)).intersection(names))


def _pairs(
    axes: list[Axis], count: int, control: Any, n_families: int, is_dunnett: bool
) -> tuple[Positions, Positions]:
    """The later and the earlier cell of each comparison in a family."""
    names = listed([axis.name for axis in axes])
    if count < 2:
        raise InputError(f"there is only one value of {names}, so nothing can be compared")
    size = count - 1 if control is not None else count * (count - 1) // 2
    if size * n_families > MAX_COMPARISONS or (is_dunnett and size > MAX_WITH_CONTROL):
        raise InputError(
            f"{size * n_families:,} comparisons of {names} are too many. The limit is "
            f"{MAX_COMPARISONS:,}, and {MAX_WITH_CONTROL:,} for each of Dunnett's families: "
            "choose some levels with at="
        )
    if control is None:
        earlier, later = np.triu_indices(count, 1)
        return later, earlier
    position = _control(axes, control)
    return np.delete(np.arange(count), position), np.full(size, position)


def _control(axes: list[Axis], control: Any) -> int:
    """The cell of the control, which has a level of each compared variable."""
    given = list(control) if isinstance(control, list | tuple) else [control]
    if len(given) != len(axes) or any(not is_hashable(each) or np.ndim(each) for each in given):
        raise InputError(f"control must be one level of {listed([axis.name for axis in axes])}")
    position = 0
    for axis, wanted in zip(axes, given, strict=True):
        if (found := match_levels(axis.values, [wanted], None)[0]) == UNSEEN:
            levels = listed(plain(axis.values), 12)
            raise InputError(f"control is {wanted!r}, but the levels of {axis.name!r} are {levels}")
        position = position * len(axis.values) + found
    return position


def _dunnett(
    found: wald.Estimates, loadings: Floats, covariance: Covariance, level: float
) -> multiplicity.Adjusted:
    t = found.t(covariance)
    tested = ~np.isnan(t)
    correlation = covariance.matrix(loadings[tested] / found.errors[tested, None])
    return multiplicity.adjust_dunnett(t, found.df, level, correlation)


@within_range("at")
def slopes(
    estimate: Estimate, covariance: Covariance, variable: Any, by: Any, at: Any, level: float
) -> Table:
    """The mean derivative in a variable, for each level of `by` and each value in `at`."""
    check_level(level)
    predictors = Predictors(estimate.rows.encoding)
    variable = predictors.find(variable, "variable")
    check_variable(predictors, variable)
    split = predictors.find_all(by, "by")
    given = [predictors.find(name, "at") for name in at] if isinstance(at, Mapping) else []
    grid = ReferenceGrid(estimate, predictors, list(dict.fromkeys([*split, *given])), at)
    functions, by_rows = slope_functions(estimate, grid, variable)
    is_empty = np.isnan(functions[:, 0])
    functions[is_empty] = 0
    found = wald.Estimates.of(estimate.project(functions), covariance)
    notes = ["Averaged over the rows." * by_rows, *found.reasons(estimate, covariance)]
    if is_empty.any():
        found.values[is_empty] = found.errors[is_empty] = np.nan
        notes.append("A result is NaN because no row has that combination of levels.")
    title = f"Slope of {estimate.rows.encoding.response_names[0]} in {variable}"
    index = None if grid.shown else [variable]
    return _table(
        grid.shown[:-1], grid.shown[-1:], index, found.columns(covariance, level), title, notes
    )


def cell_labels(axes: Sequence[Axis]) -> list[Any]:
    """A label for each combination of values."""
    if len(axes) == 1:
        return plain(axes[0].values)
    texts = [[spell(value) for value in plain(axis.values)] for axis in axes]
    return [":".join(cell) for cell in itertools.product(*texts)]


def _table(
    outer: list[Axis],
    inner: list[Axis],
    labels: list[str] | None,
    columns: dict[str, Any],
    title: str,
    notes: list[str],
) -> Table:
    """Label the rows by the `inner` axes, and give each `outer` one a column."""
    index = cell_labels(inner) if labels is None else labels
    shape = (*(len(axis.values) for axis in outer), len(index))
    positions = np.indices(shape).reshape(len(shape), -1)
    groups: dict[str, list[Any]] = {}
    for axis, own in zip(outer, positions, strict=False):
        values = plain(axis.values)
        groups[unused_name(axis.name, [*columns, *groups])] = [values[k] for k in own.tolist()]
    return Table(
        groups | columns,
        index=index * (positions.shape[1] // len(index)),
        index_name=":".join(axis.name for axis in inner),
        title=title,
        notes=[note for note in notes if note],
        kinds=dict.fromkeys(groups, "level"),
    )
