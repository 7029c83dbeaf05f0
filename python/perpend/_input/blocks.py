"""The forms in which the core reads columns, where they lie and without a copy."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Positions: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]
Flags: TypeAlias = NDArray[np.bool_]

#: One column (1-D) or several (2-D) of float64, float32, bool, or integers of 8 to 64 bits, in
#: native byte order and with any strides or alignment. NaN marks a missing value.
Numbers: TypeAlias = NDArray[Any]


class Coded(NamedTuple):
    """The columns ``table[codes] * factor[:, None]``, which are never formed.

    `codes` is contiguous, and a negative code is a missing value. `table` has a row for each
    level. `factor` is one column, or None for a plain category.
    """

    codes: Codes
    table: Floats
    factor: Numbers | None = None


Block: TypeAlias = Numbers | Coded
