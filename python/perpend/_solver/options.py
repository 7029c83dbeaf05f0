"""Checks the options that reach the core."""

import math
import numbers
from collections.abc import Callable, Collection
from functools import lru_cache, wraps
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from perpend import _core
from perpend._errors import InputError
from perpend._limits import MAX_COLUMNS, physical_memory

MethodName: TypeAlias = Literal["auto", "qr", "svd"]
Checked = TypeVar("Checked")

#: Below this many columns the factor is too small for memory to matter.
FEW_COLUMNS = 1_000

_METHODS = {"auto": _core.Method.cholesky, "qr": _core.Method.qr, "svd": _core.Method.svd}


def choice(name: str, value: Any, allowed: Collection[Any]) -> None:
    """Refuse a value that is not one of those allowed."""
    if not isinstance(value, str | numbers.Integral) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    """Read a count."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be {bounds}, not {value}")
    return int(value)


def real_number(name: str, value: Any) -> float:
    """Read a number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def thread_count(threads: Any) -> int:
    """The count as the core takes it, where 0 is the default."""
    return 0 if threads is None else min(whole_number("threads", threads, 1), 1024)


def generator(seed: Any) -> "np.random.Generator":
    """Read a seed."""
    if seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole_number("seed", seed, 0))


def remembered(check: Callable[..., Checked]) -> Callable[..., Checked]:
    """Cache a check of options, and leave it to the check to refuse an array or a list."""
    cached = lru_cache(maxsize=64, typed=True)(check)

    @wraps(check)
    def call(*options: Any, **named: Any) -> Checked:
        try:
            return cached(*options, **named)
        except TypeError:
            pass
        return check(*options, **named)

    return call


@remembered
def core_options(method: Any, rank_tol: Any, minimum_norm: bool, inference: bool) -> _core.Options:
    """Build the core's options."""
    choice("method", method, _METHODS)
    tolerance = (
        _core.DEFAULT_RANK_TOLERANCE if rank_tol is None else real_number("rank_tol", rank_tol)
    )
    if not 0 <= tolerance < 1:
        raise InputError(f"rank_tol must be at least 0 and less than 1, not {rank_tol}")
    bare = minimum_norm and not inference
    return _core.Options(
        method=_METHODS[method],
        rank_tolerance=tolerance,
        minimum_norm=minimum_norm,
        inference=inference,
        dependencies=_core.Dependencies.optional if bare else _core.Dependencies.plain,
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
