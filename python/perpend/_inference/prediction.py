"""Predictions at new rows, and their intervals."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.errors import EstimabilityWarning, InputError, warn
from perpend._data.array_design import as_rows
from perpend._data.known_errors import NewErrors
from perpend._data.places import RowError
from perpend._engine import linalg
from perpend._engine.label_coding import code_labels
from perpend._engine.rows import MemoryRows
from perpend._engine.settings import Settings
from perpend._inference import effects
from perpend._inference.collinearity import dependencies
from perpend._inference.covariance.classical import Covariance
from perpend._inference.distributions import check_level, critical_value
from perpend._inference.estimate import Estimate
from perpend._table.table import Table

if TYPE_CHECKING:
    from perpend._inference.fitted_range import FittedRange

_FLOAT64 = np.dtype(np.float64)
#: So few rows are quicker to make dense than to screen for those that may not be estimable.
_FEW_ROWS = 256
_CELLS_AT_ONCE = 1 << 20
_ROWS_AT_ONCE = 1 << 14
INTERVAL_COLUMNS = ("fit", "se_fit", "ci_lower", "ci_upper", "pi_lower", "pi_upper")


def read_new(estimate: Estimate, new: Any, weights: Any = None, response: Any = None) -> MemoryRows:
    """Encode new rows as the fit encoded its own."""
    observations = estimate.rows.encoding.encode(
        new, weights=weights, response=response, label_reader=code_labels
    )
    rows = MemoryRows(observations, estimate.rows.threads)
    if estimate.absorbed is not None:
        effects.check_levels(estimate, rows)
    return rows


def predict_used(estimate: Estimate, rows: MemoryRows) -> Floats:
    """Predict each complete row, with NaN where that is not estimable."""
    if estimate.full_rank:
        values = rows.evaluate(estimate.model, "fitted")[:, 0]
        if not np.isfinite(values).all():
            rows.check_values()
    elif estimate.absorbed is None and rows.n_used > _FEW_ROWS:
        values = _predict_with_aliased(estimate, rows)
    else:
        values = np.empty(rows.n_used)
        for part, design in rows.chunks():
            functions, base = _as_functions(estimate, rows, part, design)
            values[part] = base + estimate.values(functions)
    if estimate.absorbed is not None:
        values[~estimate.absorbed.linked(rows.cells())] = np.nan
    return values


def _predict_with_aliased(estimate: Estimate, rows: MemoryRows) -> Floats:
    """Only the rows that may not be estimable are made dense."""
    values, positions = rows.evaluate(estimate.model, "fitted")[:, 0], rows.positions()
    null_space = estimate.system.null_space
    step = max(_CELLS_AT_ONCE // len(null_space.aliased), _FEW_ROWS)
    plain = [
        null_space.plainly_estimable(rows.view(positions[start : start + step]), rows.threads)
        for start in range(0, len(positions), step)
    ]
    doubtful = np.flatnonzero(~(np.concatenate(plain) & np.isfinite(values)))
    for part, design in rows.replace(used=positions[doubtful]).chunks():
        values[doubtful[part]] = estimate.values(design)
    return values


def _as_functions(
    estimate: Estimate, rows: MemoryRows, part: slice, design: Floats
) -> tuple[Floats, Floats | float]:
    """Some rows as functions of the coefficients, and what absorbed effects add to their values."""
    if estimate.absorbed is None:
        return design, 0.0
    model, positions = estimate.model, rows.positions(part)
    within = rows.evaluate_as_new(model, "within", positions)
    fitted = rows.evaluate_as_new(model, "fitted", positions)[:, 0]
    base = fitted - model.values(within, None, rows.threads)
    if not estimate.full_rank:
        weights = estimate.system.weights
        within = estimate.system.null_space.snapped(within, (weights.num_rows / weights.sum) ** 0.5)
    return within, base


def predict(estimate: Estimate, new: Any) -> Floats:
    """Predict each row, with NaN where a value is missing or the prediction is not estimable."""
    encoding = estimate.rows.encoding
    width = len(encoding.names) - encoding.intercept
    is_plain = encoding.formula is None and not encoding.absorbed and estimate.full_rank
    is_float = type(new) is np.ndarray and new.dtype is _FLOAT64
    if is_plain and is_float and (matrix := as_rows(new, width)).shape[1:] == (width,):
        # A bad value shows in its prediction, which spares clean arrays a scan of their own.
        values = estimate.model.predict(matrix, encoding.intercept, estimate.rows.threads)
        # A search of the flags as bytes takes a third of the time of `all`.
        if False not in np.isfinite(values).tobytes():
            return values
    rows = read_new(estimate, new)
    values = predict_used(estimate, rows)
    warn_inestimable(estimate, rows, values)
    return rows.spread(values)


def predict_interval(
    estimate: Estimate,
    covariance: Covariance,
    fitted_range: "FittedRange | None",
    new: Any,
    level: float,
    weights: Any,
    sigma: Any,
) -> Table:
    """Intervals for the mean at each new row, and for a new response there."""
    check_level(level)
    if estimate.absorbed is not None and not estimate.rows.readable:
        estimate.rows.in_memory("an interval counts the leverage of the absorbed effects, which")
    _check_new_noise(estimate, weights, sigma)
    if estimate.absorbed is not None and not covariance.classical:
        raise InputError(
            "an interval needs the variance of the absorbed effects, and a robust covariance "
            "covers only the slopes: use with_cov('classical'), or predict"
        )
    rows = read_new(estimate, new, weights if sigma is None else NewErrors(sigma))
    noise = np.broadcast_to(_new_noise(estimate, rows, sigma is not None), rows.n_used)
    columns = np.empty((len(INTERVAL_COLUMNS), rows.n_used))
    far = np.zeros(rows.n_used, bool)
    for part, values, errors, sizes, df in _means(estimate, covariance, rows):
        width = critical_value(level, df)
        narrow, wide = width * errors, width * np.hypot(errors, noise[part])
        limits = values - narrow, values + narrow, values - wide, values + wide
        columns[:, part] = values, errors, *limits
        if fitted_range is not None:
            far[part] = (sizes > fitted_range.max_row_norm * (1 + 1e-9)) | np.isnan(values)
    warn_inestimable(estimate, rows, columns[0])
    table: dict[str, Any] = dict(zip(INTERVAL_COLUMNS, map(rows.spread, columns), strict=True))
    notes = []
    if not covariance.classical:
        notes.append("Prediction intervals add the pooled residual variance to the robust se_fit.")
    if estimate.settings.correlated:
        notes.append("Prediction intervals are for noise that is independent of the fitted rows'.")
    if fitted_range is None:
        table["extrapolated"] = np.full(rows.observations.n_rows, np.nan)
        notes.append("Extrapolation cannot be judged, because the fit saw its rows only once.")
    else:
        outside = table["extrapolated"] = np.zeros(rows.observations.n_rows, bool)
        outside[rows.positions()] = far | rows.take(fitted_range.outside(rows.observations))
    return Table(table, index=rows.observations.table_index, notes=notes)


class _Means(NamedTuple):
    """The predictions at some used rows. They and their errors are NaN where not estimable."""

    part: slice
    values: Floats
    errors: Floats
    #: The classical errors for a noise level of 1.
    sizes: Floats
    df: Floats | float


def _means(estimate: Estimate, covariance: Covariance, rows: MemoryRows) -> Iterator[_Means]:
    """The used rows in runs, so that loadings and temporaries stay small."""
    if covariance.classical and estimate.basis_gives_loadings and rows.n_used > _FEW_ROWS:
        # Only the norms of the loadings count, and those need no dense rows.
        values, sizes = predict_used(estimate, rows), rows.loading_norms(estimate.model)
        for start in range(0, rows.n_used, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            errors = np.where(np.isnan(values[part]), np.nan, covariance.scale * sizes[part])
            yield _Means(part, values[part], errors, sizes[part], covariance.df)
        return
    linked = None if estimate.absorbed is None else estimate.absorbed.linked(rows.cells())
    for part, design in rows.chunks():
        functions, base = _as_functions(estimate, rows, part, design)
        projection = estimate.project(functions)
        values, loadings = base + projection.values, projection.loadings
        sizes, lost = linalg.row_norms(loadings), ~projection.estimable
        if linked is not None:
            lost |= ~linked[part]
            sizes = np.hypot(sizes, effects.unit_errors_at(estimate, rows, rows.positions(part)))
        errors = covariance.scale * sizes if covariance.classical else covariance.errors(loadings)
        values[lost] = errors[lost] = np.nan
        yield _Means(part, values, errors, sizes, covariance.df_of(loadings))


def warn_inestimable(estimate: Estimate, rows: MemoryRows, values: Floats) -> None:
    """Warn of the complete rows whose predictions are NaN."""
    if not estimate.aliased and estimate.absorbed is None:
        return
    lost = np.flatnonzero(np.isnan(values))
    if not len(lost):
        return
    warn(
        f"{len(lost):,} of the predictions, the first in row {rows.positions()[lost[0]]}, are "
        f"not estimable and are NaN: {why_inestimable(estimate, rows, lost[0])}",
        EstimabilityWarning,
    )


def why_inestimable(estimate: Estimate, rows: MemoryRows, index: int) -> str:
    """Why one of the complete rows has no prediction."""
    if estimate.absorbed is None or estimate.absorbed.linked(rows.cells())[index]:
        return f"the fitted rows had {'; '.join(dependencies(estimate))}"
    return "the fitted rows do not determine the sum of that row's absorbed effects"


def _check_new_noise(estimate: Estimate, weights: Any, sigma: Any) -> None:
    """Refuse arguments that leave the spread of a new response unknown, or give it twice."""
    settings = estimate.settings
    if sigma is not None and weights is not None:
        raise InputError("weights and sigma both give the spread of a new response: give only one")
    if sigma is not None and settings.sigma is None:
        raise InputError("sigma is for a fit with known errors, and this one estimates the noise")
    if sigma is None and weights is None and estimate.rows.weighted and not settings.frequency:
        raise InputError(
            f"{why_spread_varies(settings)}: pass {spread_argument(settings)}, as a number, a "
            "vector or the name of a column"
        )


def spread_argument(settings: Settings) -> str:
    """The argument that best gives the spread of a weighted fit's new responses."""
    return "weights" if settings.sigma is None or settings.weights_from == "weights" else "sigma"


