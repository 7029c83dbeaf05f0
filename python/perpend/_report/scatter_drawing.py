"""Draws rows as dots or a density, with their lines, bands and names."""

from collections.abc import Iterator
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array

from perpend._base.arrays import Floats
from perpend._report.chart import Cloud, Density, Scatter
from perpend._report.marks import MarkPlacer
from perpend._report.plot_style import (
    BLUE,
    GREY,
    LINES,
    LITERAL,
    ORANGE,
    axis_label,
    axis_unit,
    group_colours,
)
from perpend._table.display import cut_middle, printable, shorten

_SHADES = LinearSegmentedColormap.from_list("perpend", ["#a9c8e2", "#4a88ba", "#0d2f52"])
#: Under coloured lines, a density is grey.
_GREYS = LinearSegmentedColormap.from_list("perpend_grey", ["#e4e6e8", "#8d949b"])
#: More dots than this are rasterized, which keeps a vector file small.
_MOST_VECTOR_DOTS = 600
#: The days since 1970 of about the years 1000 to 9000. matplotlib has no dates beyond 1 to 9999.
_DATES_DRAWN = -350_000, 2_500_000


def draw_scatter(chart: Scatter, ax: Axes) -> None:
    """Draw the rows, and what they are read against."""
    points, density = chart.cloud.points, chart.cloud.density
    x_unit = axis_unit(density.x_range if density else points.x)
    y_unit = axis_unit(density.y_range if density else points.y)
    colours = group_colours(len(chart.groups))
    _bands(chart, ax, x_unit, y_unit, colours)
    _cloud(chart.cloud, ax, x_unit, y_unit, colours)
    fitted = [line for line in chart.lines if line.role in ("fit", "trend")]
    for group, line in enumerate(fitted):
        style = LINES[line.role] | ({"color": colours[group]} if colours else {})
        ax.plot(line.x / x_unit, line.y / y_unit, label=line.label, **style)
    group_lines = ax.lines[-len(colours) :]
    ax.use_sticky_edges = False
    ax.margins(0.06, 0.08)
    ax.autoscale()
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    for line in chart.lines:
        if line.role in ("guide", "contour"):
            ax.plot(line.x / x_unit, line.y / y_unit, label=line.label, **LINES[line.role])
    _marks(chart, ax, np.array([x_unit, y_unit]))
    ax.set_xlabel(axis_label(chart.x_label, x_unit, 56), **LITERAL)
    ax.set_ylabel(axis_label(chart.y_label, y_unit, 40), **LITERAL)
    ax.ticklabel_format(scilimits=(-3, 5))
    ax.locator_params(nbins=6)
    if chart.x_is_days:
        _date_axis(ax)
    if colours:
        group_legend(ax, group_lines, chart.by, chart.groups)
    else:
        _legend(ax)


def cloud_notes(cloud: Cloud) -> Iterator[str]:
    """How to read the dots."""
    if cloud.density is not None:
        yield "Darker cells hold more rows. Dots are the most extreme."
    if cloud.points.shares is not None:
        yield "Larger dots have more weight."
    if cloud.points.errors is not None:
        yield "Bars reach one known standard deviation each way."


def _bands(chart: Scatter, ax: Axes, x_unit: float, y_unit: float, colours: list[Any]) -> None:
    if colours:
        styles = [(band, colour, 0.18) for band, colour in zip(chart.bands, colours, strict=False)]
    else:
        colour = ORANGE if len(chart.bands) > 1 else GREY
        styles = list(zip(chart.bands[::-1], [colour] * 2, (0.3, 0.12), strict=False))
    for band, colour, alpha in styles:
        limits = band.x / x_unit, band.lower / y_unit, band.upper / y_unit
        ax.fill_between(*limits, color=colour, alpha=alpha, linewidth=0, label=band.label)
        if chart.cloud.density is not None and not colours:
            ax.plot(limits[0], np.transpose(limits[1:]), color=colour, linewidth=0.6, zorder=3)


