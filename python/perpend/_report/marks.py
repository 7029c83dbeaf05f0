"""Writes the names of rows beside their dots, where they cover nothing."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation, Text

from perpend._base.arrays import Floats

#: Right and left come first, since they read best.
_DIRECTIONS = np.array([(1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1), (0, 1), (0, -1)])
#: In points, from a dot to the edge of its name. All but the first get a line to the dot.
_DISTANCES = np.array([6, 14, 22, 32, 44, 60, 80, 110])
_CLEARANCE = 3.0
#: What a place costs for each point of distance, for each dot and each point of a line that it
#: covers, and for covering another name or leaving the axes.
_DISTANCE_COST, _DOT_COST, _LINE_COST, _CLASH_COST = 0.01, 10.0, 0.1, 1e6


class MarkPlacer(Artist):
    """Moves the names each time that the axes are drawn, since only then is their size known."""

    zorder = 0

    def __init__(self, names: Sequence[Annotation], dots: Floats, lines: Floats) -> None:
        super().__init__()
        self._names, self._dots, self._lines = names, dots, lines
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        """Give each name in turn its cheapest place. It draws nothing itself."""
        ax, pixels = self.axes, np.asarray(renderer.points_to_pixels(1.0), float)
        assert isinstance(ax, Axes)
        dots, lines = (ax.transData.transform(xy) / pixels for xy in (self._dots, self._lines))
        low, high = ax.bbox.get_points() / pixels
        distances = _DISTANCES.repeat(len(_DIRECTIONS))
        directions = np.tile(_DIRECTIONS, (len(_DISTANCES), 1))
        edges = directions * (distances / np.hypot(*directions.T))[:, None]
        taken: list[tuple[Floats, Floats]] = []
        for name in self._names:
            dot = ax.transData.transform(name.xy) / pixels
            half = np.array(Text.get_window_extent(name, renderer).size) / pixels / 2
            centres = dot + edges + directions * half
            clashes = ((centres - half < low) | (centres + half > high)).any(axis=1).astype(float)
            for centre, size in taken:
                clashes += (np.abs(centres - centre) < half + size + 1).all(axis=1)
            costs = _CLASH_COST * clashes + _DISTANCE_COST * distances
            costs += _DOT_COST * _count_within(dots, centres, half + _CLEARANCE)
            costs += _LINE_COST * _count_within(lines, centres, half + 1)
            best = int(costs.argmin())
            taken.append((centres[best], half))
            name.xyann = tuple(centres[best] - dot)
            if name.arrow_patch is not None:
                name.arrow_patch.set_visible(bool(distances[best] > _DISTANCES[0]))


def _count_within(points: Floats, centres: Floats, half: Floats) -> Floats:
    """The number of points in the box about each centre."""
    across, up = (np.abs(points[:, k] - centres[:, k, None]) < half[k] for k in range(2))
    counts: Floats = (across & up).sum(axis=1, dtype=float)
    return counts
