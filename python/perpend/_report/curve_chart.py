"""The chart of the fitted curve against one variable."""

import math

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._base.errors import InputError
from perpend._diagnostics.shape import response_mean
from perpend._engine.rows import MemoryRows
from perpend._inference.distributions import critical_value
from perpend._inference.prediction import spread_argument
from perpend._report.chart import Band, Line, Scatter
from perpend._report.curve_variable import Predictor, find_predictor
from perpend._report.model_charts import CONFIDENCE
from perpend._report.plot_data import PlotData
from perpend._report.point_cloud import cloud_of_data

_STEPS = 200


def fitted_curve(data: PlotData, column: str | None) -> Scatter:
    """The response against one variable, with bands for the mean and for a new response.

    Other columns and absorbed effects are held at their means, and each row is moved to where it
    would then lie.
    """
    estimate, residuals = data.estimate, data.residuals
    predictor = find_predictor(data.rows, column)
    x = data.observed(predictor.values)
    means, varies = _column_means(data.rows)
    varies[predictor.columns] = False
    grid = np.linspace(x.min(), x.max(), _STEPS)
    design = np.tile(means, (_STEPS, 1))
    design[:, predictor.columns] = predictor.expand(grid)
    if x.min() == x.max() or not np.isfinite(design).all():
        raise InputError(f"{predictor.name!r} is constant or has gaps, so it has no curve")
    # With absorbed effects at their mean, the fit passes through the means of all the columns.
    origin, level = np.zeros(len(means)), 0.0
    if estimate.absorbed is not None:
        origin, level = means, response_mean(estimate)
    projection = estimate.project(design - origin)
    curve = level + projection.values
    if not projection.estimable.all():
        raise InputError(
            f"{predictor.name!r} cannot change while the other columns stay fixed, because they "
            "are dependent: drop the aliased columns, or name another column"
        )
    held = ["other columns"] * bool(varies.any()) + ["absorbed effects"] * bool(estimate.absorbed)
    heights = level + _adjusted_fitted(data, predictor, means, origin) if held else data.fitted
    return Scatter(
        "Fitted curve",
        predictor.name,
        data.response_name + (", adjusted" if held else ""),
        cloud_of_data(data, x, heights + residuals, np.abs(data.weighted_residuals)),
        (Line(grid, curve, "fit"),),
        _bands(data, grid, curve, projection.loadings),
        (f"The {' and '.join(held)} are held at their means.",) if held else (),
    )


def _column_means(rows: MemoryRows) -> tuple[Floats, Flags]:
    """The weighted column means, exact for a constant column, and whether each column varies."""
    weights = rows.weights()
    shares = np.ones(rows.n_used) if weights is None else weights / weights.max()
    shares /= shares.sum()
    heaviest = int(shares.argmax())
    origin = rows.design(rows.positions(slice(heaviest, heaviest + 1)))[0]
    offsets, varies = np.zeros(len(origin)), np.zeros(len(origin), bool)
    for part, design in rows.chunks():
        deviations = design - origin
        offsets += shares[part] @ deviations
        varies |= deviations.any(axis=0)
    return origin + offsets, varies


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
        noise, label = (
            noise / typical**0.5,
            f"{CONFIDENCE:.0%} for a new row of weight {typical:.3g}",
        )
        if spread_argument(estimate.settings) == "sigma":
            label = f"{CONFIDENCE:.0%} for a new row of error {noise:.3g}"
    spreads = {label: np.hypot(errors, noise), f"{CONFIDENCE:.0%} for the mean": errors}
    return tuple(
        Band(grid, curve - width * s, curve + width * s, name) for name, s in spreads.items()
    )
