"""Draws charts on matplotlib axes, without pyplot."""

import io
import math
import threading
import warnings
from collections.abc import Callable
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Polygon
from matplotlib.textpath import text_to_path

from perpend._report.chart import Chart, GroupMeans, Intervals, Scatter, Triangle
from perpend._report.interval_drawing import draw_intervals, tick_names
from perpend._report.means_drawing import draw_means
from perpend._report.plot_style import BLUE, LINES, LITERAL, NOTE, ORANGE
from perpend._report.scatter_drawing import cloud_notes, draw_scatter
from perpend._table.display import cut_middle, printable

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
    _DRAWERS[type(chart)](chart, ax)
    notes = [*chart.notes, *(cloud_notes(chart.cloud) if isinstance(chart, Scatter) else ())]
    # The padding leaves a line for the legend.
    ax.set_title(
        chart.title, loc="left", y=1, pad=18, fontweight="bold", fontsize="medium", **LITERAL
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
            color=NOTE,
            **LITERAL,
        )


def _triangle(chart: Triangle, ax: Axes) -> None:
    """Draw the triangle upright, on a plane in perspective that stands for the fitted space."""
    across, up = chart.fit / chart.response, chart.residual / chart.response
    left, right = -0.45, max(across, 0.35) + 0.6
    corners = [(left, -0.22), (right - 0.25, -0.22), (right, 0.13), (left + 0.25, 0.13)]
    ax.add_patch(Polygon(corners, facecolor=BLUE, edgecolor=BLUE, alpha=0.13))
    corner = min(0.05, across / 2, up / 2)
    ax.plot([across - corner] * 2 + [across], [0, corner, corner], **LINES["guide"])
    top, foot = (across, up), (across, 0.0)
    sides = [
        ((0.0, 0.0), top, NOTE, chart.response_label, chart.response, (-6, 6), "right", "bottom"),
        ((0.0, 0.0), foot, BLUE, chart.fit_label, chart.fit, (0, -6), "center", "top"),
        (foot, top, ORANGE, "e", chart.residual, (7, 0), "left", "center"),
    ]
    for start, end, color, name, length, offset, horizontal, vertical in sides:
        if math.dist(start, end) > 0.005:
            arrow = {"arrowstyle": "-|>", "color": color, "lw": 1.6, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", end, start, arrowprops=arrow)
        middle = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
        font = {"color": color, "ha": horizontal, "va": vertical, **LITERAL}
        ax.annotate(f"|{name}| = {length:.4g}", middle, offset, textcoords="offset points", **font)
    ax.text(left + 0.06, -0.205, "fitted space", color=BLUE, fontsize="small", va="bottom")
    ax.update_datalim([top])
    ax.margins(0.02)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()


_DRAWERS: dict[type, Callable[[Any, Axes], None]] = {
    Scatter: draw_scatter,
    Intervals: draw_intervals,
    GroupMeans: draw_means,
    Triangle: _triangle,
}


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
    if not isinstance(chart, Intervals) or chart.along:
        return 0.15
    font = FontProperties()
    measure = text_to_path.get_text_width_height_descent
    points = max(measure(name, font, ismath=False)[0] for name in tick_names(chart))
    return min(max(0.15, 0.03 + points / 72 / _SVG_INCHES[0]), 0.65)
