"""Checks of the options that users pass."""

import math
import numbers
import os
from collections.abc import Callable, Collection, Iterable
from functools import lru_cache, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from perpend._base.errors import InputError

Options = ParamSpec("Options")
Checked = TypeVar("Checked")


def choice(name: str, value: Any, allowed: Collection[Any]) -> None:
    """Refuse a value that is not one of those allowed."""
    if not isinstance(value, str | numbers.Integral) or _is_duration(value) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> int:
    """Read a count."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or _is_duration(value):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be {bounds}, not {value}")
    return int(value)


def real_number(name: str, value: Any) -> float:
    """Read a number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or _is_duration(value):
        raise TypeError(f"{name} must be a number, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise InputError(f"{name} is beyond the range of float64") from None


def _is_duration(value: Any) -> bool:
    """NumPy counts its durations among the integers."""
    return type(value) is np.timedelta64


def flag(name: str, value: Any) -> bool:
    """Read True or False, for which 1 and 0 also serve."""
    if not isinstance(value, int | np.bool_ | np.integer) or value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def file_name(path: Any) -> str:
    """Read the path of one file."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be text or a Path, not {type(path).__name__}")
    return os.fsdecode(path)


def is_several(values: Any) -> bool:
    """Whether this is a collection of values, and not text, a sparse array or a 0-d array."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return False
    return getattr(values, "ndim", 1) != 0 and not hasattr(values, "nnz")


def is_hashable(value: Any) -> bool:
    """Whether a value can be a key or a level."""
    try:
        hash(value)
    except TypeError:
        return False
    return True


def generator(seed: Any) -> "np.random.Generator":
    """Read a seed."""
    if seed is None or isinstance(seed, np.random.Generator | np.random.SeedSequence):
        return np.random.default_rng(seed)
    return np.random.default_rng(whole_number("seed", seed, 0))


def remembered(check: Callable[Options, Checked]) -> Callable[Options, Checked]:
    """Cache a check of options, and leave it to the check to refuse an array or a list."""
    cached: Callable[..., Checked] = lru_cache(maxsize=64, typed=True)(check)

    @wraps(check)
    def call(*options: Options.args, **named: Options.kwargs) -> Checked:
        try:
            return cached(*options, **named)
        except TypeError:
            pass
        return check(*options, **named)

    return call
