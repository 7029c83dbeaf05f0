"""The chart of adjusted means by group."""

from typing import Any

import numpy as np

from perpend._base.errors import InputError
from perpend._inference import wald
from perpend._inference.margins.grid import spell
from perpend._inference.margins.predictors import Predictors
from perpend._inference.margins.tables import cell_labels, estimate_means, mean_grid, mean_notes
from perpend._report.chart import GroupMeans
from perpend._report.model_charts import CONFIDENCE
from perpend._report.plot_data import PlotData

_MOST_GROUPS, _MOST_LEVELS = 20, 500


def means(data: PlotData, column: str | None = None, by: Any = None, at: Any = None) -> GroupMeans:
    """The means of `Fit.means`, with their intervals. The default is the first category."""
    estimate, covariance = data.estimate, data.covariance
    grid, n_by = mean_grid(estimate, column or _first_category(data, by), by, at)
    outer, inner = grid.shown[:n_by], grid.shown[n_by:]
    groups, levels = cell_labels(outer), cell_labels(inner)
    if len(groups) > _MOST_GROUPS or len(levels) > _MOST_LEVELS:
        raise InputError(
            f"the plot would have {len(groups):,} groups of {len(levels):,} means, and can show "
            f"{_MOST_GROUPS} of {_MOST_LEVELS}: choose some levels with at="
        )
    found, _ = estimate_means(estimate, covariance, grid)
    lower, upper = wald.intervals(found.values, found.errors, found.df, CONFIDENCE).T
    notes = mean_notes(estimate, grid)
    notes.append(f"{CONFIDENCE:.0%} intervals. Covariance: {covariance.description}.")
    if not found.estimable.all():
        notes.append("Means that are not estimable are left out.")
    if (found.estimable & np.isnan(lower)).any():
        notes.append("Some means have no interval: Fit.means says why.")
    is_scale = len(inner) == 1 and inner[0].name in grid.at and not inner[0].columns.factors
    is_numeric = (
        is_scale and len(levels) > 2 and all(type(level) in (int, float) for level in levels)
    )
    shape = len(groups), len(levels)
    return GroupMeans(
        "Adjusted means",
        ":".join(axis.name for axis in inner),
        data.response_name,
        tuple(map(spell, levels)),
        np.array(levels, np.float64) if is_numeric else None,
        ":".join(axis.name for axis in outer),
        tuple(map(spell, groups)),
        found.values.reshape(shape),
        lower.reshape(shape),
        upper.reshape(shape),
        tuple(notes),
    )


def _first_category(data: PlotData, by: Any) -> str:
    predictors = Predictors(data.estimate.rows.encoding)
    taken = predictors.find_all(by, "by")
    for name in (*predictors.categories, *predictors.derived):
        if name not in taken:
            return name
    raise InputError("the model has no category to plot means by: name a variable in column=")
