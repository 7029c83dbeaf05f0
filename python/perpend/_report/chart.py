"""What a plot shows, as plain numbers and text that are ready to draw."""

from typing import Literal, NamedTuple

from perpend._base.arrays import Codes, Floats


class Points(NamedTuple):
    """A dot for each of some rows."""

    x: Floats
    y: Floats
    #: Each dot's weight as a share of the heaviest, if the weights are to show.
    shares: Floats | None = None
    #: The known standard deviation of each dot's height, if it is to have an error bar.
    errors: Floats | None = None
    #: Each dot's position among the groups of its chart, if it has any.
    groups: Codes | None = None


class Density(NamedTuple):
    """The number of rows in each cell of a grid whose first row is the lowest."""

    counts: Floats
    x_range: tuple[float, float]
    y_range: tuple[float, float]


class Mark(NamedTuple):
    """A row that is named on the plot."""

    x: float
    y: float
    label: str


class Cloud(NamedTuple):
    """The rows of a scatter plot. With a density, only the extreme rows are drawn as points."""

    points: Points
    marks: tuple[Mark, ...]
    density: Density | None = None


class Line(NamedTuple):
    """A curve. Guides and contours do not affect the limits of the axes."""

    x: Floats
    y: Floats
    role: Literal["fit", "trend", "guide", "contour"]
    label: str = ""


class Band(NamedTuple):
    """The region between two curves."""

    x: Floats
    lower: Floats
    upper: Floats
    label: str


class Scatter(NamedTuple):
    """Rows on two axes, with the lines and bands that they are read against."""

    title: str
    x_label: str
    y_label: str
    cloud: Cloud
    lines: tuple[Line, ...] = ()
    #: From the outermost inwards.
    bands: tuple[Band, ...] = ()
    notes: tuple[str, ...] = ()
    #: A variable and its levels. Each has a colour, a line and, if there are any bands, a band.
    by: str = ""
    groups: tuple[str, ...] = ()
    #: Whether x counts days since 1970, and so is labelled with dates.
    x_is_days: bool = False


class Intervals(NamedTuple):
    """Named estimates, each with its limits."""

    title: str
    x_label: str
    names: list[str]
    estimates: Floats
    lower: Floats
    upper: Floats
    notes: tuple[str, ...] = ()
    #: The positions of the levels that others are measured from.
    baselines: tuple[int, ...] = ()
    #: The variable whose levels the names are, if they run along the horizontal axis.
    along: str = ""


class GroupMeans(NamedTuple):
    """Means with their limits. Each matrix has a row for each group and a column for each level."""

    title: str
    x_label: str
    y_label: str
    levels: tuple[str, ...]
    #: The levels as numbers, if they lie along a scale.
    x: Floats | None
    by: str
    groups: tuple[str, ...]
    estimates: Floats
    lower: Floats
    upper: Floats
    notes: tuple[str, ...] = ()


class Triangle(NamedTuple):
    """The lengths of the response, the fitted values and the residuals."""

    title: str
    response_label: str
    fit_label: str
    response: float
    fit: float
    residual: float
    notes: tuple[str, ...] = ()


Chart = Scatter | Intervals | GroupMeans | Triangle