def why_spread_varies(settings: Settings) -> str:
    """Why the intervals of a weighted fit need that argument."""
    if spread_argument(settings) == "sigma":
        return "each fitted row had an error of its own, so a new response needs one too"
    if settings.correlated:
        return "a new response needs a weight, which is 1 / its variance in the units of noise_cov"
    return "the fit is weighted, so the spread of a new response depends on its weight"


def _new_noise(estimate: Estimate, rows: MemoryRows, as_sigma: bool) -> Floats | float:
    """The standard deviation of each new response, from the vector in the role of the weights."""
    if as_sigma:
        weights: Floats = rows.take(rows.observations.weighted_by("sigma").weights)
        return 1 / np.sqrt(weights)
    return estimate.sigma / np.sqrt(_new_weights(estimate, rows))


def _new_weights(estimate: Estimate, rows: MemoryRows) -> Floats | float:
    weights = rows.weights()
    if weights is None:
        return 1.0
    for row in np.flatnonzero(~((weights > 0) & np.isfinite(weights))):
        raise RowError(
            f"{rows.observations.origin.weights_name} is {weights[row]:g} in",
            rows.positions()[row],
            ": a new response needs a positive, finite weight",
        )
    # A count says how often a row occurs, and nothing of one response's spread.
    return 1.0 if estimate.settings.frequency else weights
