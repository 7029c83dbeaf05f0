"""The statistics of many fits, as arrays with a row for each."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Flags, Floats, Positions
from perpend._engine.system import rounding_limit
from perpend._inference import noise, quality, wald
from perpend._inference.distributions import two_sided_p


class Outcome(IntEnum):
    """How solving ended, numbered as in the core's groups.h. The first two have a solution."""

    SOLVED = 0
    INACCURATE = 1
    NO_ROWS = 2
    OUT_OF_RANGE = 3
    EXTREME_WEIGHTS = 4


class StackedEstimates(NamedTuple):
    """The members of `Estimate`, with a row for each fit. An unsolved fit has rank 0 and NaN."""

    outcome: NDArray[np.uint8]
    rank: Positions
    nobs: Positions
    coef: Floats
    unit_errors: Floats
    residual_norm: Floats
    explained_norm: Floats
    rounding_norm: Floats
    #: The least positive weight over the greatest.
    evenness: Floats

    @property
    def solved(self) -> Flags:
        """Which fits have a solution."""
        return self.outcome <= Outcome.INACCURATE.value

    @property
    def deficient(self) -> Flags:
        """Which solutions have aliased columns."""
        flags: Flags = self.solved & (self.rank < self.coef.shape[1])
        return flags

    @property
    def df_resid(self) -> Positions:
        """The residual degrees of freedom, which are 0 without a solution."""
        return np.where(self.solved, noise.residual_df(self.nobs, self.rank), 0)

    def is_rounding(self, norms: Floats) -> Flags:
        """Which of these norms, one for each fit, could be rounding noise in its response."""
        flags: Flags = norms <= rounding_limit(self.rounding_norm, self.evenness)
        return flags

    def r_squared(self) -> Floats:
        """The R² of each fit, or NaN where the response does not vary."""
        total = np.hypot(self.explained_norm, self.residual_norm)
        total[self.is_rounding(total)] = np.nan
        return quality.explained_share(self.explained_norm, self.residual_norm, total)


class StackedErrors(NamedTuple):
    """The noise level, standard errors and degrees of freedom of each fit."""

    sigma: Floats
    se: Floats
    df: Floats
    testable: Flags

    def tests(self, coef: Floats) -> tuple[Floats, Floats]:
        """The t statistics and their p-values."""
        t = wald.ratios(coef, np.where(self.testable[:, None], self.se, np.nan))
        return t, two_sided_p(t, self.df[:, None])

    def intervals(self, coef: Floats, level: float) -> Floats:
        """The lower and upper limits, along a last axis."""
        return wald.intervals(coef, self.se, self.df[:, None], level)


def classical_errors(stack: StackedEstimates, known_sigma: float | None) -> StackedErrors:
    """The classical standard errors of each fit."""
    df_resid, perfect = stack.df_resid, stack.is_rounding(stack.residual_norm)
    sigma = np.full(len(df_resid), noise.noise_level(stack.residual_norm, df_resid, known_sigma))
    df = np.full(len(df_resid), noise.reference_df(df_resid, known_sigma), np.float64)
    testable = stack.solved & noise.is_testable(df_resid, perfect, known_sigma)
    return StackedErrors(sigma, stack.unit_errors * sigma[:, None], df, testable)


def statuses(stack: StackedEstimates, errors: StackedErrors) -> NDArray[np.object_]:
    """The status of each fit: its first fault, or ``"ok"``."""
    faults = {
        **{each.name.lower().replace("_", " "): stack.outcome == each for each in [*Outcome][1:]},
        "too few rows": (stack.df_resid == 0) & (stack.deficient | ~errors.testable),
        "too few clusters": errors.df == 0,
        "rank deficient": stack.deficient,
        "perfect fit": ~errors.testable,
    }
    first = np.select(list(faults.values()), list(range(len(faults))), len(faults))
    return np.array([*faults, "ok"], object).take(first)
