"""Draws charts on matplotlib axes, without pyplot."""

import io
import math
import threading
import warnings
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Polygon
from matplotlib.textpath import text_to_path

from perpend._base.arrays import Floats
from perpend._report.chart import Chart, Cloud, Intervals, Mark, Scatter, Triangle
from perpend._table.display import cut_middle, printable, shorten

_BLUE, _ORANGE, _GREY, _NOTE = "#2b6a9e", "#d1541a", "#7d848c", "#69717a"
_SHADES = LinearSegmentedColormap.from_list("perpend", ["#a9c8e2", "#4a88ba", "#0d2f52"])
#: These options keep matplotlib from reading the user's labels as TeX.
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_LINES: dict[str, dict[str, Any]] = {
    "fit": {"color": _ORANGE, "linewidth": 1.6, "zorder": 4},
    "trend": {"color": _ORANGE, "linewidth": 1.4, "zorder": 4},
    "guide": {"color": _GREY, "linewidth": 0.8, "zorder": 2},
    "contour": {"color": _ORANGE, "linewidth": 0.9, "linestyle": (0, (4, 3)), "zorder": 2},
}
#: More dots than this are rasterized, which keeps a vector file small.
_MOST_VECTOR_DOTS = 600
#: Text stays text, so that the browser's fonts supply the scripts that matplotlib's lack.
_SVG_STYLE = {
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.edgecolor": "#555555",
    "svg.fonttype": "none",
    "svg.hashsalt": "perpend",
}
_SVG_INCHES = 5.0, 3.9
#: matplotlib reads its settings from one table for all threads.
_SETTINGS_LOCK = threading.Lock()


def draw(chart: Chart, ax: Axes) -> None:
    """Draw any chart, with its title above and its notes below."""
    notes = list(chart.notes)
    if isinstance(chart, Scatter):
        _scatter(chart, ax)
        if chart.cloud.density is not None:
            notes.append("Darker cells hold more rows. Dots are the most extreme.")
        if chart.cloud.points.shares is not None:
            notes.append("Larger dots have more weight.")
        if chart.cloud.points.errors is not None:
            notes.append("Bars reach one known standard deviation each way.")
    elif isinstance(chart, Intervals):
        _intervals(chart, ax)
    else:
        _triangle(chart, ax)
    # The padding leaves a line for the legend.
    ax.set_title(
        chart.title, loc="left", y=1, pad=18, fontweight="bold", fontsize="medium", **_LITERAL
    )
    ax.spines[["top", "right"]].set_visible(False)
    if notes:
        ax.annotate(
            "\n".join(cut_middle(printable(note), 66) for note in notes),
            (0.5, 0),
            (0, -3),
            xycoords=ax.xaxis.label if ax.axison else "axes fraction",
            textcoords="offset points",
            ha="center",
            va="top",
            fontsize="small",
            color=_NOTE,
            **_LITERAL,
        )


def _axis_unit(*arrays: Any) -> float:
    """A power of ten to divide an axis by, where matplotlib's transforms would overflow."""
    size = float(np.nanmax(np.abs(np.concatenate(arrays)), initial=0))
    return 1.0 if not size or 1e-100 < size < 1e100 else 10.0 ** math.floor(math.log10(size))


def _axis_label(text: str, unit: float, width: int) -> str:
    label = cut_middle(printable(text), width)
    return label if unit == 1 else f"{label} (in units of {unit:.0e})"


def _scatter(chart: Scatter, ax: Axes) -> None:
    points, _, density = chart.cloud
    x_unit = _axis_unit(density.x_range if density else points.x)
    y_unit = _axis_unit(density.y_range if density else points.y)
    for band, alpha in zip(chart.bands[::-1], (0.3, 0.12), strict=False):
        color = _ORANGE if len(chart.bands) > 1 else _GREY
        limits = band.x / x_unit, band.lower / y_unit, band.upper / y_unit
        ax.fill_between(*limits, color=color, alpha=alpha, linewidth=0, label=band.label)
        if density is not None:
            ax.plot(limits[0], np.transpose(limits[1:]), color=color, linewidth=0.6, zorder=3)
    _cloud(chart.cloud, ax, x_unit, y_unit)
    for line in chart.lines:
        if line.role in ("fit", "trend"):
            ax.plot(line.x / x_unit, line.y / y_unit, label=line.label, **_LINES[line.role])
    ax.use_sticky_edges = False
    ax.margins(0.06, 0.08)
    ax.autoscale()
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    for line in chart.lines:
        if line.role in ("guide", "contour"):
            ax.plot(line.x / x_unit, line.y / y_unit, label=line.label, **_LINES[line.role])
    _marks([Mark(x / x_unit, y / y_unit, label) for x, y, label in chart.cloud.marks], ax)
    ax.set_xlabel(_axis_label(chart.x_label, x_unit, 56), **_LITERAL)
    ax.set_ylabel(_axis_label(chart.y_label, y_unit, 40), **_LITERAL)
    ax.ticklabel_format(scilimits=(-3, 5))
    ax.locator_params(nbins=6)
    _legend(ax)


