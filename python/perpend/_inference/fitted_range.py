"""The range of the fitted rows, which judges extrapolation, and their PRESS."""

import math
from typing import NamedTuple

import numpy as np

from perpend._base.arrays import Flags, Floats
from perpend._data.column_groups import group_width, rows_beyond
from perpend._data.observations import Observations
from perpend._data.ranges import Ranges
from perpend._engine import linalg
from perpend._engine.passes import column_ranges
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

    def outside(self, new: Observations) -> Flags:
        """Which rows leave the range of a variable. Incomplete rows get any answer."""
        flags, hidden = np.zeros(new.n_rows, bool), new.origin.hidden
        telling = np.array(new.encoding.telling_columns(self.hidden), np.int64)
        least, greatest = np.full(len(self.least), -np.inf), np.full(len(self.least), np.inf)
        least[telling], greatest[telling] = _widened(self.least[telling], self.greatest[telling])
        stop = int(new.encoding.intercept)
        for group in new.column_groups:
            columns = slice(stop, stop := stop + group_width(group))
            flags |= rows_beyond(group, least[columns], greatest[columns], new.n_rows)
        for name in hidden.keys() & self.hidden.keys():
            limits = _widened(*np.array(self.hidden[name], np.float64)[:, None])
            flags |= rows_beyond(hidden[name], *limits, new.n_rows)
        return flags


def _widened(least: Floats, greatest: Floats) -> tuple[Floats, Floats]:
    # A transform may round a fitted row differently when it meets it again.
    margin = np.nan_to_num(1e-12 * greatest - 1e-12 * least, posinf=0, neginf=0)
    return least - margin, greatest + margin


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
