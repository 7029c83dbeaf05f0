"""Draws estimates with their intervals: one to a row, or as a path along the levels of a term."""

import math
import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from perpend._base.arrays import Floats
from perpend._report.chart import Intervals
from perpend._report.plot_style import BLUE, LINES, LITERAL, NOTE, axis_label, axis_unit
from perpend._table.display import printable, shorten

#: About this many characters fit along the horizontal axis.
_AXIS_CHARACTERS = 52
_NAME_WIDTH = 34


def tick_names(chart: Intervals) -> list[str]:
    """The names as the axis shows them."""
    if chart.along:
        return [re.sub(r"^-", "−", name).removesuffix(".0") for name in chart.names]
    return shorten([printable(name) for name in chart.names], _NAME_WIDTH)


def draw_intervals(chart: Intervals, ax: Axes) -> None:
    """Draw each estimate as a dot on its interval, and each baseline as a hollow dot."""
    unit = axis_unit(chart.estimates, chart.lower, chart.upper)
    places = np.arange(len(chart.names), dtype=float)
    (_as_path if chart.along else _as_rows)(chart, ax, places, unit)
    is_baseline = np.isin(places, chart.baselines)
    for chosen, face in (~is_baseline, BLUE), (is_baseline, ax.get_facecolor()):
        if chosen.any():
            xy = places[chosen], chart.estimates[chosen] / unit
            size = 4.5 if len(places) <= 60 else 2.5
            ax.plot(*(xy if chart.along else xy[::-1]), "o", c=BLUE, mfc=face, ms=size, zorder=3)
    for place in places[np.isnan(chart.estimates)]:
        words: dict[str, Any] = {"fontsize": "small", "color": NOTE}
        if chart.along:
            ax.text(place, 0, " aliased", rotation=90, ha="center", va="bottom", **words)
        else:
            ax.text(0, place, " aliased", va="center", **words)


def _as_rows(chart: Intervals, ax: Axes, rows: Floats, unit: float) -> None:
    ax.axvline(0, **LINES["guide"])
    ax.hlines(rows, chart.lower / unit, chart.upper / unit, color=BLUE, linewidth=1.6)
    size = "x-small" if len(rows) > 16 else "medium"
    ax.set_yticks(rows, tick_names(chart), fontsize=size, **LITERAL)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.set_xlabel(axis_label(chart.x_label, unit, 56), **LITERAL)
    ax.ticklabel_format(axis="x", scilimits=(-3, 5))
    ax.locator_params(axis="x", nbins=5)


def _as_path(chart: Intervals, ax: Axes, places: Floats, unit: float) -> None:
    """The levels are evenly spaced, so that a code such as 999 for "never" squeezes no others."""
    ax.axhline(0, **LINES["guide"])
    width = 1.6 if len(places) <= 60 else 0.7
    ax.vlines(places, chart.lower / unit, chart.upper / unit, color=BLUE, linewidth=width)
    ax.plot(places, chart.estimates / unit, color=BLUE, linewidth=0.8, alpha=0.45)
    names = tick_names(chart)
    step = math.ceil(len(names) * (max(map(len, names)) + 1) / _AXIS_CHARACTERS)
    named = slice(min(chart.baselines, default=0) % step, None, step)
    ax.set_xticks(places[named], names[named], **LITERAL)
    ax.set_xlim(-0.6, len(places) - 0.4)
    ax.set_xlabel(axis_label(chart.along, 1, 56), **LITERAL)
    ax.set_ylabel(axis_label(chart.x_label, unit, 40), **LITERAL)
    ax.ticklabel_format(axis="y", scilimits=(-3, 5))
    ax.locator_params(axis="y", nbins=6)
