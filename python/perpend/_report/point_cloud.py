"""Reduces any number of rows to what can be drawn: dots or a density, and a trend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Codes, Floats, Positions
from perpend._report.chart import Cloud, Density, Line, Mark, Points
from perpend._report.known_errors import error_bars
from perpend._report.plot_data import PlotData, largest

#: More rows than this are drawn as a density.
MOST_DOTS = 2_000
NAMED_ROWS = 3
_EXTREME_ROWS = 50
_GRID = 72, 96
_TREND_BINS = 200
_FEWEST_FOR_TREND = 10


def cloud(
    data: PlotData,
    x: Floats,
    y: Floats,
    scores: Floats,
    weights: Floats | None,
    errors: Floats | None = None,
    groups: Codes | None = None,
) -> Cloud:
    """Show the rows whose `y` is defined, and name those with the largest `scores`.

    Dots grow with the `weights`. A density counts frequency weights and ignores precisions.
    """
    extreme = largest(scores, _EXTREME_ROWS)
    extreme = extreme[scores[extreme] > 0]
    named = extreme[:NAMED_ROWS]
    marks = tuple(map(Mark, x[named].tolist(), y[named].tolist(), data.labels(named)))
    shown = _defined(y)

    def dots(rows: Positions | slice, shares: Floats | None) -> Points:
        return Points(x[rows], y[rows], shares, _take(errors, rows), _take(groups, rows))

    if len(y) <= MOST_DOTS:
        shares = None if weights is None else weights[shown] / weights.max()
        return Cloud(dots(shown, shares), marks)
    counts = np.ones(len(y)) if data.frequencies is None else data.frequencies.copy()
    # The extreme rows stay dots, so the density leaves them out.
    counts[extreme] = 0
    return Cloud(dots(extreme, None), marks, _density(x[shown], y[shown], counts[shown]))


def cloud_of_data(
    data: PlotData, x: Floats, y: Floats, scores: Floats, groups: Codes | None = None
) -> Cloud:
    """Show heights that are on the response's scale, with error bars if its errors are known."""
    errors = error_bars(data.estimate, data.precisions, len(y))
    # Bars already show precisions.
    weights = data.weights if errors is None else data.frequencies
    return cloud(data, x, y, scores, weights, errors, groups)


def trend(x: Floats, y: Floats, counts: Floats | None) -> tuple[Line, ...]:
    """A local linear smooth of the means of narrow bins, if there are rows enough for one."""
    shown = _defined(y)
    x, y = x[shown], y[shown]
    counts = np.ones(len(x)) if counts is None else counts[shown]
    span = _range(x)
    place, unit = _to_unit_interval(x, span), float(np.abs(y).max()) or 1.0
    bins = _bins(place, _TREND_BINS)
    mass = np.bincount(bins, counts).astype(np.float64)
    filled = mass > 0
    if mass.sum() < _FEWEST_FOR_TREND or filled.sum() < 3:
        return ()
    mass = mass[filled]
    centres, means = (np.bincount(bins, counts * v)[filled] / mass for v in (place, y / unit))
    # The few rows at either end of a large sample would swing the curve about.
    below = np.cumsum(mass) / mass.sum()
    inner = centres[(below > 1e-3) & (below - mass / mass.sum() < 1 - 1e-3)]
    smooth = _local_lines(centres, means, mass, inner)
    return (Line(span[0] * (1 - inner) + span[1] * inner, smooth * unit, "trend"),)


def _local_lines(x: Floats, y: Floats, mass: Floats, at: Floats) -> Floats:
    """LOESS: fit a line around each of `at`, with tricube weights on the nearest bins."""
    share = 0.75 if mass.sum() <= MOST_DOTS else 0.4
    offsets = x - at[:, None]
    order = np.argsort(np.abs(offsets), axis=1)
    n_nearest = (np.cumsum(mass[order], axis=1) < share * mass.sum()).sum(axis=1)
    rows = np.arange(len(at))
    widths = 1.1 * np.abs(offsets[rows, order[rows, np.maximum(n_nearest, 1)]])
    kernel = mass * np.clip(1 - np.abs(offsets / widths[:, None]) ** 3, 0, None) ** 3
    kernel /= kernel.sum(axis=1, keepdims=True)
    centre = (kernel * offsets).sum(axis=1)
    deviations = offsets - centre[:, None]
    slopes = (kernel * deviations) @ y / (kernel * deviations**2).sum(axis=1)
    smooth: Floats = kernel @ y - slopes * centre
    return smooth


def _density(x: Floats, y: Floats, counts: Floats) -> Density:
    height, width = _GRID
    x_range, y_range = _range(x), _range(y)
    cells = _bins(_to_unit_interval(y, y_range), height) * width
    cells += _bins(_to_unit_interval(x, x_range), width)
    totals = np.bincount(cells, counts, minlength=height * width).astype(np.float64)
    return Density(totals.reshape(_GRID), x_range, y_range)


def _take(values: NDArray[Any] | None, which: Positions | slice) -> NDArray[Any] | None:
    return None if values is None else values[which]


def _defined(values: Floats) -> Positions | slice:
    """The entries that are not NaN. The minimum is NaN if any is."""
    return np.flatnonzero(~np.isnan(values)) if np.isnan(values.min()) else slice(None)


def _range(values: Floats) -> tuple[float, float]:
    """The least and the greatest value, moved apart if only rounding separates them."""
    low, high = float(values.min()), float(values.max())
    size = max(abs(low), abs(high))
    margin = 0 if high - low > 1e-14 * size else size / 10 or 1
    return low - margin, high + margin


def _to_unit_interval(values: Floats, span: tuple[float, float]) -> Floats:
    return (values - span[0]) / (span[1] - span[0])


def _bins(places: Floats, count: int) -> Positions:
    """The bin of each place from 0 to 1. The last bin includes 1."""
    return (places * (count - 1e-9)).astype(np.int64)
