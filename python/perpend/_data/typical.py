"""The values at which adjusted means hold a variable."""

import math
from typing import Any, NamedTuple

import numpy as np

from perpend._base.arrays import Floats
from perpend._data.labels import Labels


class Typical(NamedTuple):
    """The mean of a variable in some rows, or its levels if it holds labels."""

    #: NaN for labels, and if no row has a value.
    mean: float
    #: All the labels, or the numbers if there are at most two. Otherwise None.
    distinct: frozenset[Any] | None
    size: float = 0.0

    @classmethod
    def of_labels(cls, labels: Labels) -> "Typical":
        """The levels that occur."""
        present = np.flatnonzero(labels.present()).tolist()
        return cls(math.nan, frozenset(labels.levels[code] for code in present))

    @classmethod
    def of_numbers(cls, values: Floats, repeats: Floats | None) -> "Typical":
        """The mean of the finite values, each as often as `repeats` says."""
        if not (finite := np.isfinite(values)).all():
            values, repeats = values[finite], None if repeats is None else repeats[finite]
        if not len(values):
            return cls(math.nan, frozenset())
        size = len(values) if repeats is None else float(repeats.sum())
        # Measured from one of the values, the mean of a constant is exact.
        deviations = values - values[0]
        mean = values[0] + (deviations if repeats is None else deviations * repeats).sum() / size
        other = values[(deviations != 0).argmax()]
        has_two = ((deviations == 0) | (values == other)).all()
        distinct = frozenset([float(values[0]), float(other)]) if has_two else None
        return cls(float(mean), distinct, size)

    def merge(self, other: "Typical") -> "Typical":
        """Summarise both sets of rows."""
        distinct, size = None, self.size + other.size
        if self.distinct is not None and other.distinct is not None:
            distinct = self.distinct | other.distinct
            distinct = None if size and len(distinct) > 2 else distinct
        if not (self.size and other.size):
            return Typical((self if self.size else other).mean, distinct, size)
        return Typical(self.mean + (other.mean - self.mean) * (other.size / size), distinct, size)
