"""The charts of the residuals: against fitted values and leverage, and as a Q-Q plot."""

import math

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.wording import abridged
from perpend._inference.distributions import special
from perpend._report.chart import Band, Cloud, Line, Mark, Points, Scatter
from perpend._report.plot_data import PlotData, largest
from perpend._report.point_cloud import MOST_DOTS, NAMED_ROWS, cloud, trend

_STANDARDIZED = "Standardized residual"
#: The Q-Q plot of a large fit thins the residuals, except for this many in each tail.
_TAIL = 100


def residuals(data: PlotData) -> Scatter:
    """Residuals against fitted values."""
    x, y = data.fitted, data.weighted_residuals
    notes = []
    if data.estimate.perfect:
        notes.append("The fit is perfect, so rounding noise is drawn as 0.")
    if data.estimate.instrumented:
        notes.append("Endogenous columns tilt this plot, even if the model is sound.")
    scaling = " / sigma" if data.estimate.settings.weights_from == "sigma" else " × √weight"
    return Scatter(
        "Residuals against fitted",
        f"Fitted {data.response_name}",
        "Residual" if data.precisions is None else f"Residual{scaling}",
        cloud(data, x, y, np.abs(y), data.frequencies),
        (_zero_line(x), *trend(x, y, data.frequencies)),
        notes=tuple(notes),
    )


def scale_location(data: PlotData) -> Scatter:
    """The size of the residuals against fitted values."""
    x, y = data.fitted, np.sqrt(np.abs(data.standardized))
    return Scatter(
        "Scale and location",
        f"Fitted {data.response_name}",
        f"√|{_STANDARDIZED.lower()}|",
        cloud(data, x, y, y, data.frequencies),
        trend(x, y, data.frequencies),
        notes=_undrawn_note(data),
    )


def leverage(data: PlotData) -> Scatter:
    """Residuals against leverage, with contours of Cook's distance."""
    x, y = data.measure("leverage"), data.standardized
    distances = data.measure("cooks_distance")
    return Scatter(
        "Residuals against leverage",
        "Leverage",
        _STANDARDIZED,
        cloud(data, x, y, distances, data.frequencies),
        (_zero_line(x), *_contours(x[~np.isnan(y)], distances, data.estimate.total_rank)),
        notes=_undrawn_note(data),
    )


def qq(data: PlotData) -> Scatter:
    """The ordered residuals against normal quantiles, with a pointwise band."""
    values = data.standardized
    ordered, last_ranks = _ordered(values, data.frequencies)
    size = last_ranks[-1]
    ranks = _spaced_ranks(size, MOST_DOTS if size <= MOST_DOTS else _TAIL)
    x = _normal_scores(ranks, size)
    named = largest(np.abs(values), NAMED_ROWS)
    places = _normal_scores(_outer_ranks(values[named], ordered, last_ranks), size)
    marks = tuple(map(Mark, places.tolist(), values[named].tolist(), data.labels(named)))
    return Scatter(
        "Normal Q-Q",
        "Normal quantile",
        _STANDARDIZED,
        Cloud(Points(x, ordered[np.searchsorted(last_ranks, ranks)]), marks),
        (Line(x[[0, -1]], x[[0, -1]], "guide"),),
        (_normal_band(size),),
        _undrawn_note(data),
    )


def _ordered(values: Floats, counts: Floats | None) -> tuple[Floats, Floats]:
    """The defined values in order, and the rank, from 1, of the last repeat of each."""
    size = len(values) - np.count_nonzero(np.isnan(values))
    if counts is None:
        return np.sort(values)[:size], np.arange(1.0, size + 1)
    order = np.argsort(values)[:size]
    return values[order], np.cumsum(counts[order])


def _outer_ranks(values: Floats, ordered: Floats, last_ranks: Floats) -> Floats:
    """The most extreme rank of each value, since a repeated value has several."""
    first = np.searchsorted(ordered, values, "left")
    last = np.searchsorted(ordered, values, "right") - 1
    return np.where(values > 0, last_ranks[last], np.where(first, last_ranks[first - 1], 0) + 1)


def _spaced_ranks(size: float, tail: int) -> Floats:
    """All the ranks in each tail, and between them some whose normal scores are evenly spaced."""
    ends = np.arange(1.0, min(tail, size) + 1)
    outermost = -_normal_scores(ends[:1], size)[0]
    between = np.ceil(size * special().ndtr(np.linspace(-outermost, outermost, 3 * tail)))
    return np.unique(np.concatenate([ends, between, size + 1 - ends]))


def _normal_scores(ranks: Floats, size: float) -> Floats:
    """Blom's approximation to the means of the order statistics."""
    scores: Floats = special().ndtri((ranks - 0.375) / (size + 0.25))
    return scores


def _normal_band(size: float) -> Band:
    """The pointwise 95% band. The k-th least of n uniform numbers is Beta(k, n + 1 − k)."""
    ranks = _spaced_ranks(size, 15)
    lower, upper = (
        special().ndtri(special().betaincinv(ranks, size + 1 - ranks, tail))
        for tail in (0.025, 0.975)
    )
    return Band(_normal_scores(ranks, size), lower, upper, "95% pointwise band")


def _contours(leverages: Floats, distances: Floats, rank: int) -> list[Line]:
    """Contours of Cook's distance at 0.5 and 1, or at a lower level if no row comes near."""
    greatest = float(np.nanmax(distances, initial=0))
    if not greatest:
        return []
    levels = [0.5, 1.0]
    if greatest < 0.25:
        decade = 10.0 ** math.floor(math.log10(greatest))
        levels = [decade * next((step for step in (5, 2) if step * decade <= greatest), 1)]
    top = min(1.3 * float(leverages.max()), 1.0)
    h = np.geomspace(top / 1000, top, 200)
    label = "Cook's distance " + " and ".join(f"{level:g}" for level in levels)
    return [
        Line(h, sign * np.sqrt(level * rank * (1 - h) / h), "contour", label)
        for level in levels
        for sign in (1, -1)
    ]


def _zero_line(x: Floats) -> Line:
    return Line(np.array([x.min(), x.max()]), np.zeros(2), "guide")


def _undrawn_note(data: PlotData) -> tuple[str, ...]:
    lacking = np.flatnonzero(np.isnan(data.standardized))
    if not len(lacking):
        return ()
    names = abridged([repr(label) for label in data.labels(lacking[:NAMED_ROWS])], len(lacking))
    return (f"Not drawn, for a leverage of 1: {'row' if len(lacking) == 1 else 'rows'} {names}.",)
