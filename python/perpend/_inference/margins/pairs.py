"""Estimates the differences between many pairs of functions."""

import numpy as np

from perpend._base.arrays import Floats, Positions
from perpend._engine import linalg
from perpend._inference.estimate import Estimate, Projection

#: A difference is projected afresh if it is this much smaller than its two sides.
_MOST_CANCELLATION = 64


class Differences:
    """Projects k functions, and not their k² differences, except where that would lose digits."""

    def __init__(self, estimate: Estimate, functions: Floats, origin: int) -> None:
        self._estimate, self._functions = estimate, functions
        # Measuring from one of them takes out what they share, such as a large mean.
        self._sides = sides = estimate.project(functions - functions[origin])
        self._sizes, self._estimable = linalg.row_norms(sides.loadings), sides.estimable

    def between(self, later: Positions, earlier: Positions) -> Projection:
        """Each later function less its earlier one."""
        found = Projection(*(member[later] - member[earlier] for member in self._sides))
        values, sizes = np.abs(self._sides.values), self._sizes
        again = ~(self._estimable[later] & self._estimable[earlier])
        again |= _MOST_CANCELLATION * np.abs(found.values) < values[later] + values[earlier]
        again |= (
            _MOST_CANCELLATION * linalg.row_norms(found.loadings) < sizes[later] + sizes[earlier]
        )
        if again.any():
            functions = self._functions[later[again]] - self._functions[earlier[again]]
            for member, exact in zip(found, self._estimate.project(functions), strict=True):
                member[again] = exact
        return found
