"""The statistics of many fits, as arrays with a row for each."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend._base.arrays import Flags, Floats, Positions
from perpend._base.errors import InputError
from perpend._engine.system import rounding_limit
from perpend._inference import noise, quality, wald
from perpend._inference.distributions import two_sided_p
from perpend._inference.estimate import Estimate


class Outcome(IntEnum):
    """How solving ended, numbered as in the core's groups.h. The first two have a solution."""

    SOLVED = 0
    INACCURATE = 1
    NO_ROWS = 2
    OUT_OF_RANGE = 3
    EXTREME_WEIGHTS = 4
    #: A window is shorter than was asked for.
    TOO_FEW_ROWS = 5
    #: The formula cannot be computed on one group's rows. The core never says this.
    UNDEFINED_TERM = 6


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
    #: The rank of the absorbed effects, which `rank` leaves out. `explained_norm` counts them in.
    absorbed_rank: Positions

    @classmethod
    def unsolved(cls, count: int, size: int) -> "StackedEstimates":
        """Room for `count` fits of `size` columns."""
        rank, nobs, absorbed_rank = np.zeros((3, count), np.int64)
        coef, unit_errors = np.full((2, count, size), np.nan)
        residual, explained, rounding, evenness = np.full((4, count), np.nan)
        outcome, norms = np.full(count, Outcome.NO_ROWS, np.uint8), (residual, explained, rounding)
        return cls(outcome, rank, nobs, coef, unit_errors, *norms, evenness, absorbed_rank)

    @classmethod
    def from_core(
        cls, found: Mapping[str, Any], nobs: Positions, evenness: Floats
    ) -> "StackedEstimates":
        """The core's solutions of groups or windows, which have no absorbed effects."""
        return cls(
            found["outcome"],
            found["rank"],
            nobs,
            found["coef"].T,
            found["unit_errors"].T,
            found["residual_norm"],
            found["explained_norm"],
            found["rounding_norm"],
            evenness,
            np.zeros(len(nobs), np.int64),
        )

    def fill(self, estimate: Estimate, positions: Positions, names: tuple[str, ...]) -> None:
        """Fill in a fit for each response of an estimate. `names` are the stack's columns."""
        system, responses = estimate.system, estimate.system.responses
        self.outcome[positions] = Outcome.SOLVED if system.accurate else Outcome.INACCURATE
        self.rank[positions] = estimate.rank
        self.nobs[positions] = check_nobs(estimate.nobs)
        coef = np.where(np.isnan(estimate.coef), np.nan, responses.coef.T)
        self.coef[positions] = by_name(coef, estimate.names, names)
        self.unit_errors[positions] = by_name(estimate.unit_errors, estimate.names, names)
        self.residual_norm[positions] = responses.residual_norm
        self.explained_norm[positions] = responses.explained_norm
        self.rounding_norm[positions] = responses.rounding_norm
        self.evenness[positions] = system.weights.least / system.weights.greatest
        if (absorbed := estimate.absorbed) is not None:
            self.absorbed_rank[positions] = absorbed.rank
            explained = np.hypot(responses.explained_norm, absorbed.explained_norms)
            self.explained_norm[positions] = explained

    @property
    def total_rank(self) -> Positions:
        """The rank with the absorbed effects counted in."""
        return self.rank + self.absorbed_rank

    @property
    def solved(self) -> Flags:
        """Which fits have a solution."""
        return self.outcome <= Outcome.INACCURATE.value

    @property
    def deficient(self) -> Flags:
        """Which solutions have aliased columns, or lack some of the stack's."""
        lacking = (self.rank < self.coef.shape[1]) | np.isnan(self.unit_errors).any(axis=1)
        flags: Flags = self.solved & lacking
        return flags

    @property
    def df_resid(self) -> Positions:
        """The residual degrees of freedom, which are 0 without a solution."""
        df_resid: Positions = noise.residual_df(self.nobs, self.total_rank)
        df_resid[~self.solved] = 0
        return df_resid

    def is_rounding(self, norms: Floats) -> Flags:
        """Which of these norms, one for each fit, could be rounding noise in its response."""
        flags: Flags = norms <= rounding_limit(self.rounding_norm, self.evenness)
        return flags

    def testable(self, known_sigma: float | None) -> Flags:
        """Which fits have a noise level to test against."""
        perfect = self.is_rounding(self.residual_norm)
        flags: Flags = self.solved & noise.is_testable(self.df_resid, perfect, known_sigma)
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
    #: One column, or one for each coefficient.
    df: Floats

    def tests(self, coef: Floats, testable: Flags) -> tuple[Floats, Floats]:
        """The t statistics and their p-values."""
        t = wald.ratios(coef, np.where(testable[:, None], self.se, np.nan))
        return t, two_sided_p(t, self.df)

    def intervals(self, coef: Floats, level: float) -> Floats:
        """The lower and upper limits, along a last axis."""
        return wald.intervals(coef, self.se, self.df, level)


def by_name(values: Floats, own: tuple[str, ...], names: tuple[str, ...]) -> Floats:
    """Values whose last axis has one fit's `own` names, under the `names` of a stack, or NaN."""
    if own == names:
        return values
    positions = {name: position for position, name in enumerate(own)}
    padded = np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], axis=-1)
    return padded[..., [positions.get(name, -1) for name in names]]


def check_nobs(nobs: float) -> float:
    """Return a number of observations, if a stack can hold it."""
    if nobs >= 2**63:
        raise InputError("the frequency weights of a fit add up to 2**63 or more: check them")
    return nobs


def classical_errors(stack: StackedEstimates, known_sigma: float | None) -> StackedErrors:
    """The classical standard errors of each fit."""
    df_resid = stack.df_resid
    sigma = noise.noise_level(stack.residual_norm, df_resid, known_sigma)
    if known_sigma is not None:
        sigma = np.full(len(df_resid), sigma)
    df = np.full(len(df_resid), noise.reference_df(df_resid, known_sigma), np.float64)[:, None]
    return StackedErrors(sigma, stack.unit_errors * sigma[:, None], df)


def statuses(
    stack: StackedEstimates, errors: StackedErrors, testable: Flags
) -> NDArray[np.object_]:
    """The status of each fit: its first fault, or ``"ok"``."""
    # A short window has no degrees of freedom, and so gets its status further down.
    outcomes = [each for each in Outcome if each not in (Outcome.SOLVED, Outcome.TOO_FEW_ROWS)]
    faults = {
        **{each.name.lower().replace("_", " "): stack.outcome == each.value for each in outcomes},
        "too few rows": (stack.df_resid == 0) & (stack.deficient | ~testable),
        "too few clusters": (errors.df == 0).any(axis=1),
        "rank deficient": stack.deficient,
        "perfect fit": ~testable,
    }
    first = np.select(list(faults.values()), list(range(len(faults))), len(faults))
    return np.array([*faults, "ok"], object).take(first)
