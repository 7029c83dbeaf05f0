"""The statistics of many fits, as arrays with a row for each."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perpend._input.blocks import Flags, Floats, Positions
from perpend._stats import inference, quality
from perpend._stats.covariance import Covariance
from perpend._stats.distributions import two_sided_p
from perpend._stats.estimate import _UNEVEN_WEIGHTS, Estimate
from perpend._stats.settings import Settings


class Outcome(IntEnum):
    """How solving ended, numbered as in the core's groups.h. The first two have a solution."""

    SOLVED = 0
    INACCURATE = 1
    NO_ROWS = 2
    OUT_OF_RANGE = 3
    EXTREME_WEIGHTS = 4


class Stack(NamedTuple):
    """What `Estimate` holds of one fit. A fit without a solution has rank 0 and NaN."""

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
        return self.outcome <= Outcome.INACCURATE

    @property
    def deficient(self) -> Flags:
        """Which solutions have aliased columns."""
        flags: Flags = self.solved & (self.rank < self.coef.shape[1])
        return flags

    @property
    def df_resid(self) -> Positions:
        """The residual degrees of freedom, which are 0 without a solution."""
        return np.where(self.solved, self.nobs - self.rank, 0)

    def is_rounding(self, norms: Floats) -> Flags:
        """`Estimate.is_rounding` for each fit."""
        return norms <= self.rounding_norm * np.sqrt(np.minimum(1, _UNEVEN_WEIGHTS * self.evenness))

    def r_squared(self) -> Floats:
        """That of each fit, or NaN where the response does not vary."""
        total = np.hypot(self.explained_norm, self.residual_norm)
        total[self.is_rounding(total)] = np.nan
        return quality.explained_share(self.explained_norm, self.residual_norm, total)


class _Alike(Estimate):
    """Fits that differ only in their numbers, so that the rules for one apply to all at once."""

    perfect = False

    def __init__(
        self, stack: Stack, which: Any, df: int, perfect: bool, settings: Settings
    ) -> None:
        norms: Any = stack.residual_norm[which, None]
        self.residual_norm = norms
        self.unit_errors = stack.unit_errors[which]
        self.df_resid = df
        self.perfect = perfect
        self.settings = settings


class _Reference(Covariance):
    """All that a test needs of a covariance, once the standard errors are known."""

    def __init__(self, df: float, testable: bool) -> None:
        self.df = df
        self.untestable = "" if testable else "the status gives the reason"


class Errors(NamedTuple):
    """The noise level of each fit, its standard errors, and how it tests them."""

    sigma: Floats
    se: Floats
    df: Floats
    testable: Flags

    def tests(self, coef: Floats) -> tuple[Floats, Floats]:
        """The t statistics and their p-values."""
        t, p = np.empty((2, *coef.shape))
        for which, reference, values, errors in self._alike(coef):
            ratios = inference.t_statistics(values, errors, reference)
            t[which] = ratios.reshape(len(which), -1)
            p[which] = two_sided_p(ratios, reference.df).reshape(len(which), -1)
        return t, p

    def intervals(self, coef: Floats, level: float) -> Floats:
        """The lower and upper limits, along a last axis."""
        limits = np.empty((*coef.shape, 2))
        for which, reference, values, errors in self._alike(coef):
            found = inference.intervals(values, errors, reference, level)
            limits[which] = found.reshape(len(which), -1, 2)
        return limits

    def _alike(self, coef: Floats) -> Iterator[tuple[Positions, Covariance, Floats, Floats]]:
        for which, df, testable in _classes(self.df, self.testable):
            yield which, _Reference(df, testable), coef[which].ravel(), self.se[which].ravel()


def classical_errors(stack: Stack, settings: Settings) -> Errors:
    """Those that `Covariance` gives each fit."""
    count = len(stack.rank)
    found = Errors(np.empty(count), np.empty_like(stack.coef), np.empty(count), stack.solved)
    for which, df, perfect in _classes(stack.df_resid, stack.is_rounding(stack.residual_norm)):
        estimate = _Alike(stack, which, df, perfect, settings)
        covariance = Covariance(estimate)
        found.sigma[which] = np.ravel(estimate.sigma)
        found.se[which] = inference.standard_errors(estimate, covariance)
        found.df[which] = covariance.df
        found.testable[which] &= not covariance.untestable
    return found


def statuses(stack: Stack, errors: Errors) -> NDArray[np.object_]:
    """The first thing that is amiss with each fit, or ``"ok"``."""
    faults = {
        **{each.name.lower().replace("_", " "): stack.outcome == each for each in [*Outcome][1:]},
        "too few rows": (stack.df_resid == 0) & (stack.deficient | ~errors.testable),
        "too few clusters": errors.df == 0,
        "rank deficient": stack.deficient,
        "perfect fit": ~errors.testable,
    }
    first = np.select(list(faults.values()), list(range(len(faults))), len(faults))
    return np.array([*faults, "ok"], object).take(first)


def _classes(numbers: NDArray[Any], flags: Flags) -> Iterator[tuple[Positions, Any, bool]]:
    """The positions that share each pair of a number and a flag, with that pair."""
    order = np.lexsort((flags, numbers))
    numbers, flags = numbers[order], flags[order]
    starts = np.flatnonzero((numbers[1:] != numbers[:-1]) | (flags[1:] != flags[:-1])) + 1
    for first, which in zip((0, *starts), np.split(order, starts), strict=True):
        yield which, numbers[first].item(), bool(flags[first])
