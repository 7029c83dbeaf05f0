"""Checks of the options that users pass."""

import math
import numbers
from collections.abc import Callable, Collection
from functools import lru_cache, wraps
from typing import Any, TypeVar

import numpy as np

from perpend._base.errors import InputError

Checked = TypeVar("Checked")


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
