"""The classical rules for the noise. Each takes the numbers of one fit, or arrays for many."""

import math
from typing import Any

import numpy as np


def residual_df(nobs: Any, rank: Any) -> Any:
    """The residual degrees of freedom."""
    return nobs - rank


def noise_level(residual_norm: Any, df_resid: Any, known_sigma: float | None) -> Any:
    """The known noise level, or else its estimate, which is NaN without degrees of freedom."""
    if known_sigma is not None:
        return known_sigma
    if type(df_resid) is int:
        return residual_norm / math.sqrt(df_resid) if df_resid > 0 else math.nan
    return residual_norm / np.sqrt(np.where(df_resid > 0, df_resid, np.nan))


def reference_df(df_resid: Any, known_sigma: float | None) -> Any:
    """The degrees of freedom of a classical t statistic: infinite if the noise level is known."""
    return df_resid if known_sigma is None else math.inf


def is_testable(df_resid: Any, perfect: Any, known_sigma: float | None) -> Any:
    """Whether there is a noise level to test against."""
    return (known_sigma is not None) | ((df_resid > 0) & (perfect ^ True))
