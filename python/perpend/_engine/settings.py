"""The options of a fit, checked, and their form in the core."""

import math
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from perpend import _core
from perpend._base.checks import choice, real_number, remembered, whole_number
from perpend._base.errors import InputError
from perpend._base.limits import MAX_COLUMNS
from perpend._base.memory import usable_memory
from perpend._data.known_errors import WeightSource
from perpend._data.terms import TermStructure

MethodName: TypeAlias = Literal["auto", "qr", "svd"]
Collinear: TypeAlias = Literal["drop", "min_norm", "raise"]
WeightKind: TypeAlias = Literal["precision", "frequency"]
Missing: TypeAlias = Literal["raise", "drop"]

#: Below this many columns the factor is too small for memory to matter.
FEW_COLUMNS = 1_000

_METHODS = {
    "auto": _core.SolveMethod.cholesky,
    "qr": _core.SolveMethod.qr,
    "svd": _core.SolveMethod.svd,
}


class Settings(NamedTuple):
    """Every option of a fit besides its rows, constraints and covariance."""

    method: MethodName = "auto"
    rank_tol: float = _core.DEFAULT_RANK_TOLERANCE
    #: 0 stands for the default.
    threads: int = 0
    collinear: Collinear = "drop"
    frequency: bool = False
    sigma: float | None = None
    #: Whether standard errors are wanted, or only coefficients.
    inference: bool = True
    #: Whether the least norm leaves the intercept out.
    free_intercept: bool = False
    #: Whether the weights of each dependency are refined to two floats.
    exact_dependencies: bool = False
    weights_from: WeightSource = "weights"

    @property
    def correlated(self) -> bool:
        """Whether the noise has a given covariance, which makes the fit a generalised one."""
        return self.weights_from == "noise_cov"

    @property
    def weight_kind(self) -> WeightKind:
        """The kind of the weights, as users spell it."""
        return "frequency" if self.frequency else "precision"


@remembered
def read_settings(
    method: Any = "auto",
    rank_tol: Any = None,
    threads: Any = None,
    collinear: Any = "drop",
    weight_kind: Any = "precision",
    sigma: Any = None,
    weights_from: WeightSource = "weights",
    *,
    inference: bool = True,
) -> Settings:
    """Check the options that every way of fitting shares."""
    choice("collinear", collinear, ("drop", "min_norm", "raise"))
    choice("weight_kind", weight_kind, ("precision", "frequency"))
    if sigma is not None:
        sigma = real_number("sigma", sigma)
        if not 0 < sigma < math.inf:
            raise InputError(f"sigma must be positive and finite, not {sigma}")
    choice("method", method, _METHODS)
    tolerance = Settings().rank_tol if rank_tol is None else real_number("rank_tol", rank_tol)
    if not 0 <= tolerance < 1:
        raise InputError(f"rank_tol must be at least 0 and less than 1, not {rank_tol}")
    count = 0 if threads is None else min(whole_number("threads", threads, 1), 1024)
    frequency = weight_kind == "frequency"
    if frequency and weights_from != "weights":
        raise InputError(f"{weights_from} sets the weights, so leave weight_kind='frequency' out")
    settings = Settings(method, tolerance, count, collinear, frequency, sigma, inference)
    return settings._replace(weights_from=weights_from)


@lru_cache(maxsize=64)
def core_options(settings: Settings, terms: TermStructure | None = None) -> _core.SolveOptions:
    """The settings as the core takes them."""
    minimum_norm = settings.collinear == "min_norm"
    dependencies = _core.DependencyPrecision.plain
    if settings.exact_dependencies:
        dependencies = _core.DependencyPrecision.exact
    elif minimum_norm and not settings.inference:
        dependencies = _core.DependencyPrecision.optional
    options = _core.SolveOptions(
        method=_METHODS[settings.method],
        rank_tolerance=settings.rank_tol,
        minimum_norm=minimum_norm,
        free_intercept=settings.free_intercept,
        inference=settings.inference,
        dependencies=dependencies,
        frequency=settings.frequency,
    )
    if terms is None:
        return options
    return options.replace(terms=_core.TermStructure(**terms._asdict()))


def machine() -> tuple[str, int]:
    """The instruction set of the kernels in use, and the default number of threads."""
    return _core.instruction_set(), _core.default_threads()


def check_size(n_rows: int, n_columns: int, threads: int, floats_per_entry: int = 1) -> None:
    """Refuse a factor that would not fit, since the system may kill rather than say no."""
    side = min(n_rows, n_columns)
    if side > MAX_COLUMNS:
        raise InputError(
            f"X is {n_rows:,} × {n_columns:,}, and the smaller side's limit is {MAX_COLUMNS:,}"
        )
    # Each busy thread has a factor of its own, and some more wait to be merged.
    busy = min(threads or _core.default_threads(), 2 * (n_rows // n_columns))
    needed = 8 * floats_per_entry * side * n_columns * max(4, 3 + 1.5 * busy)
    if needed > usable_memory():
        raise MemoryError(
            f"factoring {n_columns:,} columns needs about {needed / 2**30:.0f} GiB, which is more "
            "than this machine has: use fewer columns or fewer threads"
        )