def _cloud(cloud: Cloud, ax: Axes, x_unit: float, y_unit: float, colours: list[Any]) -> None:
    (x, y, shares, errors, groups), _, density = cloud
    if density is not None:
        (left, right), (bottom, top) = density.x_range, density.y_range
        ax.imshow(
            np.ma.masked_equal(density.counts, 0),
            _GREYS if colours else _SHADES,
            LogNorm(1, max(float(density.counts.max()), 2)),
            aspect="auto",
            interpolation="none",
            origin="lower",
            extent=(left / x_unit, right / x_unit, bottom / y_unit, top / y_unit),
        )
    colour = to_rgba_array(colours)[groups] if colours else BLUE
    is_raster = len(x) > _MOST_VECTOR_DOTS
    if errors is not None:
        bars: dict[str, Any] = {"ecolor": colour, "elinewidth": 0.8, "alpha": 0.55, "zorder": 2.5}
        ax.errorbar(
            x / x_unit, y / y_unit, errors / y_unit, fmt="none", rasterized=is_raster, **bars
        )
    size = 9 if density is not None or len(x) > 300 else 18
    ax.scatter(
        x / x_unit,
        y / y_unit,
        size if shares is None else size * (0.25 + 3 * shares),
        color=colour,
        alpha=0.55 if len(x) > 300 else 0.8,
        linewidths=0,
        zorder=3,
        rasterized=is_raster,
    )


def _marks(chart: Scatter, ax: Axes, units: Floats) -> None:
    """Write the names of the marked rows, and leave it to a `MarkPlacer` to move them."""
    points, marks, density = chart.cloud
    names = [
        ax.annotate(
            cut_middle(printable(label), 24),
            (x / units[0], y / units[1]),
            (0, 0),
            textcoords="offset points",
            arrowprops={"arrowstyle": "-", "color": GREY, "lw": 0.6, "shrinkA": 0, "shrinkB": 3},
            ha="center",
            va="center",
            fontsize="small",
            zorder=5,
            in_layout=False,
            **LITERAL,
        )
        for x, y, label in marks
    ]
    dots = [np.column_stack(points[:2]), *([] if density is None else [_filled_cells(density)])]
    lines = [np.empty((0, 2)), *(_along(line.x, line.y) for line in chart.lines)]
    ax.add_artist(MarkPlacer(names, np.vstack(dots) / units, np.vstack(lines) / units))


def _filled_cells(density: Density) -> Floats:
    """The centre of each cell that holds a row."""
    shares = (np.argwhere(density.counts) + 0.5) / density.counts.shape
    low, high = np.transpose([density.x_range, density.y_range])
    centres: Floats = low * (1 - shares[:, ::-1]) + high * shares[:, ::-1]
    return centres


def _along(x: Floats, y: Floats) -> Floats:
    """Points along a line, close enough that a name cannot lie between them."""
    places, known = np.linspace(0, len(x) - 1, 400), np.arange(len(x))
    return np.column_stack([np.interp(places, known, x), np.interp(places, known, y)])


def _date_axis(ax: Axes) -> None:
    """Label days since 1970 as dates, unless matplotlib has been set to count from another day."""
    # The module has no type annotations.
    dates: Any = matplotlib.dates
    left, right = ax.get_xlim()
    if _DATES_DRAWN[0] < left < right < _DATES_DRAWN[1] and dates.get_epoch().startswith("1970"):
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator, usetex=False))


def group_legend(ax: Axes, lines: Any, by: str, groups: tuple[str, ...]) -> None:
    """The groups in a column to the right of the axes, where they hide no dot."""
    legend = ax.legend(
        lines,
        [""] * len(groups),
        title=cut_middle(printable(by), 20),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        alignment="left",
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        borderaxespad=0,
        handlelength=1.4,
    )
    legend.get_title().set(**LITERAL)
    # Passed to `legend`, a label that starts with an underscore could be left out.
    labels = shorten([printable(label) for label in groups], 20)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)


def _legend(ax: Axes) -> None:
    """One entry for each label, in a row above the axes, where it hides no dot."""
    handles, labels = ax.get_legend_handles_labels()
    entries = {label: handle for handle, label in zip(handles, labels, strict=True)}
    if entries:
        legend = ax.legend(
            entries.values(),
            entries,
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=2,
            frameon=False,
            fontsize="small",
            borderaxespad=0,
            borderpad=0.3,
            columnspacing=1,
            handlelength=1.6,
        )
        for text in legend.get_texts():
            text.set(**LITERAL)
