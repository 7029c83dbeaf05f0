"""The colours, lines and axis labels that all the drawings share."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps

from perpend._table.display import cut_middle, printable

BLUE, ORANGE, GREY, NOTE = "#2b6a9e", "#d1541a", "#7d848c", "#69717a"
#: These options keep matplotlib from reading the user's labels as TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
LINES: dict[str, dict[str, Any]] = {
    "fit": {"color": ORANGE, "linewidth": 1.6, "zorder": 4},
    "trend": {"color": ORANGE, "linewidth": 1.4, "zorder": 4},
    "guide": {"color": GREY, "linewidth": 0.8, "zorder": 2},
    "contour": {"color": ORANGE, "linewidth": 0.9, "linestyle": (0, (4, 3)), "zorder": 2},
}
_FEW_COLOURS = (BLUE, ORANGE, "#1b8a6b", "#b0529b", "#c99700", "#56b4e9", "#444444")


def group_colours(count: int) -> list[Any]:
    """A colour for each of up to 20 groups."""
    if count <= len(_FEW_COLOURS):
        return list(_FEW_COLOURS[:count])
    # The map has a dark and a light shade of each hue, and the dark ones go first.
    return [colormaps["tab20"](2 * k % 20 + k // 10) for k in range(count)]


def axis_unit(*arrays: Any) -> float:
    """A power of ten to divide an axis by, where matplotlib's transforms would overflow."""
    size = float(np.nanmax(np.abs(np.concatenate(arrays)), initial=0))
    return 1.0 if not size or 1e-100 < size < 1e100 else 10.0 ** math.floor(math.log10(size))


def axis_label(text: str, unit: float, width: int) -> str:
    """A label of at most about `width` characters, which states the unit if it is not 1."""
    label = cut_middle(printable(text), width)
    return label if unit == 1 else f"{label} (in units of {unit:.0e})"
