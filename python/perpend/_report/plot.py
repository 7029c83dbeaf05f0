"""Computes the chart for a kind of plot, and draws it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from perpend._base.checks import choice
from perpend._base.errors import InputError, require
from perpend._base.wording import counted
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate
from perpend._report import model_charts, residual_charts
from perpend._report.chart import Chart, Scatter
from perpend._report.curve_chart import fitted_curve
from perpend._report.plot_data import PlotData

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OF_THE_FIT: dict[str, Callable[[PlotData], Chart]] = {
    "residuals": residual_charts.residuals,
    "qq": residual_charts.qq,
    "scale_location": residual_charts.scale_location,
    "leverage": residual_charts.leverage,
    "coefficients": model_charts.coefficients,
    "projection": model_charts.projection,
}
_OF_A_COLUMN: dict[str, Callable[[PlotData, str | None], Chart]] = {
    "added_variable": model_charts.added_variable,
    "fit": fitted_curve,
}


def prepare(data: PlotData, kind: str, column: str | None = None) -> Chart:
    """Compute what one kind of plot shows."""
    choice("kind", kind, (*_OF_THE_FIT, *_OF_A_COLUMN))
    if not isinstance(column, str | None):
        raise TypeError(f"column must be a name, not {type(column).__name__}")
    if kind in _OF_A_COLUMN:
        return _with_singleton_note(_OF_A_COLUMN[kind](data, column), data.estimate)
    if column is not None:
        raise InputError(f"column is for the kinds 'added_variable' and 'fit', not for {kind!r}")
    return _with_singleton_note(_OF_THE_FIT[kind](data), data.estimate)


def _with_singleton_note(chart: Chart, estimate: Estimate) -> Chart:
    count = estimate.nobs - estimate.informative_nobs
    if not isinstance(chart, Scatter) or count in (0, estimate.nobs):
        return chart
    note = f"{counted(count, 'singleton row is', 'singleton rows are')} not drawn."
    return chart._replace(notes=(*chart.notes, note))


def plot(
    estimate: Estimate, covariance: Covariance, kind: str, column: str | None, ax: Axes | None
) -> Axes:
    """Draw on the given axes or, through pyplot, on new ones."""
    axes = require("matplotlib.axes", extra="plot", purpose="plot")
    if ax is not None and not isinstance(ax, axes.Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    from perpend._report.drawing import draw

    chart = prepare(PlotData(estimate, covariance), kind, column)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    draw(chart, ax)
    return ax
