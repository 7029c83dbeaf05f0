"""The options of a fit, checked."""

import math
from typing import Any, Literal, NamedTuple, TypeAlias

from perpend import _core
from perpend._base.checks import choice, real_number, remembered
from perpend._base.errors import InputError
from perpend._engine.options import core_options, thread_count

Collinear: TypeAlias = Literal["drop", "min_norm", "raise"]
WeightKind: TypeAlias = Literal["precision", "frequency"]
Missing: TypeAlias = Literal["raise", "drop"]


class Settings(NamedTuple):
    """All that shapes a fit besides its rows, constraints and covariance."""

    options: _core.SolveOptions
    threads: int
    collinear: Collinear
    frequency: bool
    sigma: float | None


@remembered
def read_settings(
    method: Any, rank_tol: Any, threads: Any, collinear: Any, weight_kind: Any, sigma: Any
) -> Settings:
    """Check the options that every way of fitting shares."""
    choice("collinear", collinear, ("drop", "min_norm", "raise"))
    choice("weight_kind", weight_kind, ("precision", "frequency"))
    if sigma is not None:
        sigma = real_number("sigma", sigma)
        if not 0 < sigma < math.inf:
            raise InputError(f"sigma must be positive and finite, not {sigma}")
    options = core_options(method, rank_tol, collinear == "min_norm", True)
    return Settings(options, thread_count(threads), collinear, weight_kind == "frequency", sigma)
