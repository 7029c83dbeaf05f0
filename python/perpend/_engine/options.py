"""Checks the options that reach the core."""

from typing import Any, Literal, TypeAlias

from perpend import _core
from perpend._base.checks import choice, real_number, remembered, whole_number
from perpend._base.errors import InputError
from perpend._base.limits import MAX_COLUMNS, physical_memory

MethodName: TypeAlias = Literal["auto", "qr", "svd"]

#: Below this many columns the factor is too small for memory to matter.
FEW_COLUMNS = 1_000

_METHODS = {
    "auto": _core.SolveMethod.cholesky,
    "qr": _core.SolveMethod.qr,
    "svd": _core.SolveMethod.svd,
}


def thread_count(threads: Any) -> int:
    """The count as the core takes it, where 0 is the default."""
    return 0 if threads is None else min(whole_number("threads", threads, 1), 1024)


@remembered
def core_options(
    method: Any, rank_tol: Any, minimum_norm: bool, inference: bool
) -> _core.SolveOptions:
    """Build the core's options."""
    choice("method", method, _METHODS)
    tolerance = (
        _core.DEFAULT_RANK_TOLERANCE if rank_tol is None else real_number("rank_tol", rank_tol)
    )
    if not 0 <= tolerance < 1:
        raise InputError(f"rank_tol must be at least 0 and less than 1, not {rank_tol}")
    bare = minimum_norm and not inference
    return _core.SolveOptions(
        method=_METHODS[method],
        rank_tolerance=tolerance,
        minimum_norm=minimum_norm,
        inference=inference,
        dependencies=_core.DependencyPrecision.optional
        if bare
        else _core.DependencyPrecision.plain,
    )


def check_size(n_rows: int, n_columns: int, threads: int) -> None:
    """Refuse a factor that would not fit, since the system may kill rather than say no."""
    side = min(n_rows, n_columns)
    if side > MAX_COLUMNS:
        raise InputError(
            f"X is {n_rows:,} × {n_columns:,}, and the smaller side's limit is {MAX_COLUMNS:,}"
        )
    # Each busy thread has a factor of its own, and some more wait to be merged.
    busy = min(threads or _core.default_threads(), 2 * (n_rows // n_columns))
    needed = 8 * side * n_columns * max(4, 3 + 1.5 * busy)
    if needed > physical_memory():
        raise MemoryError(
            f"factoring {n_columns:,} columns needs about {needed / 2**30:.0f} GiB, which is more "
            "than this machine has: use fewer columns or fewer threads"
        )
