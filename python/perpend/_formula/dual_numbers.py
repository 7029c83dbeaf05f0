"""Values that carry their derivative through the operators and known functions of a formula."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from perpend._base.calculus import DERIVATIVES, PARTIALS
from perpend._formula import operators
from perpend._formula.errors import Misuse
from perpend._formula.transforms import KNOWN


class Dual:
    """A value, and its derivative in one variable."""

    # This makes NumPy call `__rmul__` for ``array * dual``.
    __array_ufunc__ = None

    def __init__(self, value: Any, slope: Any) -> None:
        self.value, self.slope = value, slope

    def __pos__(self) -> "Dual":
        return self

    def __mul__(self, other: Any) -> Any:
        return _chain(np.multiply, self.value * primal(other), self, other)

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        return _chain(np.divide, self.value / primal(other), self, other)

    def __rtruediv__(self, other: Any) -> Any:
        return _chain(np.divide, other / self.value, other, self)

    def __pow__(self, other: Any) -> Any:
        return _chain(np.power, self.value ** primal(other), self, other)

    def __rpow__(self, other: Any) -> Any:
        return _chain(np.power, other**self.value, other, self)


def primal(value: Any) -> Any:
    """A value without its derivative."""
    return value.value if isinstance(value, Dual) else value


def _slope(value: Any) -> Any:
    return value.slope if isinstance(value, Dual) else 0.0


_STEPS = (np.floor, np.ceil, np.rint, np.round, np.trunc, np.sign, np.isnan, np.isfinite)
_LOGICAL = (np.logical_and, np.logical_or, np.logical_not)
_EXTREMES = {np.maximum: 1, np.fmax: 1, np.minimum: -1, np.fmin: -1}


def _chain(function: Any, value: Any, *operands: Any) -> Any:
    """The result of a function of two operands, with its derivative if either has one."""
    if not any(isinstance(operand, Dual) for operand in operands):
        return value
    numbers = [np.asarray(primal(operand), np.float64) for operand in operands]
    pairs = zip(PARTIALS[function], operands, strict=True)
    result = np.asarray(value, np.float64)
    return Dual(
        value,
        sum(_times(rule(*numbers, result), x.slope) for rule, x in pairs if isinstance(x, Dual)),
    )


def _times(outer: Any, inner: Any) -> Any:
    """The chain rule. Where the inner part is flat, as in sqrt(max(x, 0)), so is the whole."""
    return outer * inner if np.ndim(inner) == 0 else np.where(inner == 0, 0.0, outer * inner)


def _extreme(sign: int, left: Any, right: Any) -> Dual:
    """The maximum, or with a `sign` of -1 the minimum. A tie gets the derivative to the right."""
    a, b, slope_a, slope_b = primal(left), primal(right), _slope(left), _slope(right)
    is_left = (sign * a > sign * b) | ((a == b) & (sign * slope_a > sign * slope_b)) | np.isnan(b)
    return Dual(np.where(is_left, a, b), np.where(is_left, slope_a, slope_b))


def call_with_duals(
    function: Any, value: Any, args: Sequence[Any], keywords: Mapping[str, Any]
) -> Any:
    """Give the `value` of a known function without a state its derivative."""
    # In a model from release 0.2, a ufunc may have an extra argument, which it does not read.
    args = args[: getattr(function, "nin", None)]
    given = [*args, *keywords.values()]
    if not any(isinstance(each, Dual) for each in given) or function in (*_STEPS, *_LOGICAL):
        return value
    first, name = given[0], getattr(function, "__name__", "").lstrip("_")
    if function in PARTIALS:
        return _chain(function, value, *args)
    if function in _EXTREMES:
        return Dual(value, _extreme(_EXTREMES[function], *args).slope)
    if function is np.where:
        return Dual(value, np.where(primal(first), _slope(given[1]), _slope(given[2])))
    if function is np.clip:
        lower = keywords.get("a_min", keywords.get("min", args[1] if len(args) > 1 else None))
        upper = keywords.get("a_max", keywords.get("max", args[2] if len(args) > 2 else None))
        above = _extreme(1, first, -np.inf if lower is None else lower)
        return Dual(value, _extreme(-1, above, np.inf if upper is None else upper).slope)
    if function is abs or function is np.abs:
        return Dual(value, _extreme(1, first, first * -1.0).slope)
    if function is np.nan_to_num:
        return Dual(value, np.where(np.isfinite(primal(first)), _slope(first), 0.0))
    if function is KNOWN["I"]:
        return first
    if name not in DERIVATIVES:
        raise Misuse(f"{name}() has no known derivative")
    return Dual(value, _times(DERIVATIVES[name](np.asarray(first.value, np.float64)), first.slope))


def _binary(function: Any) -> Callable[..., Any]:
    return lambda helper, a, b: _chain(function, helper(primal(a), primal(b)), a, b)


def _unary(sign: float) -> Callable[..., Any]:
    return lambda helper, a: (
        Dual(helper(a.value), sign * a.slope) if isinstance(a, Dual) else helper(a)
    )


def _flat(helper: Callable[..., Any], *operands: Any) -> Any:
    return helper(*map(primal, operands))


#: How each helper of the compiled code treats duals. A rule takes the helper, then its operands.
HELPER_RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys([*operators.HELPERS, "_compared_"], _flat),
    "_Add_": _binary(np.add),
    "_Sub_": _binary(np.subtract),
    "_Mod_": _binary(np.mod),
    "_USub_": _unary(-1.0),
    "_number_": _unary(1.0),
    "_base_": _unary(1.0),
}
