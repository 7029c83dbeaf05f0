"""The chart of the fitted curve against one variable."""

import math

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._diagnostics.shape import response_mean
from perpend._inference.distributions import critical_value
from perpend._inference.margins.centre import column_means
from perpend._inference.prediction import spread_argument
from perpend._report.chart import Band, Line, Scatter
from perpend._report.curve_variable import Predictor, find_predictor
from perpend._report.model_charts import CONFIDENCE
from perpend._report.plot_data import PlotData
from perpend._report.point_cloud import cloud_of_data
from perpend._table.row_labels import label_texts

_STEPS = 200
#: The bands of more groups than this would hide one another.
_MOST_BANDS = 5


def fitted_curve(data: PlotData, column: str | None = None, by: str | None = None) -> Scatter:
    """The response against one variable, with one curve or a curve for each level of `by`.

    Other columns and absorbed effects are held at their means, and each row is moved to where it
    would then lie.
    """
    if not isinstance(by, str | None):
        raise TypeError(f"by must be the name of one variable, not {type(by).__name__}")
    estimate, residuals = data.estimate, data.residuals
    predictor = find_predictor(data.rows, column, by)
    x, codes = data.observed(predictor.values), data.observed(predictor.groups.codes)
    if x.min() == x.max():
        raise InputError(f"{predictor.name!r} is constant, so it has no curve")
    means, varies = column_means(data.rows)
    varies[predictor.columns] = False
    # With absorbed effects at their mean, the fit passes through the means of all the columns.
    origin, level = np.zeros(len(means)), 0.0
    if estimate.absorbed is not None:
        origin, level = means, response_mean(estimate)
    lines, bands, drawn = [], [], np.flatnonzero(np.bincount(codes)).tolist()
    for group in drawn:
        own = x[codes == group]
        grid = np.linspace(own.min(), own.max(), _STEPS)
        curve, loadings = _curve(data, predictor, grid, group, means, origin)
        lines.append(Line(grid, level + curve, "fit"))
        bands.append(_bands(data, grid, level + curve, loadings))
    held = ["other columns"] * bool(varies.any()) + ["absorbed effects"] * bool(estimate.absorbed)
    heights = level + _adjusted_fitted(data, predictor, means, origin) if held else data.fitted
    by, scores = predictor.groups.name, np.abs(data.weighted_residuals)
    places = np.searchsorted(drawn, codes).astype(np.int32) if by else None
    chart = Scatter(
        "Fitted curve",
        predictor.name,
        data.response_name + (", adjusted" if held else ""),
        cloud_of_data(data, x, heights + residuals, scores, places),
        tuple(lines),
        bands[0],
        (f"The {' and '.join(held)} are held at their means.",) if held else (),
        x_is_days=predictor.is_days,
    )
    if not by:
        return chart
    inner = tuple(own[-1] for own in bands if own and len(bands) <= _MOST_BANDS)
    return chart._replace(
        title="Fitted curves",
        bands=inner,
        notes=(*chart.notes, *(f"Bands are {band.label}." for band in inner[:1])),
        by=by,
        groups=tuple(label_texts([predictor.groups.labels[group] for group in drawn])),
    )


def _curve(
    data: PlotData, predictor: Predictor, grid: Floats, group: int, means: Floats, origin: Floats
) -> tuple[Floats, Floats]:
    """The heights of one group's curve above that at `origin`, and their loadings."""
    design = np.tile(means, (len(grid), 1))
    design[:, predictor.columns] = predictor.expand(grid, np.full(len(grid), group, np.int32))
    if not np.isfinite(design).all():
        raise InputError(f"{predictor.name!r} has gaps, so it has no curve")
    projection = data.estimate.project(design - origin)
    if not projection.estimable.all():
        raise InputError(
            f"{predictor.name!r} cannot change while the other columns stay fixed, because they "
            "are dependent: drop the aliased columns, or name another column"
        )
    return projection.values, projection.loadings


def _adjusted_fitted(data: PlotData, predictor: Predictor, means: Floats, origin: Floats) -> Floats:
    """Each row's fitted value with the other columns at their means, less that at `origin`."""
    heights = np.empty(data.rows.n_used)
    for part, design in data.rows.chunks():
        held = np.tile(means, (len(design), 1))
        held[:, predictor.columns] = design[:, predictor.columns]
        heights[part] = data.estimate.model.values(held - origin, None, data.rows.threads)
    return data.observed(heights)


def _bands(data: PlotData, grid: Floats, curve: Floats, loadings: Floats) -> tuple[Band, ...]:
    if data.covariance.untestable:
        return ()
    estimate, errors = data.estimate, data.covariance.errors(loadings)
    width = critical_value(CONFIDENCE, data.covariance.df_of(loadings))
    if estimate.absorbed is not None:
        if not data.covariance.classical:
            # A robust covariance covers only the slopes, and not the height of the curve.
            name = f"{CONFIDENCE:.0%} for the change from the mean"
            return (Band(grid, curve - width * errors, curve + width * errors, name),)
        errors = np.hypot(errors, estimate.sigma / math.sqrt(estimate.system.weights.sum))
    noise, label = estimate.sigma, f"{CONFIDENCE:.0%} for a new row"
    if data.precisions is not None:
        typical = float(np.median(data.precisions))
        noise /= math.sqrt(typical)
        has_errors = spread_argument(estimate.settings) == "sigma"
        label += f" of error {noise:.3g}" if has_errors else f" of weight {typical:.3g}"
    spreads = {label: np.hypot(errors, noise), f"{CONFIDENCE:.0%} for the mean": errors}
    return tuple(
        Band(grid, curve - width * s, curve + width * s, name) for name, s in spreads.items()
    )
