"""The types of the arrays that the layers exchange."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Positions: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.int32]
Flags: TypeAlias = NDArray[np.bool_]

#: One column (1-D) or several (2-D) of float64, float32, bool, or integers of 8 to 64 bits, in
#: native byte order and with any strides or alignment. NaN marks a missing value.
Numbers: TypeAlias = NDArray[Any]
