"""Charts as SVG, whatever the caller's matplotlib settings."""

import io
import threading
import warnings

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from perpend._report.chart import Chart, Intervals
from perpend._report.drawing import draw, tick_names

#: Text stays text, so that the browser's fonts supply the scripts that matplotlib's lack.
_STYLE = {
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.edgecolor": "#555555",
    "svg.fonttype": "none",
    "svg.hashsalt": "perpend",
}
_INCHES = 5.0, 3.9
#: matplotlib reads its settings from one table for all threads.
_SETTINGS_LOCK = threading.Lock()


def chart_svg(chart: Chart) -> bytes:
    """Draw a chart on a figure of its own."""
    with _SETTINGS_LOCK, style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure, left = Figure(_INCHES), _left_margin(chart)
        draw(chart, figure.add_axes((left, 0.2, 0.97 - left, 0.68)))
        file = io.BytesIO()
        figure.savefig(file, format="svg", dpi=130, metadata={"Date": None})
    return file.getvalue()


def _left_margin(chart: Chart) -> float:
    """As a share of the width. An automatic layout would draw each figure twice."""
    if not isinstance(chart, Intervals):
        return 0.15
    font = FontProperties()
    measure = text_to_path.get_text_width_height_descent
    points = max(measure(name, font, ismath=False)[0] for name in tick_names(chart))
    return min(max(0.15, 0.03 + points / 72 / _INCHES[0]), 0.65)
