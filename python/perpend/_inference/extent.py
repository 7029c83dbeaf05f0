"""What only a look at every row can tell, reduced to O(p) numbers."""

import math
from typing import NamedTuple

from perpend import _core
from perpend._base.arrays import Floats
from perpend._inference.estimate import Estimate
from perpend._inference.robust import scores


class Extent(NamedTuple):
    """How far the fitted rows reach, and how well each is predicted from the others."""

    #: The least and greatest value in each column.
    least: Floats
    greatest: Floats
    #: The greatest norm of any row's loadings.
    reach: float
    #: The root of PRESS. NaN if a row has leverage 1.
    press_norm: float


def measure_extent(estimate: Estimate) -> Extent:
    """Read the rows, which must be unchanged."""
    partial = scores(estimate, 1.0)
    press_norm = math.sqrt(partial.squares[0]) * estimate.response_unit
    ranges = estimate.rows.run(_core.Pass(kind=_core.PassKind.survey), estimate.model).values
    size = len(estimate.names)
    return Extent(
        -ranges[1, :size],
        ranges[0, :size].copy(),
        math.sqrt(partial.reach) * estimate.model.scaling.root_weight_scale,
        math.nan if len(partial.extra) else press_norm,
    )
