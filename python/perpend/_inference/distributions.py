"""Reference distributions. Infinite degrees of freedom stand for a known noise level."""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from perpend._base.arrays import Floats
from perpend._base.checks import real_number
from perpend._base.errors import InputError
from perpend._base.wording import counted


@dataclass(frozen=True)
class Test:
    """The result of a hypothesis test.

    Attributes
    ----------
    statistic
        NaN if the test is not available.
    df
        The degrees of freedom: two for F, one for χ². Only CR2 gives fractions.
    p
        The probability, under the hypothesis, of a statistic at least as extreme.
    distribution
        The name of the reference distribution, such as ``"F"`` or ``"chi2"``.
    reason
        Why the test is not available, or else empty.
    interval, level
        The limits and the coverage of the interval that a bootstrap of one restriction gives.
        Otherwise None.
    draws
        The number of bootstrap samples behind `p`, or else None.
    """

    statistic: float
    df: tuple[float, ...]
    p: float
    distribution: str
    reason: str = ""
    interval: tuple[float, float] | None = None
    level: float | None = None
    draws: int | None = None

    __test__ = False  # pytest would otherwise collect it from users' test modules.

    def __str__(self) -> str:
        name = self.distribution + (
            f"({', '.join(str(round(df, 2)) for df in self.df)})" if self.df else ""
        )
        if self.reason:
            return f"{name} is not available: {self.reason}"
        least = 1 / self.draws if self.draws else 1e-300
        p = f"p < {least:.4g}" if self.p < least else f"p = {self.p:.4g}"
        text = f"{name} = {self.statistic:.6g}, {p}"
        if self.draws:
            text += f" ({counted(self.draws, 'draw')})"
        if self.interval and self.level:
            lower, upper = self.interval
            text += f", {100 * self.level:.10g}% interval [{lower:.6g}, {upper:.6g}]"
        return text


@cache
def special() -> ModuleType:
    """SciPy's special functions, which take longer to import than most fits do."""
    import scipy.special

    return scipy.special


def two_sided_p(t: Floats, df: float | Floats) -> Floats:
    """The p-values of t statistics."""
    tail: Floats = special().stdtr(df, np.copysign(t, -1.0))
    tail += tail
    return tail


def check_level(level: Any) -> None:
    """Refuse a level of confidence that is not a probability."""
    if not 0 < real_number("level", level) < 1:
        raise InputError(f"level must lie between 0 and 1, as 0.95 does, not {level}")


def critical_value(level: Any, df: float | Floats) -> Any:
    """The half-width, in standard errors, of a two-sided interval."""
    check_level(level)
    tail = (1 - level) / 2
    return _upper_quantile(tail, df) if isinstance(df, np.ndarray) else _known_quantile(tail, df)


def _upper_quantile(tail: float, df: Any) -> Any:
    functions = special()
    t = -functions.stdtrit(df, tail)
    # Before SciPy 1.17 that keeps 11 digits, and a Newton step on the tail gives the rest. The step
    # needs few digits of the density, so a large df can stand for an infinite one.
    finite = np.minimum(df, 1e9)
    with np.errstate(all="ignore"):
        decay = (finite + 1) / 2 * np.log1p(t * t / finite)
        density = np.exp(-decay - functions.betaln(finite / 2, 0.5)) / np.sqrt(finite)
        step = (functions.stdtr(df, -t) - tail) / density
    return t + np.where(np.isfinite(step), step, 0.0)


# A loop of small fits asks for the same few, and each takes longer than such a fit.
_known_quantile = lru_cache(maxsize=256, typed=True)(_upper_quantile)


def chi2_test(statistic: float, df: int, reason: str = "") -> Test:
    """Refer a statistic to χ², unless there is a `reason` why it is undefined."""
    if reason:
        return Test(math.nan, (df,), math.nan, "chi2", reason)
    return Test(statistic, (df,), float(special().chdtrc(df, statistic)), "chi2")


def f_test(statistic: float, df_num: int, df_den: float, reason: str = "") -> Test:
    """Refer a statistic to F, unless there is a `reason` why it is undefined."""
    if reason:
        return Test(math.nan, (df_num, df_den), math.nan, "F", reason)
    return Test(statistic, (df_num, df_den), float(special().fdtrc(df_num, df_den, statistic)), "F")
