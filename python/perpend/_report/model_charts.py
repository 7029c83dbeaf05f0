"""The charts of an added variable and of the projection."""

import math

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import InputError
from perpend._engine import linalg
from perpend._inference import quality, wald
from perpend._inference.estimate import Estimate
from perpend._inference.parsing.names import names_of
from perpend._report.chart import Line, Scatter, Triangle
from perpend._report.plot_data import PlotData
from perpend._report.point_cloud import cloud_of_data

CONFIDENCE = 0.95


def t_sizes(data: PlotData) -> Floats:
    """Each coefficient's |t|, or −1 if it has none."""
    estimate, covariance = data.estimate, data.covariance
    errors = covariance.coefficient_errors(estimate)
    return np.nan_to_num(np.abs(wald.t_statistics(estimate.coef, errors, covariance)), nan=-1)


def strongest(data: PlotData) -> str:
    """The column with the largest |t|. A category's dummy is chosen only if all columns are."""
    encoding, sizes = data.estimate.rows.encoding, t_sizes(data)
    sizes[: encoding.intercept] = np.nan
    dummies = [column for term in encoding.effect_terms for column in term.columns]
    others = sizes.copy()
    others[dummies] = np.nan
    return encoding.names[int(np.nanargmax(others if (others >= 0).any() else sizes))]


def added_variable(data: PlotData, column: str | None = None) -> Scatter:
    """The response against one column, after the other columns are regressed out of both."""
    estimate = data.estimate
    if estimate.constraints:
        raise InputError(
            "an added-variable plot takes one column out, and constraints tie the columns "
            "together: plot the fit without constraints"
        )
    position = _estimable_column(estimate, column)
    name, slope = estimate.names[position], estimate.coef[position]
    x = data.observed(_residual_on_others(estimate, position))
    slope_influence = np.abs(x / np.abs(x).max() * data.residuals)
    if data.precisions is not None:
        slope_influence *= data.precisions / data.precisions.max()
    ends = np.array([x.min(), x.max()])
    return Scatter(
        "Added variable",
        f"{name}, given the others",
        f"{data.response_name}, given the others",
        cloud_of_data(data, x, slope * x + data.residuals, slope_influence),
        (Line(ends, slope * ends, "fit", f"Slope {slope:.4g}"),),
    )


def _estimable_column(estimate: Estimate, column: str | None) -> int:
    if column is None:
        choices = np.flatnonzero(~estimate.undetermined)
        choices = choices[choices >= estimate.rows.encoding.intercept]
        if not len(choices):
            constant = "an intercept" if estimate.absorbed is None else "absorbed effects"
            raise InputError(f"the model has no estimable column besides {constant} to plot")
        return int(choices[0])
    positions = names_of(estimate.rows.encoding).resolve(column, "column").positions
    if len(positions) != 1:
        raise InputError(f"column {column!r} has {len(positions)} coefficients: name one")
    (position,) = positions
    if estimate.undetermined[position]:
        raise InputError(f"column {column!r} depends on the others, so it adds nothing to plot")
    return position


def _residual_on_others(estimate: Estimate, position: int) -> Floats:
    """A column's residual on the others, which is Z l / |l|² for its coefficient's loadings l."""
    loadings = estimate.loadings[position]
    size = linalg.norm(loadings)
    unit = estimate.basis_times((loadings / size)[:, None], "this plot")[:, 0]
    return unit / size


def projection(data: PlotData) -> Triangle:
    """The right triangle of the response, the fit and the residual."""
    estimate = data.estimate
    centred, total, _, effects, _ = estimate.variation
    if effects is None:
        raise InputError(
            "these constraints move the fitted space away from the origin, so the fit and the "
            "residual are not at a right angle: plot the fit without constraints"
        )
    origin, scope = " − ȳ" if centred else "", ""
    r_squared = f"{'R²' if centred else 'uncentred R²'} = {quality.r_squared(estimate):.4g}"
    if estimate.absorbed is not None:
        total = math.hypot(linalg.norm(effects), estimate.residual_norm)
        origin, scope = " within", " within the levels"
        r_squared = f"within R² = {quality.within_r_squared(estimate):.4g}"
    if estimate.system.is_rounding(total):
        raise InputError(f"the response does not vary{scope}, so there is no projection to draw")
    fit, residual = linalg.norm(effects), 0.0 if estimate.perfect else estimate.residual_norm
    angle = math.degrees(math.atan2(residual, fit))
    lengths = "Weighted lengths" if estimate.rows.weighted else "Lengths"
    return Triangle(
        "Projection",
        f"y{origin}",
        f"ŷ{origin}",
        total,
        fit,
        residual,
        (f"{lengths} are to scale.", f"The angle is {angle:.1f}°, and cos² = {r_squared}."),
    )
