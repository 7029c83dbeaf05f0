"""Draws adjusted means: dots on intervals for levels, and curves in bands for numbers."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from perpend._report.chart import GroupMeans
from perpend._report.plot_style import LITERAL, axis_label, axis_unit, group_colours
from perpend._report.scatter_drawing import group_legend
from perpend._table.display import printable, shorten

#: About this many characters fit along the horizontal axis, and this many slanted names.
_AXIS_CHARACTERS, _MOST_NAMES = 56, 30
_SLANTED: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}


def draw_means(chart: GroupMeans, ax: Axes) -> None:
    """Draw each group in a colour of its own."""
    unit = axis_unit(*(each.ravel() for each in (chart.estimates, chart.lower, chart.upper)))
    count, lines = len(chart.groups), []
    places = np.arange(len(chart.levels), dtype=float) if chart.x is None else chart.x
    order = np.argsort(places)
    for k, colour in enumerate(group_colours(count)):
        means, *limits = (
            each[k, order] / unit for each in (chart.estimates, chart.lower, chart.upper)
        )
        if chart.x is None:
            # Groups stand side by side, so that no interval hides another.
            x = places + (k - (count - 1) / 2) * min(0.1, 0.6 / count)
            ax.vlines(x, *limits, color=colour, linewidth=1.6)
            if count > 1:
                ax.plot(x, means, color=colour, linewidth=0.9, alpha=0.5)
            lines += ax.plot(x, means, "o", color=colour, markersize=4.5, zorder=3)
        else:
            ax.fill_between(places[order], *limits, color=colour, alpha=0.15, linewidth=0)
            lines += ax.plot(places[order], means, color=colour, linewidth=1.6)
    if chart.x is None:
        _name_levels(chart, ax)
    ax.set_xlabel(axis_label(chart.x_label, 1, 56), **LITERAL)
    ax.set_ylabel(axis_label(chart.y_label, unit, 40), **LITERAL)
    ax.ticklabel_format(axis="y", scilimits=(-3, 5))
    ax.locator_params(axis="y", nbins=6)
    if chart.by:
        group_legend(ax, lines, chart.by, chart.groups)


def _name_levels(chart: GroupMeans, ax: Axes) -> None:
    names = shorten([printable(level) for level in chart.levels], 22)
    named = slice(None, None, math.ceil(len(names) / _MOST_NAMES))
    is_crowded = len(names[named]) * (max(map(len, names)) + 1) > _AXIS_CHARACTERS
    slant = _SLANTED if is_crowded else {}
    ax.set_xticks(np.arange(len(names))[named], names[named], **slant, **LITERAL)
    ax.set_xlim(-0.5, len(names) - 0.5)