def _cloud(cloud: Cloud, ax: Axes, x_unit: float, y_unit: float) -> None:
    (x, y, shares, errors), _, density = cloud
    if density is not None:
        (left, right), (bottom, top) = density.x_range, density.y_range
        ax.imshow(
            np.ma.masked_equal(density.counts, 0),
            _SHADES,
            LogNorm(1, max(float(density.counts.max()), 2)),
            aspect="auto",
            interpolation="none",
            origin="lower",
            extent=(left / x_unit, right / x_unit, bottom / y_unit, top / y_unit),
        )
    if errors is not None:
        bars: dict[str, Any] = {
            "fmt": "none",
            "ecolor": _BLUE,
            "elinewidth": 0.8,
            "alpha": 0.55,
            "zorder": 2.5,
        }
        ax.errorbar(
            x / x_unit, y / y_unit, errors / y_unit, rasterized=len(x) > _MOST_VECTOR_DOTS, **bars
        )
    size = 9 if density is not None or len(x) > 300 else 18
    ax.scatter(
        x / x_unit,
        y / y_unit,
        size if shares is None else size * (0.25 + 3 * shares),
        color=_BLUE,
        alpha=0.55 if len(x) > 300 else 0.8,
        linewidths=0,
        zorder=3,
        rasterized=len(x) > _MOST_VECTOR_DOTS,
    )


def _marks(marks: list[Mark], ax: Axes) -> None:
    """Write each name on the inner side of its dot, moving it clear of those before it."""
    taken: list[Floats] = []
    for x, y, label in marks:
        place = ax.transLimits.transform((x, y))
        side, inward = np.where(place > 0.5, -1, 1)
        moved = False
        while any((np.abs(place - other) < (0.34, 0.055)).all() for other in taken):
            place[1] += inward * 0.06
            moved = True
        taken.append(place)
        ax.annotate(
            cut_middle(printable(label), 20),
            (x, y),
            (place[0] + side * (0.04 if moved else 0.02), place[1]),
            textcoords="axes fraction",
            arrowprops={"arrowstyle": "-", "color": _GREY, "linewidth": 0.6} if moved else None,
            ha="left" if side > 0 else "right",
            va="center",
            fontsize="small",
            bbox={"facecolor": ax.get_facecolor(), "alpha": 0.75, "linewidth": 0, "pad": 0.6},
            zorder=5,
            in_layout=False,
            **_LITERAL,
        )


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
            text.set(**_LITERAL)


def _tick_names(chart: Intervals) -> list[str]:
    """The names as the axis shows them."""
    return shorten([printable(name) for name in chart.names], 26)


def _intervals(chart: Intervals, ax: Axes) -> None:
    unit = _axis_unit(chart.estimates, chart.lower, chart.upper)
    rows = np.arange(len(chart.names))
    ax.axvline(0, **_LINES["guide"])
    ax.hlines(rows, chart.lower / unit, chart.upper / unit, color=_BLUE, linewidth=1.6)
    ax.plot(chart.estimates / unit, rows, "o", color=_BLUE, markersize=4.5, zorder=3)
    for row in rows[np.isnan(chart.estimates)]:
        ax.text(0, row, " aliased", va="center", fontsize="small", color=_NOTE)
    size = "x-small" if len(rows) > 16 else "medium"
    ax.set_yticks(rows, _tick_names(chart), fontsize=size, **_LITERAL)
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.set_xlabel(_axis_label(chart.x_label, unit, 56), **_LITERAL)
    ax.ticklabel_format(axis="x", scilimits=(-3, 5))
    ax.locator_params(axis="x", nbins=5)


def _triangle(chart: Triangle, ax: Axes) -> None:
    """Draw the triangle upright, on a plane in perspective that stands for the fitted space."""
    across, up = chart.fit / chart.response, chart.residual / chart.response
    left, right = -0.45, max(across, 0.35) + 0.6
    corners = [(left, -0.22), (right - 0.25, -0.22), (right, 0.13), (left + 0.25, 0.13)]
    ax.add_patch(Polygon(corners, facecolor=_BLUE, edgecolor=_BLUE, alpha=0.13))
    corner = min(0.05, across / 2, up / 2)
    ax.plot([across - corner] * 2 + [across], [0, corner, corner], **_LINES["guide"])
    top, foot = (across, up), (across, 0.0)
    sides = [
        ((0.0, 0.0), top, _NOTE, chart.response_label, chart.response, (-6, 6), "right", "bottom"),
        ((0.0, 0.0), foot, _BLUE, chart.fit_label, chart.fit, (0, -6), "center", "top"),
        (foot, top, _ORANGE, "e", chart.residual, (7, 0), "left", "center"),
    ]
    for start, end, color, name, length, offset, horizontal, vertical in sides:
        if math.dist(start, end) > 0.005:
            arrow = {"arrowstyle": "-|>", "color": color, "lw": 1.6, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", end, start, arrowprops=arrow)
        middle = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
        font = {"color": color, "ha": horizontal, "va": vertical, **_LITERAL}
        ax.annotate(f"|{name}| = {length:.4g}", middle, offset, textcoords="offset points", **font)
    ax.text(left + 0.06, -0.205, "fitted space", color=_BLUE, fontsize="small", va="bottom")
    ax.update_datalim([top])
    ax.margins(0.02)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()


def chart_svg(chart: Chart) -> bytes:
    """Draw a chart as SVG, whatever the caller's matplotlib settings."""
    with _SETTINGS_LOCK, style.context(_SVG_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure, left = Figure(_SVG_INCHES), _left_margin(chart)
        draw(chart, figure.add_axes((left, 0.2, 0.97 - left, 0.68)))
        file = io.BytesIO()
        figure.savefig(file, format="svg", dpi=130, metadata={"Date": None})
    return file.getvalue()


def _left_margin(chart: Chart) -> float:
    """The left margin as a share of the width. Automatic layout would draw each figure twice."""
    if not isinstance(chart, Intervals):
        return 0.15
    font = FontProperties()
    measure = text_to_path.get_text_width_height_descent
    points = max(measure(name, font, ismath=False)[0] for name in _tick_names(chart))
    return min(max(0.15, 0.03 + points / 72 / _SVG_INCHES[0]), 0.65)
