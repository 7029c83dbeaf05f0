"""The ranges of the variables that a design holds only in transforms or products."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from perpend._data.observations import Observations

#: The least and greatest value of each variable. Without any value, they are inf and -inf.
Ranges: TypeAlias = Mapping[str, tuple[float, float]]


def ranges_of(observations: Observations) -> Ranges:
    """The ranges in the used rows of positive weight. Missing values do not count."""
    used, weights, found = observations.used, observations.weights, {}
    rows = slice(None) if used is None else used
    for name, column in observations.origin.hidden.items():
        values = np.asarray(column[rows], np.float64)
        if weights is not None:
            values = values[weights[rows] > 0]
        least = np.fmin.reduce(values, initial=np.inf)
        found[name] = float(least), float(np.fmax.reduce(values, initial=-np.inf))
    return found


def merge_ranges(earlier: Ranges, later: Ranges) -> Ranges:
    """The ranges over both sets of rows."""
    merged = dict(earlier)
    for name, (least, greatest) in later.items():
        low, high = merged.get(name, (least, greatest))
        merged[name] = min(low, least), max(high, greatest)
    return merged
