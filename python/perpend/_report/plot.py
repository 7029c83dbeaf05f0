"""Computes the chart for a kind of plot, and draws it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from perpend._base.checks import choice
from perpend._base.errors import InputError, require
from perpend._base.wording import counted
from perpend._inference.covariance.classical import Covariance
from perpend._inference.estimate import Estimate
from perpend._report import model_charts, residual_charts
from perpend._report.chart import Chart, Intervals, Scatter
from perpend._report.coefficient_chart import coefficients
from perpend._report.curve_chart import fitted_curve
from perpend._report.means_chart import means
from perpend._report.plot_data import PlotData

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: For each kind, what computes its chart and the options that it takes.
_KINDS: dict[str, tuple[Callable[..., Chart], tuple[str, ...]]] = {
    "residuals": (residual_charts.residuals, ()),
    "qq": (residual_charts.qq, ()),
    "scale_location": (residual_charts.scale_location, ()),
    "leverage": (residual_charts.leverage, ()),
    "coefficients": (coefficients, ("keep", "drop")),
    "projection": (model_charts.projection, ()),
    "added_variable": (model_charts.added_variable, ("column",)),
    "fit": (fitted_curve, ("column", "by")),
    "means": (means, ("column", "by", "at")),
}
#: The inches that a new figure has for each row of names, and for all else.
_ROW_HEIGHT, _FRAME_HEIGHT = 0.16, 1.5
#: The kinds that hold even if the fit is no projection of the response.
_WITHOUT_PROJECTION = ("coefficients", "means", "residuals")


def prepare(data: PlotData, kind: str, column: str | None = None, **options: Any) -> Chart:
    """Compute what one kind of plot shows. An option that is None has not been given."""
    choice("kind", kind, tuple(_KINDS))
    if not isinstance(column, str | None):
        raise TypeError(f"column must be a name, not {type(column).__name__}")
    if data.estimate.instrumented and kind not in _WITHOUT_PROJECTION:
        data.estimate.require_ordinary(f"the plot {kind!r}")
    make, allowed = _KINDS[kind]
    given = {name: v for name, v in {"column": column, **options}.items() if v is not None}
    for name in given:
        if name not in allowed:
            takers = [each for each, (_, names) in _KINDS.items() if name in names]
            raise InputError(f"{name} is for {' and '.join(map(repr, takers))}, not for {kind!r}")
    return _with_singleton_note(make(data, **given), data.estimate)


def _with_singleton_note(chart: Chart, estimate: Estimate) -> Chart:
    count = estimate.nobs - estimate.informative_nobs
    if not isinstance(chart, Scatter) or count in (0, estimate.nobs):
        return chart
    note = f"{counted(count, 'singleton row is', 'singleton rows are')} not drawn."
    return chart._replace(notes=(*chart.notes, note))


def plot(
    estimate: Estimate, covariance: Covariance, kind: str, ax: Axes | None, **options: Any
) -> Axes:
    """Draw on the given axes or, through pyplot, on new ones."""
    axes = require("matplotlib.axes", extra="plot", purpose="plot")
    if ax is not None and not isinstance(ax, axes.Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    from perpend._report.drawing import draw

    chart = prepare(PlotData(estimate, covariance), kind, **options)
    if ax is None:
        from matplotlib import pyplot

        figure = pyplot.figure(layout="constrained")
        ax = figure.add_subplot()
        if isinstance(chart, Intervals) and not chart.along:
            _fit_height(figure, len(chart.names))
    draw(chart, ax)
    return ax


def _fit_height(figure: Figure, rows: int) -> None:
    """Make a figure lower than usual for a few rows, and taller where they would overlap."""
    roomy = min(_FRAME_HEIGHT + 2.5 * _ROW_HEIGHT * rows, figure.get_figheight())
    figure.set_figheight(max(roomy, _FRAME_HEIGHT + _ROW_HEIGHT * rows))
