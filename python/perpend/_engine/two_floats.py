"""Small matrices in two floats, for products whose terms cancel."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from perpend import _core
from perpend._base.arrays import Floats
from perpend._engine.linalg import long_product, long_sum

ROUNDOFF = 2.0**-53
#: The rounding error of a sum in two floats, relative to the size of its terms.
NOISE = 2.0**-100


@dataclass(frozen=True, slots=True)
class TwoFloats:
    """The matrix ``high + low``, of which `high` is the rounded value."""

    high: Floats
    low: Floats

    @classmethod
    def of(cls, matrix: Floats) -> "TwoFloats":
        """A matrix that one float holds exactly."""
        return cls(matrix, np.zeros(matrix.shape))

    @classmethod
    def from_core(cls, record: _core.TwoFloats) -> "TwoFloats":
        """The matrix that a record of the core holds."""
        return cls(record.high, record.low)

    def to_core(self) -> _core.TwoFloats:
        """The same matrix as a record of the core."""
        return _core.TwoFloats(high=self.high, low=self.low)

    @property
    def T(self) -> "TwoFloats":
        """The transpose."""
        return TwoFloats(self.high.T, self.low.T)

    def __getitem__(self, index: Any) -> "TwoFloats":
        return TwoFloats(self.high[index], self.low[index])

    def __add__(self, other: "TwoFloats") -> "TwoFloats":
        high, lost = long_sum(self.high, other.high)
        return TwoFloats(*long_sum(high, lost + (self.low + other.low)))

    def __sub__(self, other: "TwoFloats") -> "TwoFloats":
        return self + TwoFloats(-other.high, -other.low)

    def __matmul__(self, other: "TwoFloats") -> "TwoFloats":
        high, low = long_product(self.high, other.high)
        return TwoFloats(*long_sum(high, low + (self.high @ other.low + self.low @ other.high)))

    def above(self, other: "TwoFloats") -> "TwoFloats":
        """These rows, and then the other's."""
        high, low = np.concatenate([self.high, other.high]), np.concatenate([self.low, other.low])
        return TwoFloats(high, low)
