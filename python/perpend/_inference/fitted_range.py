"""The range of the fitted rows, which judges extrapolation, and their PRESS."""

import math
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Flags, Floats, Positions
from perpend._data.ranges import Ranges
from perpend._engine import linalg
from perpend._engine.passes import column_ranges
from perpend._engine.rows import MemoryRows
from perpend._inference.estimate import Estimate
from perpend._inference.leverage import high_leverage, score_products


class FittedRange(NamedTuple):
    """The range of the fitted rows, and how well each is predicted from the others."""

    #: The least and greatest value in each column.
    least: Floats
    greatest: Floats
    #: The greatest norm of any row's loadings.
    max_row_norm: float
    #: The root of PRESS. NaN if a row has leverage 1.
    press_norm: float
    #: The range of each variable that has no column of its own. Older saved models lack them.
    hidden: Ranges

    def outside(self, rows: MemoryRows, part: slice, design: Floats, columns: Positions) -> Flags:
        """Which of some used rows leave the range of a hidden variable, or of one of `columns`."""
        positions, hidden = rows.positions(part), rows.observations.origin.hidden
        least, greatest = self.least[columns], self.greatest[columns]
        crossed = (design.min(axis=0)[columns] < least) | (design.max(axis=0)[columns] > greatest)
        flags = _beyond(design[:, columns[crossed]], least[crossed], greatest[crossed]).any(axis=1)
        for name in hidden.keys() & self.hidden.keys():
            flags |= _beyond(hidden[name][positions].astype(np.float64), *self.hidden[name])
        return np.asarray(flags)


def _beyond(values: Floats, least: Floats | float, greatest: Floats | float) -> Flags:
    # A transform may round a fitted row differently when it meets it again.
    margin = np.nan_to_num(1e-12 * greatest - 1e-12 * least, posinf=0, neginf=0)
    return (values < least - margin) | (values > greatest + margin)


def measure_range(estimate: Estimate) -> FittedRange:
    """Read the rows, which must be unchanged."""
    measure = _correlated_norms if estimate.settings.correlated else _independent_norms
    rows, norms = estimate.rows, measure(estimate)
    hidden = rows.hidden_ranges() if rows.encoding.hidden_variables else {}
    return FittedRange(*column_ranges(rows, estimate.model), *norms, hidden)


def _correlated_norms(estimate: Estimate) -> tuple[float, float]:
    """The greatest norm of a row's loadings. Correlated rows have no PRESS."""
    return float(linalg.row_norms(estimate.basis_times(None, "the fitted range")).max()), math.nan


def _independent_norms(estimate: Estimate) -> tuple[float, float]:
    """The greatest norm of a row's loadings, and the root of PRESS."""
    sums = score_products(estimate, 1.0)
    press_norm = sums.residual_norm
    if estimate.informative_nobs < estimate.nobs:
        press_norm = math.nan
    elif high := high_leverage(estimate, sums):
        errors = high.inflated_residuals(1.0)
        press_norm = math.hypot(press_norm, linalg.norm(errors) * estimate.model.response_unit)
    return sums.max_row_norm, press_norm
